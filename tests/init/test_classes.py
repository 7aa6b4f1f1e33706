"""The classes that `init` finds, with and without a file that names them."""

import functools

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.core.answers import Answers, parse_map
from mmseg_guard.core.dataset import TEST, TRAIN, VAL
from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.data.scan import scan_files
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.class_files import read_class_file
from mmseg_guard.init.files import Choices
from mmseg_guard.init.prepare import Download, Preparer
from tests.harness.folders import save, save_all, stripes
from tests.init import layouts


@pytest.fixture
def prepare(tmp_path):
    def prepare(*values, maps=(), reduce_zero=None, num_classes=None, **request):
        if values:
            save_all(tmp_path / 'data/masks', [stripes(*values)] * 2)
            save_all(tmp_path / 'data/images', [stripes(*[level] * len(values)) for level in (9, 99)])
        answers = Answers(parse_map(maps), reduce_zero=reduce_zero, num_classes=num_classes)
        preparer = Preparer(str(tmp_path / 'new'), functools.partial(scan_files, jobs=1), lambda items, *_: items)
        return preparer.prepare(Download(str(tmp_path / 'data'), answers=answers, **request))

    return prepare


def stated(prepared):
    answers = prepared.classes.stated
    return {**{answer.value: answer.target for answer in answers.values}, **dict(answers.table)}


@pytest.mark.parametrize('layout', layouts.LAYOUTS, ids=lambda layout: layout.__name__)
def test_each_layout_gives_its_classes_and_splits(prepare, tmp_path, layout):
    if layout is layouts.coco:
        pytest.importorskip('pycocotools')
    layout(tmp_path / 'data')
    prepared, (classes, has_split) = prepare(), layouts.LAYOUTS[layout]
    assert tuple(prepared.classes.names) == classes
    train, val = (sorted(map(layouts.index_of, prepared.folders[split].names)) for split in (TRAIN, VAL))
    assert sorted(train + val) == list(range(layouts.COUNT)) and TEST not in prepared.folders
    assert val == [4, 5] if has_split else len(val) == (3 if layout is layouts.supervisely else 1)


SAME_CLASSES = {
    'a list': 'background\ndoor\nwindow\n',
    'a list from Windows': '\ufeffbackground\r\n door \r\n\r\nwindow',
    'UTF-16': 'background\ndoor\nwindow\n'.encode('utf-16'),
    'one column with its title': 'Class name\nbackground\ndoor\nwindow\n',
    'one line': 'background, door, window',
    'labelme': '__ignore__\nbackground\ndoor\nwindow\n',
    'Roboflow': 'Pixel Value, Class\n0, background\n1, door\n2, window',
    'a spreadsheet': 'Doors;;\n"Class";"ID";\n"window";2,0;\n;;\n"door";1,0;\n',
    'numbered lines': '1: door\n2: window\n255: void',
    'JSON by name': '{"window": 2, "door": 1}',
    'JSON by id': '{"0": "background", "1": "door", "2": "window"}',
}


@pytest.mark.parametrize('name', SAME_CLASSES)
def test_a_class_file_in_any_form(prepare, tmp_path, name):
    content = SAME_CLASSES[name]
    file = save(tmp_path / 'mine', content if isinstance(content, bytes) else content.encode())
    prepared = prepare(0, 0, 0, 1, 2, classes=str(file))
    assert prepared.classes.names == ['background', 'door', 'window']
    assert stated(prepared) in ({}, {255: 'ignore'})


@pytest.mark.parametrize(
    'content, cause',
    [
        ('id,name\n1,door\n1,window\n', "1 to both 'door' and 'window'"),
        ('id,name\n1,door\n,window\n', 'empty cell'),
        ('id,name\none,door\n', 'not a whole number'),
        ('door:1,2,300::\n', 'not a colour'),
        ('{"door": ', 'not valid JSON'),
        ('id,name\n#DIV/0!,door\n1,window\n', 'not a whole number'),
        ('Pixel Value\n0\n1\n', 'no names'),
        ('# label:color_rgb:parts:actions\ndoor:1;2;3::\nwall:4;5;6::', 'not of the form name:r,g,b::'),
        ('', '0 classes'),
        ('Tür\nFenster'.encode('cp1252'), 'UTF-8'),
    ],
)
def test_a_class_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, cause):
    file = save(tmp_path / 'mine', content if isinstance(content, bytes) else content.encode())
    with pytest.raises(CannotRun, match=cause):
        read_class_file(str(file))


def test_splits_whose_class_files_differ_are_refused(prepare, tmp_path):
    layouts.roboflow(tmp_path / 'data')
    layouts.write(tmp_path / 'data/valid/_classes.csv', 'Pixel Value, Class\n0, background\n1, window\n2, door')
    with pytest.raises(CannotRun, match='class files disagree'):
        prepare()


