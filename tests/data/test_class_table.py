"""A class file has one reading, or else each reading is an answer to a question."""

import json

import pytest

from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.data.class_table import read_rows
from mmseg_guard.errors import CannotRun

RED, BLUE = (200, 0, 0), (0, 0, 200)
NAMES = [(None, None, 'cat'), (None, None, 'dog')]
IDS = [(None, 2, 'cat'), (None, 1, 'dog')]
OTHER_IDS = [(None, 7, 'cat'), (None, 9, 'dog')]
COLORS = [(RED, None, 'cat'), (BLUE, None, 'dog')]
SWAPPED = [(BLUE, None, 'cat'), (RED, None, 'dog')]
BOTH = [(RED, 2, 'cat'), (BLUE, 1, 'dog')]


def named(*names):
    return [(None, None, name) for name in names]


@pytest.fixture
def readings(tmp_path):
    """The rows under each offered answer, in the order of the offers."""

    def readings(content, name='classes', answers=()):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding='utf-8')
        try:
            return [read_rows(str(tmp_path / name), Assumptions(answers))]
        except Question as question:
            assert name in question.problem and len(answers) < 3
            offers = [offer.flags[1] for offer in question.suggestions]
        return [rows for offer in offers for rows in readings(content, name, (*answers, offer))]

    return readings


@pytest.mark.parametrize(
    'content, rows',
    [
        ('cat\ndog', NAMES),
        ('# mine\nClasses\n-------\n"cat",\n"dog",', NAMES),
        ('cat;dog', NAMES),
        ('names:\n- cat  # a pet\n- dog', NAMES),
        ('cat\n\ndog\n\n', NAMES),
        ('Class 2: cat\nClass 1: dog', IDS),
        ('name,count\ncat,120\ndog,45', NAMES),
        (',name\n0,cat\n1,dog', NAMES),
        ({'classes': ['cat', 'dog'], 'version': 2}, NAMES),
        ('grade 1\ngrade 2', named('grade 1', 'grade 2')),
        ('background\nclass 1\nclass 2', named('background', 'class 1', 'class 2')),
        ('car\n3 wheeler\nbus', named('car', '3 wheeler', 'bus')),
        ('wall\nperson, individual\nsky', named('wall', 'person, individual', 'sky')),
        ('bottle\nlabel\ncap', named('bottle', 'label', 'cap')),
        ('2\n1', named('2', '1')),
        ('2 cat\n1 dog', IDS),
        ('cat,2\ndog,1', IDS),
        ('cat = 2\ndog = 1', IDS),
        ('2 - cat\n1 - dog', IDS),
        ('id name\n2 cat\n1 dog', IDS),
        ('names:\n  2: cat\n  1: dog', IDS),
        ('label,name\n2,cat\n1,dog', IDS),
        ('Class,Gray level\ncat,2\ndog,1', IDS),
        ('id,name,pixel_value\n2,cat,2\n1,dog,1', IDS),
        ('id,name,category,is_thing,weight,note\n2,cat,pet,1,3,small\n1,dog,pet,0,4,big', IDS),
        ('id,name\n2,cat\n# 3,bird\n1,dog', IDS),
        ({'2': {'name': 'cat'}, '1': {'name': 'dog'}}, IDS),
        ({'cat': {'id': 2}, 'dog': {'id': 1}}, IDS),
        ('0,background\n1,2\n2,1', [(None, 0, 'background'), (None, 1, '2'), (None, 2, '1')]),
        ('Pixel Value, Class\n1, 2\n2, 1', [(None, 1, '2'), (None, 2, '1')]),
        ('1 car (red)\n2 car (blue)', [(None, 1, 'car (red)'), (None, 2, 'car (blue)')]),
        ('200 0 0\tcat\n0 0 200\t\tdog', COLORS),
        ('# name R G B\ncat 200 0 0\ndog 0 0 200', COLORS),
        ('cat: (200, 0, 0)\ndog: (0, 0, 200)', COLORS),
        ('cat:200,0,0\ndog:0,0,200', COLORS),
        ('cat #c80000\ndog #0000c8', COLORS),
        ('name,b,g,r\ncat,0,0,200\ndog,200,0,0', COLORS),
        ('name;color_bgr\ncat;0,0,200\ndog;200,0,0', COLORS),
        ('name,r,g,b,a\ncat,200,0,0,255\ndog,0,0,200,128', COLORS),
        ('name,r,g,b,hex\ncat,200,0,0,#c80000\ndog,0,0,200,#0000c8', COLORS),
        ({'classes': ['cat', 'dog'], 'palette': [RED, BLUE]}, COLORS),
        (
            {
                'classes': [
                    {'title': 'cat', 'shape': 'polygon', 'color': '#C80000', 'id': 6508802, 'hotkey': '1'},
                    {'title': 'dog', 'shape': 'polygon', 'color': '#0000C8', 'id': 6508801, 'hotkey': '2'},
                ],
                'tags': [],
            },
            COLORS,
        ),
        ('color,200,0,0\nlabel,0,0,200', [(RED, None, 'color'), (BLUE, None, 'label')]),
        ('2:200,0,0::\n1:0,0,200::', [(RED, None, '2'), (BLUE, None, '1')]),
        ('name,r,g,b\n2,200,0,0\n1,0,0,200', [(RED, None, '2'), (BLUE, None, '1')]),
        ('2 cat 200 0 0\n1 dog 0 0 200', BOTH),
    ],
    ids=str,
)
def test_one_reading_needs_no_question(readings, content, rows):
    assert readings(content) == [rows]


