"""Finding the samples of a folder by the names of its files."""

import os

import numpy as np
import pytest

from mmseg_guard.core.dataset import Split
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder
from mmseg_guard.init.folders import as_folders
from mmseg_guard.init.layout import find_export
from mmseg_guard.init.split import choose_validation
from tests.init.layouts import write


@pytest.fixture
def find(tmp_path):
    def find(*patterns, **choices):
        for pattern in patterns:
            for number in ('1', '2'):
                write(tmp_path / pattern.replace('#', number), '')
        return find_export(DataFolder(str(tmp_path)), Choices(**choices))

    return find


def pairs(export, root):
    return {
        (os.path.relpath(item.image, root), os.path.relpath(item.mask, root), item.split and item.split.value)
        for item in export.samples
    }


def expected(*rows):
    return {(image.replace('#', n), mask.replace('#', n), split) for image, mask, split in rows for n in '12'}


FOUND = {
    'SUIM': [('train_val/images/d_r_#_.jpg', 'train_val/masks/d_r_#_.bmp', None)],
    'CamVid': [('train/#.png', 'trainannot/#.png', 'train'), ('val/#.png', 'val_labels/#_L.png', 'val')],
    'the same names in each split': [(f'images/{s}/#.jpg', f'labels/{s}/#.png', s) for s in ('train', 'val', 'test')],
    'ISIC': [('Task1-2_Training_Input/ISIC_0#.jpg', 'Task1_Training_GroundTruth/ISIC_0#_segmentation.png', 'train')],
    'Carvana': [('train/a_0#.jpg', 'train_masks/a_0#_mask.gif', 'train')],
    'one folder of masks': [
        ('images/train/a#.jpg', 'masks/a#.png', 'train'),
        ('images/val/b#.jpg', 'masks/b#.png', 'val'),
    ],
    'prefixes': [('images/image_#.png', 'masks/mask_#.png', None)],
    'prefixes in one folder': [('img#.png', 'mask#.png', None)],
    'DeepGlobe': [('train/10#_sat.jpg', 'train/10#_mask.png', 'train')],
    'two formats in one folder': [('#.jpg', '#.png', None)],
    'the whole name': [('img/#.jpg', 'ann/#.jpg.png', None)],
    'photos of masks': [('face_mask_#.jpg', 'face_mask_#_mask.png', None)],
    'a folder named for its topic': [('masks-v2/images/#.jpg', 'masks-v2/label_images/#.png', None)],
    'numbered alike': [('images/a.jpg', 'masks/a.png', None), ('images/a_#.jpg', 'masks/a_#.png', None)],
    'several sets': [(f'{town}/img/#.tif', f'{town}/gt/#.tif', None) for town in ('Ulm', 'Bonn')],
    'images at the top': [('#.jpg', 'masks/#.png', None)],
    'Chinese': [('图片/路#.jpg', '标签/路#.png', None)],
}


@pytest.mark.parametrize('name', FOUND)
def test_each_image_gets_its_mask_and_split(find, tmp_path, name):
    export = find(*(path for row in FOUND[name] for path in row[:2]), '__MACOSX/masks/#.png', 'images/.#.jpg')
    assert pairs(export, tmp_path) == expected(*FOUND[name])
    assert export.notes == []


UNCLEAR = {
    'DRIVE': (
        ['training/images/2#_training.tif', 'training/1st_manual/2#_manual1.gif', 'training/mask/2#_training_mask.gif'],
        '--masks 1st_manual',
        dict(masks=['1st_manual']),
    ),
    'Cityscapes': (
        ['leftImg8bit/a_#_leftImg8bit.png', 'gtFine/a_#_gtFine_labelIds.png', 'gtFine/a_#_gtFine_color.png'],
        '--suffix=_gtFine_labelIds.png',
        dict(suffix='_gtFine_labelIds.png'),
    ),
    'two dates': (['A/#.png', 'label/#.png', 'B/#.png'], '--images A', dict(images=['A'])),
    'unknown names': (['x/#.jpg', 'y/#.png'], '--images DIR and --masks DIR', dict(images=['x'], masks=['y'])),
}


@pytest.mark.parametrize('name', UNCLEAR)
def test_an_unclear_layout_names_the_flag_that_settles_it(find, tmp_path, name):
    files, advice, choices = UNCLEAR[name]
    with pytest.raises(CannotRun, match=advice):
        find(*files)
    assert {row[:2] for row in pairs(find(**choices), tmp_path)} == {row[:2] for row in expected((*files[:2], None))}


def test_files_that_are_left_out_are_named(find):
    export = find('images/#.jpg', 'masks/#.png', 'images/no_mask.jpg', 'masks/no_image.png', 'test/images/t#.jpg')
    assert len(export.samples) == 2
    assert all(name in ' '.join(export.notes) for name in ('no_mask.jpg', 'no_image.png', 't1.jpg'))


@pytest.mark.parametrize(
    'line', ['{}', '{}.jpg', 'images/{0}.jpg masks/{0}.png', 'C:\\data\\images\\{}.jpg', ' {} \r'], ids=str
)
def test_split_files_name_images_in_many_ways(find, tmp_path, line):
    write(tmp_path / 'splits/Train.txt', line.format('a1') + '\n\n' + line.format('gone'))
    write(tmp_path / 'splits/Validation.txt', '\ufeff' + line.format('a2'))
    export = find('images/a#.jpg', 'masks/a#.png')
    assert [(os.path.basename(item.image), item.split) for item in export.samples] == [
        ('a1.jpg', Split.TRAIN),
        ('a2.jpg', Split.VAL),
    ]
    assert 'gone' in export.notes[0]


def test_suffixes_are_what_the_names_do_not_share(find):
    folders = as_folders(find('img/x/a.b_#_sat.jpg', 'gt/x/a.b_#_mask.png').samples)
    assert (folders.image_suffix, folders.mask_suffix, folders.names) == ('_sat.jpg', '_mask.png', ['a.b_1', 'a.b_2'])
    assert not folders.needs_list()
    assert as_folders(find('img/x/c_sat.JPG', 'gt/x/c_mask.png').samples) is None


@pytest.mark.parametrize('seed', range(30))
def test_a_new_split_keeps_copies_together_and_every_class_in_training(seed):
    random = np.random.RandomState(seed)
    images = [f'{number}.jpg' for number in range(random.randint(8, 40))]
    images += [f'p_jpg.rf.{letter * 32}.jpg' for letter in 'abc']
    classes = [{0, *random.randint(0, 12, random.randint(3))} for _ in images[:-1]]
    classes = [{0}, {0}, {0}, *classes[2:]]
    chosen = choose_validation(images, classes, [images[3:6], images[5:7]], seed)
    assert 0 < len(chosen) <= max(4, round(0.2 * len(images)))
    assert set().union(*(held for at, held in enumerate(classes) if at not in chosen)) == set().union(*classes)
    for group in ({3, 4, 5, 6}, set(range(len(images) - 3, len(images)))):
        assert chosen & group in (set(), group)
    moved = [f'elsewhere/{name}' for name in images]
    assert choose_validation(moved, classes, [moved[3:7]], seed) == chosen


def test_the_seed_changes_the_split():
    images = [f'{number}.jpg' for number in range(50)]
    first, second = (choose_validation(images, [{0}] * 50, [], seed) for seed in (0, 1))
    assert len(first) == len(second) == 10 and first != second
