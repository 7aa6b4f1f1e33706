"""Awkward class files and polygons: the real loader gives the true pairs, labels and names, after a pasted command."""

import json
import shutil

import numpy as np
import pytest

from tests.harness.true_dataset import assert_true, paste, run_init
from tests.init import layouts
from tests.init.layouts import CLASSES, COLORS, HEIGHT, WIDTH, coco_file, photo, save, truth, write

pytest.importorskip('mmseg')
NUMBERS = range(3)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / 'data'


def with_masks(folder, stored, labels=(0, 1, 2), numbers=NUMBERS):
    """The three regions of each picture hold ``stored``, and are truly ``labels``."""
    true = {}
    for number in numbers:
        photo(folder / f'images/n0{number}.jpg', number)
        save(folder / f'masks/n0{number}.png', np.array(stored, np.uint8)[truth(number)])
        true[folder / f'images/n0{number}.jpg'] = np.array(labels)[truth(number)]
    return true


def with_coco(folder, content, numbers=NUMBERS):
    write(folder / 'labels.json', content)
    for number in numbers:
        photo(folder / f'n0{number}.jpg', number)
    return {folder / f'n0{number}.jpg': truth(number) for number in numbers}


def with_labelme(folder):
    layouts.labelme(folder)
    return {folder / f'n0{number}.jpg': truth(number) for number in range(layouts.COUNT)}


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    write(path, content)


BGR = [color[::-1] for color in COLORS]
ASKED = {
    'id and pixel_value': ('id,name,pixel_value\n0,background,0\n1,door,2\n2,window,1', [0, 2, 1], 'id=pixel_value'),
    'id and trainId': ('name,id,trainId\nbackground,0,0\nwindow,1,2\ndoor,2,1', [0, 1, 2], 'id=trainId'),
    'ids after the names': ('window 2\nbackground 0\ndoor 1', [0, 1, 2], 'numbers=ids'),
    'a title': ('Labels\nbackground\ndoor\nwindow', [0, 1, 2], 'first-line=title'),
    'B G R': (
        '# name B G R\n' + ''.join(f'{name} {b} {g} {r}\n' for name, (b, g, r) in zip(CLASSES, BGR)),
        COLORS,
        'channels=bgr',
    ),
    'B G R, unsaid': (json.dumps(dict(zip(CLASSES, BGR))), COLORS, 'channels=bgr'),
    'no background': ('door\nwindow', [0, 1, 2], 'zero=background'),
    'the background last': ('door\nwindow\nbackground', [0, 1, 2], 'zero=background'),
    'numbered lines': ('1. background\n2. door\n3. window', [0, 1, 2], 'id=order'),
}


@pytest.mark.parametrize('name', ASKED)
def test_a_class_file_with_two_readings(data, name):
    text, stored, answer = ASKED[name]
    by_id = sorted(range(3), key=stored.__getitem__) if stored != COLORS else range(3)
    true = with_masks(data, stored, np.argsort(by_id))
    write(data / 'classes.txt', text)
    assert_true(paste(run_init(), answer), true, [CLASSES[label] for label in by_id])


@pytest.mark.parametrize(
    'answer, classes',
    [('zero=background', ['background', 'cat', 'dog', 'bird']), ('zero=first-class', ['cat', 'dog', 'bird'])],
)
def test_a_list_whose_last_class_has_no_pixel_yet(data, answer, classes):
    true = with_masks(data, [0, 1, 2])
    write(data / 'classes.txt', 'cat\ndog\nbird\n')
    assert_true(paste(run_init(), answer), true, classes)


def test_the_value_past_a_list_may_be_unlabelled(data):
    true = with_masks(data, [0, 1, 2], [0, 1, 255])
    write(data / 'classes.txt', 'sea\nland\n')
    assert_true(paste(run_init(), '2=ignore'), true, ['sea', 'land'])


def test_two_sources_that_number_their_classes_differently(data):
    true = {**with_masks(data / 'a', [0, 1, 2]), **with_masks(data / 'b', [0, 2, 1], numbers=[3, 4, 5])}
    write(data / 'a/classes.txt', 'background\ndoor\nwindow')
    write(data / 'b/classes.txt', 'background\nwindow\ndoor')
    assert_true(paste(run_init(), 'per-folder'), true, CLASSES)


def test_two_class_files_in_one_folder(data):
    true = with_masks(data, [0, 1, 2])
    write(data / 'class_names.txt', 'background\nwindow\ndoor')
    write(data / 'classes.csv', 'id,name\n1,door\n2,window')
    assert_true(paste(run_init(), 'classes.csv'), true, CLASSES)


