"""Colour tables as tools and spreadsheets write them."""

import pytest

from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix.color_table import blank_table, read_color_table

EXPECTED = {(0, 0, 0): 0, (128, 0, 0): 1, (0, 128, 0): 2}
TABLES = {
    'CVAT': '# label:color_rgb:parts:actions\nbackground:0,0,0::\ncar:128,0,0::\ntree top:0,128,0::\n',
    'ids': 'r,g,b,id\n0,128,0,2\n0,0,0,0\n128,0,0,1\n',
    'spreadsheet': 'sep=;\r\nMy classes;;;\r\nClass ID;Red;Green;Blue\r\n2;0;128;0\r\n;;;\r\n0;0;0;0\r\n1;128;0;0\r\n',
    'floats': ',r,g,b,id\n0,0.0,128.0,0.0,2.0\n1,0.0,0.0,0.0,0.0\n2,128.0,0.0,0.0,1.0\n',
    'tabs': 'id\tcolour\n2\t0, 128, 0\n0\t(0, 0, 0)\n1\t#800000\n',
    'hex first': 'color,id\n#008000,2\n#000000,0\n#800000,1\n',
    'names': 'name, r, g, b\nSky, 0, 0, 0\nCar, 128, 0, 0\nTree, 0, 128, 0\n',
    'names with no header': 'Sky,0,0,0\nCar,128,0,0\nTree,0,128,0\n',
    'JSON by name': '{"sky": [0, 0, 0], "car": [128, 0, 0], "tree": "#008000"}',
    'JSON by id': '{"2": [0, 128, 0], "0": [0, 0, 0], "1": [128, 0, 0]}',
    'JSON by colour': '{"(0, 128, 0)": 2, "#000000": 0, "128,0,0": 1}',
    'JSON palette': '[[0, 0, 0], [128, 0, 0], [0, 128, 0]]',
    'JSON objects': '[{"id": 2, "color": [0, 128, 0]}, {"ID": 0, "rgb": "#000000"}, {"id": 1, "color": "128,0,0"}]',
}


@pytest.fixture
def read(tmp_path):
    def read(text, class_names=(), encoding='utf-8', assume=()):
        (tmp_path / 'table').write_bytes(text.encode(encoding))
        return dict(read_color_table(str(tmp_path / 'table'), class_names, assumed=Assumptions(assume)))

    return read


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
@pytest.mark.parametrize('name', TABLES)
def test_every_form_gives_the_same_table(read, name, encoding):
    assert read(TABLES[name], encoding=encoding) == EXPECTED


def test_class_names_outrank_the_order(read):
    table = read('forêt:0,128,0::\nVoid:9,9,9::\nSky:0,0,0::\ncar:128,0,0::', ['sky', 'Car', 'fore\u0302t'])
    assert table == {**EXPECTED, (9, 9, 9): 255}


def test_a_row_that_starts_with_a_hash_is_read(read):
    assert read('name,r,g,b\nsky,0,0,0\n#1 weld,128,0,0\n# a comment', ['#1 weld', 'sky']) == {
        (0, 0, 0): 1,
        (128, 0, 0): 0,
    }


def test_another_encoding_is_named_as_the_cause(read):
    with pytest.raises(CannotRun, match='UTF-8'):
        read('道路:0,0,0::\n建筑:128,0,0::', ['道路', '建筑'], 'gbk')


def test_with_no_class_list_void_is_a_question_and_repeated_names_take_no_id(read):
    text = 'void:9,9,9::\nsky:0,0,0::\ncar:128,0,0::\ncar:129,0,0::\ntree:0,128,0::'
    with pytest.raises(Question, match='--assume void=class'):
        read(text)
    assert read(text, assume=['void=ignored']) == {**EXPECTED, (9, 9, 9): 255, (129, 0, 0): 1}
    assert list(read(text, assume=['void=class']).values()) == [0, 1, 2, 2, 3]


def test_names_that_are_numbers(read):
    text = '2:0,0,0::\n1:128,0,0::'
    assert list(read(text, ['1', '2']).values()) == [1, 0]
    with pytest.raises(CannotRun, match="'2'"):
        read(text, ['1', '7', '9'])
    with pytest.raises(Question, match='--assume numbers=ids'):
        read(text)
    assert list(read(text, assume=['numbers=ids']).values()) == [2, 1]
    assert list(read(text, assume=['numbers=names']).values()) == [0, 1]


def test_the_blank_table_takes_ids_or_class_names(read):
    names = ['sky', 'car', 'tree\ntop']
    lines = blank_table(list(EXPECTED), names).splitlines()
    assert (
        read('\n'.join(lines[:-3] + [line + cell for line, cell in zip(lines[-3:], ['0', 'car', '2'])]), names)
        == EXPECTED
    )


@pytest.mark.parametrize(
    'text, reason',
    [
        ('', 'no colour'),
        ('r,g,b,id\n', 'no colour'),
        ('r,g,b,id\n0,0,0,0\n1,1,1', 'no id yet'),
        ('r,g,b,id\n0,0,0,?', 'no id yet'),
        ('{"#000000": null}', 'no id yet'),
        ('r,g,b,id\n0,0,0,sky\n1,1,1,car', 'not an id'),
        ('r,g,b,id\n0,0,0,1.5', 'not an id'),
        ('r,g,b,id\n0,0,0,-1', 'not an id'),
        ('r,g,b,id\n0,0,0,256', 'not an id'),
        ('r,g,b,id\n0,0,0,0\n0,0,0,1', 'two classes'),
        ('r,g,b,id\n0,0,0,0,1', 'more cells'),
        ('r,g,b,klasse\n0,0,0,1\n1,1,1,0', 'klasse'),
        ('r,g,b,id\n0,0,300,0', 'not a colour'),
        ('[[0.5, 0.2, 0.9]]', 'not a colour'),
        ('0,0,0,0\n1,128,0,0', 'name the columns'),
        ('{"sky": [0, 0, 0], "0": [1, 1, 1]}', 'others have one'),
        ('sky:0,0,0::\ncar:::', 'car:::'),
        ('{"sky": [0, 0', 'cannot be used'),
        ('PK\3\4', 'save it as CSV'),
    ],
)
def test_a_doubtful_table_is_refused_not_guessed(read, text, reason):
    with pytest.raises(CannotRun, match=reason):
        read(text)


def test_a_name_that_is_no_class_is_refused(read):
    with pytest.raises(CannotRun, match="'lorry'"):
        read('sky:0,0,0::\nlorry:128,0,0::', ['sky', 'car'])