@pytest.mark.parametrize(
    'content, expected',
    [
        ('id,name,pixel_value\n2,cat,7\n1,dog,9', [OTHER_IDS, IDS]),
        ('name,id,trainId\ncat,7,2\ndog,9,1', [OTHER_IDS, IDS]),
        ('id,name,Wert\n2,cat,7\n1,dog,9', [IDS, OTHER_IDS]),
        ('id,name,id\n2,cat,7\n1,dog,9', [IDS, OTHER_IDS]),
        ('name,Wert\ncat,2\ndog,1', [IDS, NAMES]),
        ('2 7 cat\n1 9 dog', [IDS, OTHER_IDS]),
        ('2,cat,7\n1,dog,9', [IDS, OTHER_IDS]),
        ({'2': {'name': 'cat', 'id': 7}, '1': {'name': 'dog', 'id': 9}}, [IDS, OTHER_IDS]),
        ({'2': 1, '1': 3}, [[(None, 1, '2'), (None, 3, '1')], [(None, 2, '1'), (None, 1, '3')]]),
        ('cat 2\ndog 1', [IDS, named('cat 2', 'dog 1')]),
        ('cat (2)\ndog (1)', [IDS, named('cat (2)', 'dog (1)')]),
        ('cat,2\ndog', [named('cat,2', 'dog')]),
        ('Pets\n2 cat\n1 dog', [IDS]),
        ('Labels\ncat\ndog', [NAMES, named('Labels', 'cat', 'dog')]),
        ('2\ncat\ndog', [NAMES, named('2', 'cat', 'dog')]),
        ('cat\ndog\n\nby Bob', [NAMES, named('cat', 'dog', 'by Bob')]),
        ('name,Maske\ncat,1\ndog,1', [[(None, 1, 'cat'), (None, 1, 'dog')], NAMES]),
        ('cat 0 0 200  # BGR\ndog 200 0 0', [COLORS, SWAPPED]),
        ('Pets:\ncat\ndog', [NAMES, named('Pets:', 'cat', 'dog')]),
        ('Pets\n\ncat\ndog', [NAMES, named('Pets', 'cat', 'dog')]),
        ('Pets\nbackground\ncat', [named('background', 'cat'), named('Pets', 'background', 'cat')]),
        ('# name B G R\ncat 0 0 200\ndog 200 0 0', [COLORS, SWAPPED]),
        ('Name Blue Green Red\ncat 0 0 200\ndog 200 0 0', [COLORS, SWAPPED]),
        ('# BGR, for OpenCV\nname;color\ncat;0,0,200\ndog;200,0,0', [COLORS, SWAPPED]),
        ({'order': 'BGR', 'classes': {'cat': BLUE, 'dog': RED}}, [COLORS, SWAPPED]),
        ('name,color,mask_color\ncat,#c80000,#0000c8\ndog,#0000c8,#c80000', [COLORS, SWAPPED]),
        ('id,class,label\n2,cat,a\n1,dog,b', [IDS, [(None, 2, 'a'), (None, 1, 'b')]]),
        (
            'cat,2,200,0,0\ndog,1,0,0,200',
            [
                BOTH,
                [((2, 200, 0), 0, 'cat'), ((1, 0, 0), 200, 'dog')],
                [((2, 200, 0), None, 'cat'), ((1, 0, 0), None, 'dog')],
            ],
        ),
    ],
    ids=str,
)
def test_each_reading_is_offered(readings, tmp_path, content, expected):
    assert readings(content) == expected
    with pytest.raises(Question):
        read_rows(str(tmp_path / 'classes'))


def test_supervisely_names_may_be_numbers(readings):
    content = {'2': [1, 1, 1], '1': [2, 2, 2]}
    assert readings(content, 'obj_class_to_machine_color.json') == [[((1, 1, 1), None, '2'), ((2, 2, 2), None, '1')]]


@pytest.mark.parametrize(
    'content, cause',
    [
        ('{"cat": 1, "cat": 2}', "'cat' twice"),
        ({'classes': ['cat', 'dog'], 'first_id': 1}, 'first_id'),
        ('0,background\nid,name\n1,cat', 'above the titles'),
        ("names: ['cat', 'dog']", 'YAML'),
        ('[' * 5000 + ']' * 5000, 'limit of 100 levels'),
        ('cat\n' * 2**21, 'limit of 4 MB'),
    ],
    ids=lambda case: str(case)[:20],
)
def test_what_is_not_understood_is_refused(readings, content, cause):
    with pytest.raises(ValueError, match=cause):
        readings(content)


@pytest.mark.parametrize('text', ['id', 'colour=red', 'channels=grb'])
def test_a_mistyped_answer_is_refused(text):
    with pytest.raises(CannotRun, match=f'--assume {text}'):
        Assumptions([text])
