"""`scan` before the class count is known, and on folders that hold polygons."""

import json
import shlex

import numpy as np
import pytest

from tests.harness.folders import blobs, command, save, save_all, stripes
from tests.init import layouts


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(*words):
    status, out, _ = command('scan', *words, '--format', 'json')
    report = json.loads(out)
    return status, [finding['code'] for finding in report['findings']], report


def test_values_are_listed_with_their_pixels_and_masks(tmp_path):
    save_all(tmp_path / 'loose', [stripes(0, 1), stripes(0, 255, 3, 3)])
    status, codes, report = described('loose')
    assert (status, codes, report['stored']['fewest_classes']) == (0, [], 4)
    rows = {row['value']: (row['pixels'], row['masks']) for row in report['stored']['values']}
    assert rows == {'0': (384, 2), '1': (192, 1), '3': (384, 1), '255': (192, 1)}
    assert 'label range' not in report['checked']
    text = command('scan', 'loose', '--html', 'page.html')[1]
    assert '      3    33.3%        1' in text and (tmp_path / 'page.html').exists()
    assert shlex.split(text.splitlines()[-1]) == ['mmseg-guard', 'scan', 'loose', '--num-classes', '4']
    assert command('scan', 'loose', '--num-classes', 4)[0] == 0


@pytest.mark.parametrize(
    'masks, extension, errors',
    [
        ([stripes(1, 2, 3)], '.png', []),
        ([stripes(0, 50, 100, 250)], '.png', []),
        ([stripes(0, 7, 8, 11, 21, 23, 26, 33)], '.png', []),
        ([stripes(0)], '.png', []),
        ([stripes(0, 255)], '.png', ['binary-mask-255']),
        ([stripes((0, 0, 0), (128, 0, 0))], '.png', ['color-mask']),
        ([stripes(0, 1, 300, dtype=np.uint16)], '.png', ['label-overflow']),
        ([blobs(np.random.RandomState(0), [0, 255])], '.jpg', ['lossy-mask']),
        ([stripes(0, 1), b''], '.png', ['unreadable-file']),
        ([b''], '.png', ['unreadable-file']),
    ],
)
def test_only_what_is_wrong_for_any_class_count_is_reported(tmp_path, masks, extension, errors):
    status, codes, report = described(save_all(tmp_path / 'masks', masks, extension))
    assert (status, codes) == (len(errors), errors)
    assert not any('num-classes' in finding.get('expected', '') for finding in report['findings'])


@pytest.mark.parametrize(
    'layout, folder',
    [
        (layouts.parallel, 'gt'),
        (layouts.splits_inside, 'ann_dir/training'),
        (layouts.splits_outside, 'train/Labels'),
        (layouts.roboflow, 'train'),
        (layouts.beside, ''),
    ],
)
def test_the_last_line_is_init_on_the_whole_dataset(tmp_path, layout, folder):
    layout(tmp_path / 'my data')
    assert command('scan', f'my data/{folder}')[1].splitlines()[-1] == "  mmseg-guard init 'my data' --out run"


@pytest.mark.parametrize('count', [[], ['--num-classes', 3]], ids=['described', 'counted'])
@pytest.mark.parametrize(
    'layout, words',
    [
        (layouts.labelme, ['data']),
        (layouts.labelme, ['data', '--images', 'data']),
        (layouts.coco, ['data']),
        (layouts.coco, ['data/train2017']),
        (layouts.coco, ['data/annotations', '--images', 'data/val2017']),
    ],
)
def test_polygons_are_not_taken_for_masks(tmp_path, layout, words, count):
    layout(tmp_path / 'data')
    status, _, err = command('scan', *words, *count)
    assert status == 2 and 'polygons' in err and err.endswith('  mmseg-guard init data --out run\n')


def test_masks_beside_polygons_are_scanned(tmp_path):
    layouts.labelme(tmp_path / 'data')
    for index in range(layouts.COUNT):
        save(tmp_path / f'data/n0{index}.png', layouts.truth(index))
    assert command('scan', 'data', '--num-classes', 3)[0] == 0
