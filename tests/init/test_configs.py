"""From a folder as it was downloaded to a run that learns."""

import re
import shlex

import numpy as np
import pytest
import tifffile

from mmseg_guard.openmmlab.config import load_config
from tests.harness.folders import command, hashes
from tests.harness.project import HAS_MMDET, IS_ONEDL, MAJOR
from tests.harness.runs import TOOLS, run_script
from tests.harness.true_dataset import load
from tests.init import layouts

NO_WORKERS = (
    [f'{split}_dataloader.{key}' for split in ('train', 'val') for key in ('num_workers=0', 'persistent_workers=False')]
    if MAJOR
    else ['data.workers_per_gpu=0', 'data.persistent_workers=False']
)
# By model: its config in mmseg 1.x and 0.x, and the setting that would download weights.
BASES = {
    'SegFormer': (
        'segformer_mit-b0_8xb2-160k_ade20k-512x512',
        'segformer_mit-b0_512x512_160k_ade20k',
        'model.backbone.init_cfg=None' if MAJOR else 'model.pretrained=None',
    ),
    'PSPNet': (
        'pspnet_r18-d8_4xb2-80k_cityscapes-512x1024',
        'pspnet_r18-d8_512x1024_80k_cityscapes',
        'model.pretrained=None',
    ),
    'UNet': ('unet-s5-d16_fcn_4xb4-40k_drive-64x64', 'fcn_unet_s5-d16_64x64_40k_drive', 'model.pretrained=None'),
    'PIDNet': ('pidnet-s_2xb6-120k_1024x1024-cityscapes', None, 'model.backbone.init_cfg=None'),
    'Mask2Former': (
        'mask2former_r50_8xb2-160k_ade20k-512x512' if HAS_MMDET else None,
        None,
        'model.backbone.init_cfg=None',
    ),
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / 'data'


def try_init(*flags, out='run'):
    status, printed, errors = command('init', 'data', '--out', out, '--no-rehearse', *flags)
    return status, printed if status < 2 else errors


def init(*flags, iterations=2, rehearse=False):
    words = ['init', 'data', '--out', 'run', '--iterations', iterations, *flags]
    status, printed, errors = command(*words, *(() if rehearse else ['--no-rehearse']))
    assert status == 0 and 'warning[' not in printed, printed + errors
    return printed


def train(*settings):
    """Through upstream's script. Gives the IoU of each class in the last validation."""
    flags = ['--work-dir', 'work', *(() if MAJOR else ('--seed', 0))]
    seed = ['randomness.seed=0'] if MAJOR else []
    done = run_script(
        TOOLS / 'train.py', 'run/config.py', *flags, '--cfg-options', *NO_WORKERS, *seed, *settings, cwd='.'
    )
    assert done.status == 0, done.output
    table = done.output.rpartition('per class results')[2].partition('Summary')[0]
    scores = re.findall(r'\| +([^|\s]+) +\| +([\d.]+|nan) +\| +(?:[\d.]+|nan) +\|\n', table)
    assert scores, done.output
    return {name: float(score) for name, score in scores}


def loaded_labels():
    """By split and by the number in the file's name."""
    return {
        split: {layouts.index_of(image): pixels for image, pixels in labels.items()}
        for split, labels in load().labels.items()
    }


def assert_true_labels(truth=layouts.truth):
    labels = loaded_labels()
    assert sorted([*labels['train'], *labels['val']]) == list(range(layouts.COUNT))
    for split, by_number in labels.items():
        for number, loaded in by_number.items():
            assert np.array_equal(loaded, truth(number)), (split, number)


@pytest.mark.parametrize(
    'layout',
    [
        pytest.param(layout, marks=[pytest.mark.each_version] if layout in (layouts.voc, layouts.coco) else [])
        for layout in layouts.LAYOUTS
    ],
    ids=lambda layout: layout.__name__,
)
def test_each_layout_gives_the_true_labels_and_trains(data, layout):
    layout(data)
    before = hashes(data)
    assert init().splitlines()[-1].strip() == 'mmseg-guard train run/config.py'
    assert_true_labels()
    assert tuple(train()) == layouts.LAYOUTS[layout][0]
    assert hashes(data) == before


def test_the_default_model_learns(data):
    layouts.labelme(data)
    init(iterations=60, rehearse=True)
    scores = train('train_cfg.val_interval=60' if MAJOR else 'evaluation.interval=60')
    assert min(scores.values()) > 60, scores


@pytest.mark.each_version
@pytest.mark.parametrize(
    'name', [name if name == 'SegFormer' else pytest.param(name, marks=pytest.mark.slow) for name in BASES]
)
def test_a_shipped_config_is_fitted_to_the_data(data, name):
    base, no_download = BASES[name][1 - MAJOR], BASES[name][2]
    if base is None:
        pytest.skip(f'this mmseg has no {name}')
    layouts.roboflow(data)
    init('--base', base, rehearse=True)
    assert_true_labels()
    assert tuple(train(no_download)) == layouts.CLASSES


def stored_as(data, values, extension='png', classes=None):
    for index in range(layouts.COUNT):
        layouts.photo(data / f'images/n0{index}.jpg', index)
        layouts.save(data / f'masks/n0{index}.{extension}', np.array(values, np.uint8)[layouts.truth(index)])
    if classes:
        layouts.write(data / 'class_names.txt', '\n'.join(classes))


def relabelled(*labels):
    return lambda number: np.array(labels)[layouts.truth(number)]


def classes_of_config():
    return tuple(load_config('run/config.py').classes)


@pytest.mark.parametrize(
    'values, classes, flags, labels',
    [
        ([0, 255, 255], None, [], [0, 1, 1]),
        ([0, 255, 255], ['crack'], [], [0, 1, 1]),
        ([0, 50, 100], None, [], [0, 1, 2]),
        ([0, 1, 2], ['door', 'window'], ['--reduce-zero-label'], [255, 0, 1]),
        ([0, 1, 2], ['wall', 'door'], ['--map', '2=ignore'], [0, 1, 255]),
        ([0, 1, 2], None, ['--map', '2=1'], [0, 1, 1]),
        ([0, 7, 9], ['id,name', '7,door', '9,window'], [], [0, 1, 2]),
        (layouts.COLORS, None, [], [0, 2, 1]),
    ],
    ids=str,
)
def test_stored_values_become_classes(data, values, classes, flags, labels):
    stored_as(data, values, classes=classes)
    init(*flags)
    assert_true_labels(relabelled(*labels))


def test_a_colour_table_names_the_classes(data):
    stored_as(data, layouts.COLORS)
    layouts.write(data.parent / 'colors.csv', 'name,r,g,b\ndoor,250,50,83\nwindow,51,221,255\n')
    init('--colors', 'colors.csv')
    assert_true_labels()
    assert classes_of_config() == layouts.CLASSES


@pytest.mark.parametrize(
    'values, classes, readings',
    [
        ([1, 0, 2], ['sky', 'road'], [[1, 0, 255], [1, 0, 2]]),
        ([0, 128, 255], None, [[0, 1, 2]]),
        ([1, 2, 3], ['wall', 'door', 'window'], [[0, 1, 2]]),
    ],
    ids=str,
)
def test_no_meaning_is_guessed_and_each_offered_command_works(data, values, classes, readings):
    stored_as(data, values, classes=classes)
    status, printed = try_init()
    assert status == 1 and not (data.parent / 'run/config.py').exists(), printed
    given = []
    for line in dict.fromkeys(re.findall(r'^ +mmseg-guard (init .*)', printed, re.MULTILINE)):
        status, told, errors = command(*shlex.split(line))
        assert status == 0, line + told + errors
        number, labels = next(iter(loaded_labels()['train'].items()))
        given.append([int(labels[layouts.truth(number) == label][0]) for label in range(3)])
    assert all(reading in given for reading in readings), (given, printed)


@pytest.mark.parametrize(
    'bands, dtype',
    [(1, np.uint16), *(pytest.param(*kind, marks=pytest.mark.slow) for kind in [(4, np.uint8), (6, np.float32)])],
)
def test_every_band_reaches_the_model_at_full_depth(data, bands, dtype):
    stored_as(data, [0, 1, 2])
    step = 50 if dtype == np.uint8 else 3000
    for index, path in enumerate(sorted((data / 'images').iterdir())):
        path.unlink()
        noise = np.random.RandomState(index).rand(layouts.HEIGHT, layouts.WIDTH, bands)
        pixels = (step * (layouts.truth(index)[..., None] + noise + np.arange(bands) / 2)).astype(dtype)
        layout = {'planarconfig': 'contig'} if bands > 1 else {}
        tifffile.imwrite(path.with_suffix('.tif'), pixels.squeeze(), photometric='minisblack', **layout)
    init(rehearse=True)
    config = load_config('run/config.py')
    mean = (config.model.data_preprocessor if MAJOR else config.train_pipeline[-4])['mean']
    assert config.model.backbone.in_channels == bands
    true_mean = 1 + np.arange(bands) / 2
    assert np.allclose(np.array(mean) / step, true_mean.mean() if IS_ONEDL else true_mean, atol=0.15)


def test_names_stay_text(data):
    names = ("it's", '{{ fileDirname }}', 'a\\b"""', '裂缝')
    stored_as(data, [0, 1, 2], classes=names)
    assert try_init('--assume', 'zero=first-class')[0] == 0
    assert classes_of_config() == names


def test_care_for_the_users_files(data):
    layouts.labelme(data)
    before = hashes(data.parent)
    assert try_init('--dry-run')[0] == 0
    status, reason = try_init(out='data/run')
    assert status == 2 and 'overlaps the data' in reason
    assert hashes(data.parent) == before
    assert 'mmseg_guard_' not in init().replace(str(data), '')
    init('--seed', 1)
    assert_true_labels()
    with open('run/config.py', 'a') as stream:
        stream.write('# mine\n')
    status, reason = try_init()
    assert status == 2 and 'edited' in reason


def test_a_finding_names_the_users_own_file(data):
    layouts.labelme(data)
    layouts.save(data / 'n02.jpg', np.zeros((30, 90, 3), np.uint8))
    status, printed = try_init()
    assert status == 1 and 'size-mismatch' in printed and 'n02.json' in printed, printed
    assert not (data.parent / 'run/config.py').exists()


def test_a_base_that_is_not_found_gets_suggestions(data):
    layouts.parallel(data)
    status, reason = try_init('--base', 'segformer')
    assert status == 2 and '  --base segformer_mit-b0' in reason
    assert try_init('--base', f'mine/{BASES["SegFormer"][1 - MAJOR]}.py')[0] == 2


def test_check_points_to_init_for_polygons(project):
    for split in ('train', 'val'):
        for path in (project.root / 'data/ann' / split).iterdir():
            path.unlink()
            layouts.write(project.root / 'data/img' / split / f'{path.stem}.json', layouts.labelme_file(path.name, []))
    (finding,) = project.check().errors
    assert 'labelme polygons' in finding.found and 'mmseg-guard init' in finding.help and 'zeros' not in finding.help
