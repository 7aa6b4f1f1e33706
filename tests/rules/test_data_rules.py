"""What `scan` says about folders: each fault once, and nothing about ordinary data."""

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.relabel.guesses import RAW_IDS
from tests.harness.folders import LFS_POINTER, blobs, names, photo, save, save_all, scan, stripes, with_palette
from tests.harness.support import codes

BLACK, WHITE, RED, GREEN, YELLOW = (0, 0, 0), (255, 255, 255), (128, 0, 0), (0, 128, 0), (128, 128, 0)


def discs(*values, number=4):
    return [blobs(np.random.RandomState(seed), values) for seed in range(number)]


def resized(masks, how):
    return [np.array(Image.fromarray(mask).resize((131, 87), how)) for mask in masks]


def only(report, code, severity='error'):
    assert [(finding.code, finding.severity) for finding in report.findings] == [(code, severity)]
    assert report.findings[0].help
    return report.findings[0]


# By name: the masks, the class count, the code, and words that the evidence or the advice must hold.
FAULTS = {
    'white foreground': (discs(0, 255), 2, 'binary-mask-255', 'BinarizeMask'),
    'white foreground and empty tiles': ([stripes(0, 255), stripes(0, 0)], 2, 'binary-mask-255', 'BinarizeMask'),
    'display values': (discs(0, 15), 2, 'label-out-of-range', 'display values'),
    'three display values': ([stripes(0, 127, 255)], 3, 'label-out-of-range', '{127: 1, 255: 2}'),
    'background not counted': ([stripes(0, 1, 2, 3)], 3, 'label-out-of-range', '--num-classes 4'),
    'void id': ([stripes(0, 1, 2, 99)], 3, 'label-out-of-range', '{99: 255}'),
    'colours made grey': ([stripes(0, 38, 75, 113)], 4, 'label-out-of-range', 'grey levels'),
    'colours': ([stripes(BLACK, RED, GREEN, YELLOW)], 4, 'color-mask', '(128, 128, 0)'),
    'colours beside a black tile': ([stripes(BLACK, RED), stripes(BLACK)], 2, 'color-mask', '(128, 0, 0)'),
    'equal channels': ([stripes(BLACK, (1, 1, 1), (2, 2, 2))], 3, 'color-mask', '(2, 2, 2): 2'),
    'white on black in RGB': ([stripes(BLACK, WHITE)], 2, 'color-mask', 'BinarizeMask'),
    'grey with alpha': ([stripes((0, 255), (1, 255))], 2, 'color-mask', 'LA PNG'),
    'soft edges': (resized(discs(0, 255), Image.BILINEAR), 2, 'interpolated-mask', 'BinarizeMask'),
    'blended void': (resized(discs(0, 1, 2, 255), Image.BILINEAR), 3, 'interpolated-mask', 'nearest'),
    'ids from one': ([stripes(1, 2), stripes(2, 3)], 3, 'one-based-labels', '{1: 0, 2: 1, 3: 2}'),
    'raw Cityscapes ids': ([stripes(0, 4, *RAW_IDS, *[7] * 20)], 19, 'cityscapes-label-ids', '26: 13'),
    'id that wraps into range': ([stripes(0, 1, 257, dtype=np.uint16)], 2, 'label-overflow', '257 becomes 1'),
    'sixteen-bit white': ([stripes(0, 65535, dtype=np.uint16)], 2, 'label-overflow', '65535'),
    'LFS pointer': ([stripes(0, 1), LFS_POINTER], 2, 'unreadable-file', 'git lfs pull'),
}


@pytest.mark.parametrize('name', FAULTS)
def test_a_fault_gives_one_finding(tmp_path, name):
    masks, num_classes, code, words = FAULTS[name]
    finding = only(scan(save_all(tmp_path, masks), num_classes), code)
    assert words in finding.found + finding.help


def voc(labels):
    labels = labels.copy()
    labels[:, 1:][labels[:, 1:] != labels[:, :-1]] = 255
    return with_palette(labels)


def roads():
    labels = np.zeros((64, 64), np.uint8)
    labels[10], labels[:, 20], labels[np.arange(64), np.arange(64)] = 1, 1, 1
    return labels


QUIET = {
    'VOC palette with outlines': ([voc(mask) for mask in discs(0, 1, 2, 3)], 4, {}),
    'true 255 regions': (discs(0, 1, 255), 2, {}),
    'true 255 regions, and a tile with no object': ([stripes(0, 1, 255), stripes(0, 255)], 2, {}),
    'tiles with no data': ([stripes(255)] * 4 + [stripes(0)] * 3 + [stripes(0, 1)], 2, {}),
    'background tiles': ([stripes(0, 1), stripes(0, 0), stripes(0, 0)], 2, {}),
    'one bit': ([stripes(0, 1) > 0], 2, {}),
    'sixteen bits': ([stripes(0, 1, 2, 255, dtype=np.uint16)], 3, {}),
    'zero as unlabelled': ([stripes(0, 1, 2, 3)], 3, {'reduce_zero_label': True}),
    'thin roads': ([roads()], 2, {}),
    'another ignore value': ([stripes(0, 1, 2, 99)], 3, {'ignore_index': 99}),
    'zero ignored': ([stripes(0, 1, 2)], 3, {'ignore_index': 0}),
    'nearest-neighbour resize': (resized(discs(0, 3, 1, 4, 2), Image.NEAREST), 5, {}),
    'one mask without a zero': ([stripes(1, 2), stripes(0, 1)], 3, {}),
    'Cityscapes train ids': ([stripes(*range(19), 255)], 19, {}),
    'raw ids for a model of 34 classes': ([stripes(*range(34))], 34, {}),
}


