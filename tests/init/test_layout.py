"""Finding the samples of a folder by the names of its files."""

import os

import pytest

from mmseg_guard.core.dataset import Split
from mmseg_guard.core.questions import Assumptions, Question
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.files import Choices, DataFolder
from mmseg_guard.init.folders import as_folders
from mmseg_guard.init.layout import find_export
from tests.init.layouts import photo, save, truth, write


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
    'categories that are named like kinds of files': [
        (f'images/{kind}/#.jpg', f'masks/{kind}/#.png', None) for kind in ('human', 'target', 'preview', 'photos')
    ],
    'one folder for each kind and video': [(f'v{n}_images/#.jpg', f'v{n}_masks/#.png', None) for n in (1, 2)],
    'Oxford pets': [('images/cat_#.jpg', 'annotations/trimaps/cat_#.png', None)],
    'Cityscapes as it unpacks': [
        (
            'leftImg8bit_trainvaltest/leftImg8bit/val/ulm/ulm_#_leftImg8bit.png',
            'gtFine_trainvaltest/gtFine/val/ulm/ulm_#_gtFine_labelTrainIds.png',
            'val',
        )
    ],
    'masks by split': [('images/a#.jpg', 'masks/train/a#.png', 'train'), ('images/b#.jpg', 'masks/val/b#.png', 'val')],
    'other letter case': [('images/IMG_#.jpg', 'masks/img_#.png', None)],
    'a word in the middle': [('images/a_img_#.jpg', 'masks/a_mask_#.png', None)],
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
    'two formats': (['img/#.jpg', 'gt/#.png', 'img/#.tif'], r'--images .*img/\*\.jpg', dict(images=['img/*.jpg'])),
    'masks of single classes below': (
        ['img/#.jpg', 'gt/#.png', 'gt/fish/#.png'],
        r'--masks .*gt/\*\.png',
        dict(masks=['gt/*.png']),
    ),
    'an unlabelled split with the same names': (
        ['images/a/#.jpg', 'masks/#.png', 'images/b/#.jpg'],
        '--images a',
        dict(images=['a']),
    ),
    'a mask whose image may be missing': (
        ['img/#.jpg', 'gt/#.png', 'gt/#_2.png'],
        '--suffix=.png',
        dict(suffix='.png'),
    ),
    'unknown names': (['x/#.jpg', 'y/#.png'], '--images DIR and --masks DIR', dict(images=['x'], masks=['y'])),
}


@pytest.mark.parametrize('name', UNCLEAR)
def test_an_unclear_layout_names_the_flag_that_settles_it(find, tmp_path, name):
    files, advice, choices = UNCLEAR[name]
    with pytest.raises(CannotRun, match=advice):
        find(*files)
    assert {row[:2] for row in pairs(find(**choices), tmp_path)} == {row[:2] for row in expected((*files[:2], None))}


@pytest.mark.parametrize(
    'stray_image, stray_mask',
    [
        ('unlabeled/7.jpg', 'a/masks/7.png'),
        ('a/unlabeled/7.jpg', 'a/masks/7.png'),
        ('b/images/7.jpg', 'c/masks/7.png'),
        ('a/images/7.jpg', 'a/masks/7_left.png'),
        ('a/images/7.jpg', 'a/masks/7_left_mask.png'),
        ('a/images/7.jpg', 'a/masks/7_1.png'),
        ('a/images/7.jpg', 'b/masks/7.png'),
    ],
)
def test_a_mask_whose_image_is_missing_gets_no_other(find, tmp_path, stray_image, stray_mask):
    export = find('a/images/#.jpg', 'a/masks/#.png', stray_image, stray_mask)
    assert pairs(export, tmp_path) == expected(('a/images/#.jpg', 'a/masks/#.png', None))


@pytest.mark.parametrize(
    'mask, more',
    [
        ('img/1_mask.png', 'img/1_road.png'),
        ('gt/1.png', 'img/1_road.png'),
        ('gt/1.png', 'gt/road_1.png'),
        ('gt/1.png', 'roads/1.png'),
        ('annotations/instances/1.png', 'annotations/instances/1.png'),
    ],
)
def test_unused_labels_of_an_image_are_a_question(find, tmp_path, mask, more):
    photo(tmp_path / 'img/1.png', 1)
    for name in (mask, more):
        save(tmp_path / name, truth(1))
    with pytest.raises(Question):
        find()


@pytest.mark.parametrize('other', ['img/1_flash.png', 'thumbnails/1.png', 'img/label_viz.png'])
def test_an_unused_photo_is_no_question(find, tmp_path, other):
    for name in ('img/1.png', other):
        photo(tmp_path / name, 1)
    save(tmp_path / 'gt/1.png', truth(1))
    assert pairs(find(), tmp_path) == {('img/1.png', 'gt/1.png', None)}


def test_labelmes_folder_for_each_image(find, tmp_path):
    export = find('#_json/img.png', '#_json/label.png', '#_json/label_viz.png')
    assert pairs(export, tmp_path) == expected(('#_json/img.png', '#_json/label.png', None))


def test_a_listed_image_that_is_missing_gives_its_split_to_no_other(find, tmp_path):
    write(tmp_path / 'train.txt', 'a/images/1.jpg\nb/images/x1.jpg\nb/images/x2.jpg')
    write(tmp_path / 'val.txt', 'a/images/2.jpg\na/images/x1.jpg')
    export = find('a/images/#.jpg', 'a/masks/#.png', 'b/images/x#.jpg', 'b/masks/x#.png')
    assert [item.image for item in export.samples if item.split == Split.VAL] == [str(tmp_path / 'a/images/2.jpg')]


def test_each_set_may_have_its_own_lists(find, tmp_path):
    for town in ('Ulm', 'Bonn'):
        write(tmp_path / town / 'lists/train.txt', '1')
        write(tmp_path / town / 'lists/val.txt', '2')
    export = find('Ulm/img/#.jpg', 'Ulm/gt/#.png', 'Bonn/img/#.jpg', 'Bonn/gt/#.png')
    assert [item.split for item in export.samples] == [Split.TRAIN] * 2 + [Split.VAL] * 2


def test_a_list_may_name_the_folders_of_videos(find, tmp_path):
    write(tmp_path / 'ImageSets/train.txt', 'bear')
    write(tmp_path / 'ImageSets/val.txt', 'swan')
    export = find('JPEGImages/bear/#.jpg', 'Annotations/bear/#.png', 'JPEGImages/swan/#.jpg', 'Annotations/swan/#.png')
    assert [('swan' in item.image, item.split) for item in export.samples][1:3] == [(0, Split.TRAIN), (1, Split.VAL)]


def test_folds_are_a_question(find, tmp_path):
    for fold, (train, val) in {'fold1': '12', 'fold2': '21'}.items():
        write(tmp_path / fold / 'train.txt', train)
        write(tmp_path / fold / 'val.txt', val)
    with pytest.raises(CannotRun, match='--assume lists=fold2'):
        find('images/#.jpg', 'masks/#.png')
    export = find(assumed=Assumptions(['lists=fold2']))
    assert [os.path.basename(item.image) for item in export.samples] == ['2.jpg', '1.jpg']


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