@pytest.mark.parametrize(
    'text, answers, names',
    [
        ('sea\nland', dict(maps=['2=ignore']), ['sea', 'land']),
        ('sea\nland', dict(num_classes=3), ['background', 'sea', 'land']),
        ('sea\nland', dict(reduce_zero=True), ['sea', 'land']),
        ('non-crack\ncrack\npit', {}, ['non-crack', 'crack', 'pit']),
        ('background\ncrack\npit\nvoid', {}, ['background', 'crack', 'pit']),
    ],
)
def test_what_is_settled_is_not_asked(prepare, tmp_path, text, answers, names):
    layouts.write(tmp_path / 'data/class_names.txt', text)
    assert prepare(0, 0, 0, 1, 2, **answers).classes.names == names


def test_class_files_that_agree_need_no_question(prepare, tmp_path):
    layouts.write(tmp_path / 'data/class_names.txt', '_background_\ndoor\nwindow')
    layouts.write(tmp_path / 'data/labels.txt', '__ignore__\n_background_\ndoor\nwindow')
    layouts.write(tmp_path / 'data/classes.txt', 'door\nwindow')
    layouts.write(tmp_path / 'data/classes.csv', 'file,label\n000.png,1\n001.png,0')
    assert prepare(0, 0, 0, 1, 2).classes.names == ['_background_', 'door', 'window']


@pytest.mark.parametrize(
    'text, values', [('id,name\n1,door\n1,window', (0, 1)), ('door 9 9 200\nwall 200 9 9', ((0, 0, 0), (0, 90, 0)))]
)
def test_a_class_file_that_does_not_fit_is_left_out_only_on_request(prepare, tmp_path, text, values):
    layouts.write(tmp_path / 'data/classes.txt', text)
    with pytest.raises(Question, match=r'classes\.txt') as raised:
        prepare(*values)
    (offer,) = raised.value.suggestions
    assert prepare(choices=Choices(assumed=Assumptions(offer.flags[1:]))).classes.origin.startswith('numbered')


def test_a_palette_whose_indexes_and_colours_disagree_with_the_file(prepare, tmp_path):
    layouts.voc(tmp_path / 'data')
    layouts.write(tmp_path / 'data/classes.csv', 'id,name,color\n1,door,#008000\n2,window,#800000')
    with pytest.raises(Question, match='stored=ids'):
        prepare()
    assert stated(prepare(choices=Choices(assumed=Assumptions(['stored=ids'])))) == {}
    assert stated(prepare(choices=Choices(assumed=Assumptions(['stored=colors']))))[128, 0, 0] == 2


def test_a_last_value_that_may_be_void_does_not_shift_the_names(prepare, tmp_path):
    """As in CamVid: 0 is the sky, and the value past the list is unlabelled. The planner asks about it."""
    layouts.write(tmp_path / 'data/class_names.txt', 'sky\nroad\n')
    prepared = prepare(0, 1, 1, 2)
    assert (prepared.classes.names, stated(prepared)) == (['sky', 'road'], {})


@pytest.mark.parametrize(
    'values, answers, names, moved',
    [
        ((0, 1, 3, 255), {}, ['class_0', 'class_1', 'class_2', 'class_3'], {}),
        ((0, 255), {}, ['class_0', 'class_1'], {}),
        ((0, 255), dict(maps=['255=crack']), ['class_0', 'crack'], {}),
        ((0, 50, 100), {}, ['value_0', 'value_50', 'value_100'], {0: 0, 50: 1, 100: 2}),
        ((0, 1, 2), dict(reduce_zero=True), ['class_0', 'class_1'], {}),
        ((0, 1), dict(num_classes=3), ['class_0', 'class_1', 'class_2'], {}),
        (((0, 0, 0), (255, 0, 0)), {}, ['color_0_0_0', 'color_255_0_0'], {(0, 0, 0): 0, (255, 0, 0): 1}),
    ],
)
def test_with_no_file_each_value_is_a_class_of_its_own(prepare, values, answers, names, moved):
    prepared = prepare(*values, **answers)
    assert (prepared.classes.names, stated(prepared)) == (names, moved)
    assert prepared.classes.origin.startswith('numbered')


def test_noise_is_not_numbered(prepare):
    with pytest.raises(CannotRun, match='--colors'):
        prepare(*map(tuple, np.random.RandomState(0).randint(0, 255, (60, 3))))


def test_a_copy_that_was_saved_again_stays_with_its_original(prepare, tmp_path):
    layouts.parallel(tmp_path / 'data')
    for index in range(layouts.COUNT):
        save(tmp_path / f'data/imgs/copy_n0{index}.jpg', Image.open(tmp_path / f'data/imgs/n0{index}.jpg'), quality=90)
        save(tmp_path / f'data/gt/copy_n0{index}.png', layouts.truth(index))
    for seed in range(3):
        copy, original = prepare(seed=seed).folders[VAL].names
        assert copy == f'copy_{original}'


def test_copies_of_one_image_cannot_be_split(prepare, tmp_path):
    for name in ('images', 'masks'):
        save_all(tmp_path / 'data' / name, [stripes(0, 1)] * 3)
    with pytest.raises(CannotRun, match='copies of it'):
        prepare()