@pytest.mark.parametrize('name', QUIET)
def test_ordinary_masks_stay_quiet(tmp_path, name):
    masks, num_classes, settings = QUIET[name]
    report = scan(save_all(tmp_path, masks), num_classes, **settings)
    assert report.findings == []
    assert report.splits[0].masks == len(masks)


@pytest.mark.parametrize('mode', ['L', 'RGB'])
@pytest.mark.parametrize('foreground', [1, 255])
def test_jpeg_is_told_by_content_and_hides_its_symptoms(tmp_path, mode, foreground):
    masks = [Image.fromarray(mask).convert(mode) for mask in discs(0, foreground)]
    assert len(only(scan(save_all(tmp_path, masks, format='JPEG'), 2), 'lossy-mask').files) == 4


def test_an_eleventh_id_is_located(tmp_path):
    masks = [stripes(*range(10)) for _ in range(12)]
    masks[7][10:12, 3:5] = 10
    finding = only(scan(save_all(tmp_path, masks), 10), 'label-out-of-range')
    assert (names(finding), finding.found) == (['007.png'], '10 (4 pixels)')
    assert finding.place == '007.png: 4 pixels in rows 10..11, columns 3..4'


@pytest.mark.parametrize('num_classes', [2, 3])
def test_colours_that_look_binary_are_never_binarized(tmp_path, num_classes):
    finding = only(scan(save_all(tmp_path, [stripes(BLACK, (255, 0, 0), (0, 255, 255))]), num_classes), 'color-mask')
    assert 'BinarizeMask' not in finding.help


def test_two_causes_give_two_findings_with_their_own_files(tmp_path):
    report = scan(save_all(tmp_path, [stripes(0, 1, 2), stripes(BLACK, RED), stripes(0, 1, 9), b'']), 3)
    assert {finding.code: names(finding) for finding in report.findings} == {
        'color-mask': ['001.png'],
        'label-out-of-range': ['002.png'],
        'unreadable-file': ['003.png'],
    }


def test_blending_within_the_range_is_a_warning(tmp_path):
    masks = resized(discs(0, 7, 1, 6, 2, 5, 3, 4), Image.BILINEAR)
    only(scan(save_all(tmp_path, masks), 8), 'interpolated-mask', 'warning')


def test_one_white_mask_among_ids_is_a_warning(tmp_path):
    only(scan(save_all(tmp_path, [stripes(0, 1)] * 5 + [stripes(0, 255)]), 2), 'binary-mask-255', 'warning')


def test_an_absent_class_is_a_warning_that_can_be_silenced(tmp_path):
    save_all(tmp_path, [stripes(0, 2)])
    assert 'class 1' in only(scan(tmp_path, 3), 'class-never-seen', 'warning').found
    report = scan(tmp_path, 3, ignore=('class-never-seen',))
    assert report.findings == [] and 'class-never-seen: silenced on request' in report.skipped


def test_255_under_another_ignore_value(tmp_path):
    only(scan(save_all(tmp_path, [stripes(0, 1, 2, 255)]), 3, ignore_index=0), 'ignore-index-mismatch')


def test_reducing_a_background_class(tmp_path):
    report = scan(save_all(tmp_path, [stripes(*range(7))]), 7, reduce_zero_label=True)
    assert '--reduce-zero-label' in report.findings[codes(report).index('reduce-zero-label-mismatch')].help
    assert not report.errors


def test_a_folder_without_masks(tmp_path):
    save(tmp_path / 'a.json', b'{}')
    report = scan(tmp_path, 2)
    only(report, 'empty-dataset')
    assert any('a.json' in line for line in report.skipped)


@pytest.mark.parametrize(
    'size, orientation, expected',
    [
        ((16, 24), 1, []),
        ((32, 48), 1, ['size-mismatch']),
        ((24, 16), 1, ['size-mismatch']),
        ((16, 24), 6, ['exif-rotation']),
        ((24, 16), 6, []),
    ],
)
def test_sizes_as_the_loader_sees_them(tmp_path, size, orientation, expected):
    photo(tmp_path / 'photos' / '000.jpg', size, orientation)
    report = scan(save_all(tmp_path / 'masks', [stripes(0, 1)]), 2, tmp_path / 'photos')
    assert codes(report) == codes(report, 'error') == expected