@pytest.mark.parametrize(
    'answer, labels, classes',
    [
        ('void=class', [0, 1, 2], ['background', 'crack', 'void']),
        ('void=ignored', [0, 1, 255], ['background', 'crack']),
    ],
)
def test_void_in_a_class_file(data, answer, labels, classes):
    true = with_masks(data, [0, 128, 255], labels)
    write(data / 'classes.csv', 'id,name\n0,background\n128,crack\n255,void')
    assert_true(paste(run_init(), answer), true, classes)


def test_one_name_for_two_ids(data):
    true = with_masks(data, [0, 1, 2])
    write(data / 'classes.csv', 'id,name\n0,background\n1,glass\n2,glass')
    assert_true(paste(run_init(), 'two-classes'), true, ['background', 'glass_1', 'glass_2'])


def test_an_id_that_the_file_lacks_joins_no_class(data):
    true = with_masks(data, [0, 7, 1], [0, 1, 255])
    write(data / 'classes.csv', 'id,name\n0,background\n7,door\n9,window')
    assert_true(paste(run_init(), '1=ignore'), true, CLASSES)


@pytest.mark.parametrize(
    'name, text, stored, labels, classes',
    [
        (
            'labelmap.txt',
            'background:0,0,0::\n2:250,50,83::\n1:51,221,255::',
            COLORS,
            [0, 1, 2],
            ['background', '2', '1'],
        ),
        (
            'obj_class_to_machine_color.json',
            {'2': [1, 1, 1], '1': [2, 2, 2]},
            [[0] * 3, [1] * 3, [2] * 3],
            [0, 1, 2],
            ['background', '2', '1'],
        ),
        (
            'class_dict.csv',
            'name,r,g,b\nDoor,250,50,83\nVoid,0,0,0\nWindow,51,221,255',
            COLORS,
            [255, 0, 1],
            ['Door', 'Window'],
        ),
    ],
    ids=['CVAT', 'Supervisely', 'CamVid'],
)
def test_the_files_of_tools_need_no_question(data, name, text, stored, labels, classes):
    true = with_masks(data, stored, labels)
    write(data / name, text)
    assert_true(run_init(), true, classes)


def test_a_colour_table_is_asked_about_too(data):
    true = with_masks(data, COLORS)
    write(data.parent / 'colors.txt', ASKED['B G R'][0])
    assert_true(paste(run_init('--colors', 'colors.txt'), 'channels=bgr'), true, CLASSES)


def test_a_deleted_image_is_not_replaced_by_its_namesake(data):
    true = with_coco(data / 'train', coco_file(range(4)), NUMBERS)
    for folder in ('test', 'unlabeled'):
        photo(data / folder / 'n03.jpg', 8)
    run = run_init()
    assert_true(run, true, CLASSES)
    assert 'n03.jpg (in data/train/labels.json)' in run.text


def test_a_stale_image_path(data):
    true = with_labelme(data)
    for number in range(layouts.COUNT):
        stale = f'n0{(number + 1) % layouts.COUNT}.jpg'
        edit(data / f'n0{number}.json', lambda content, stale=stale: content.update(imagePath=stale))
    for folder, ending in (('images', '*.jpg'), ('labels', '*.json')):
        (data / folder).mkdir()
        for path in data.glob(ending):
            shutil.move(str(path), str(data / folder))
    true = {data / 'images' / path.name: labels for path, labels in true.items()}
    assert_true(paste(run_init(), 'image=own-name'), true, CLASSES)


def test_a_polygon_called_void(data):
    true = with_labelme(data)
    for path in data.glob('*.json'):
        edit(path, lambda content: content['shapes'][1].update(label='void'))
    assert_true(paste(run_init(), 'void=class'), true, ['background', 'door', 'void'])


def test_coco_in_fractions(data):
    content = coco_file(NUMBERS)
    for annotation in content['annotations']:
        annotation['segmentation'] = [
            (np.reshape(annotation['segmentation'], (-1, 2)) / (WIDTH, HEIGHT)).ravel().tolist()
        ]
    true = with_coco(data, content)
    assert_true(paste(run_init(), 'fractions'), true, CLASSES)


def test_two_coco_categories_of_one_name(data):
    content = coco_file(NUMBERS)
    content['categories'][2]['name'] = 'door'
    true = with_coco(data, content)
    assert_true(paste(run_init(), 'two-classes'), true, ['background', 'door_1', 'door_7'])