def test_a_half_turn_cannot_be_told_from_sizes(tmp_path):
    photo(tmp_path / 'photos' / '000.jpg', (16, 24), 3)
    only(scan(save_all(tmp_path / 'masks', [stripes(0, 1)]), 2, tmp_path / 'photos'), 'exif-rotation', 'warning')


# The image and the mask of a sample, and the folders to name as masks and images.
LAYOUTS = [
    ('i/{}.jpg', 'm/{}.png', 'm', 'i'),
    ('i/{}.rf.v1.jpg', 'm/{}.rf.v1.png', 'm', 'i'),
    ('i/{}.jpg', 'm/{}_mask.png', 'm', 'i'),
    ('i/{}_sat.jpg', 'm/{}_mask.png', 'm', 'i'),
    ('i/{}_sat.jpg', 'm/{}.png', 'm', 'i'),
    ('i/ulm/{}_leftImg8bit.png', 'm/ulm/{}_gtFine_labelTrainIds.png', 'm', 'i'),
    ('d/{}.jpg', 'd/{}_mask.png', 'd', None),
    ('d/{}.jpg', 'd/{}.png', 'd', None),
    ('d/{}.jpg', 'd/{}_mask.png', 'd', 'd'),
    ('d/{}.jpg', 'd/m/{}.png', 'd/m', 'd'),
    ('d/i/{}.jpg', 'd/{}.png', 'd', 'd/i'),
]


@pytest.mark.parametrize('image, mask, masks, images', LAYOUTS)
def test_images_find_their_masks(tmp_path, image, mask, masks, images):
    for stem in ('a1', 'b2', 'c3', 'd4'):
        photo(tmp_path / image.format(stem), (16, 24))
        save(tmp_path / mask.format(stem), stripes(0, 1))
    report = scan(tmp_path / masks, 2, images and tmp_path / images)
    assert (report.findings, report.splits[0].masks) == ([], 4)
    assert not any('sizes' in line for line in report.skipped)
    (tmp_path / mask.format('b2')).unlink()
    finding = only(scan(tmp_path / masks, 2, images and tmp_path / images), 'missing-mask')
    assert finding.files == (str(tmp_path / mask.format('b2')),)


def test_a_name_in_another_case_is_pointed_out(tmp_path):
    for stem in ('a', 'B'):
        photo(tmp_path / 'i' / f'{stem}.jpg', (16, 24))
        save(tmp_path / 'm' / f'{stem.lower()}.png', stripes(0, 1))
    assert 'letter case' in only(scan(tmp_path / 'm', 2, tmp_path / 'i'), 'missing-mask').found


def test_the_root_of_a_dataset_is_scanned_without_its_photos(tmp_path):
    photo(tmp_path / 'train' / 'images' / '000.jpg')
    save_all(tmp_path / 'train' / 'labels', [stripes(0, 1)])
    report = scan(tmp_path, 2)
    assert report.findings == [] and any('taken to hold the images' in line for line in report.skipped)


def test_masks_in_a_folder_called_images_are_still_scanned(tmp_path):
    only(scan(save_all(tmp_path / 'images', [stripes(0, 255)]).parent, 2), 'binary-mask-255')


def test_a_suffix_picks_one_kind_of_file(tmp_path):
    save(tmp_path / 'a_ids.png', stripes(0, 1))
    save(tmp_path / 'a_color.png', stripes(BLACK, RED))
    assert codes(scan(tmp_path, 2)) == ['color-mask']
    assert codes(scan(tmp_path, 2, suffix='_ids.png')) == []


def test_litter_is_passed_over(tmp_path):
    for name in ('.DS_Store', '._000.png', 'Thumbs.db', '.ipynb_checkpoints/000.png', '__MACOSX/._000.png'):
        save(tmp_path / name, b'\0\5\26\7')
    report = scan(save_all(tmp_path, [stripes(0, 1)]), 2)
    assert report.findings == [] and not any('extension' in line for line in report.skipped)


def test_links_are_followed_but_not_in_circles(tmp_path):
    masks = save_all(tmp_path / 'masks', [stripes(0, 1)])
    (masks / 'more').symlink_to(save_all(tmp_path / 'elsewhere', [stripes(0, 1)]))
    (masks / 'up').symlink_to(tmp_path)
    (tmp_path / 'elsewhere' / 'back').symlink_to(masks)
    (masks / 'nowhere.png').symlink_to(tmp_path / 'gone.png')
    report = scan(masks, 2)
    assert report.splits[0].masks == 2
    assert names(only(report, 'missing-mask')) == ['nowhere.png']


def test_a_folder_scan_claims_no_config_check(tmp_path):
    checked = ' '.join(scan(save_all(tmp_path, [stripes(0, 1)]), 2).checked)
    assert 'label range' in checked
    assert [
        word for word in ('heads', 'weights', 'preprocessor', 'padding', 'EXIF', 'every image') if word in checked
    ] == []
