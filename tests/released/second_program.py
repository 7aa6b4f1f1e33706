"""A user's program, written against the second release (commit 714f752): what its docs added to ``program.py``.

It must pass on every later tree, so add to it, and never change what is here. Each step works in an empty folder.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import mmseg_guard
from tests.released.cases import MASKS, installed_line, true_labels, write_project
from tests.released.program import command

CODES = """
    batch-larger-than-dataset batch-of-one checkpoint-not-resumable class-order-mismatch config-version-mismatch
    fixed-input-size head-input-mismatch ignored-class image-channels image-range image-too-small invalid-argument
    labels-in-validation-pipeline labels-not-loaded labels-unchecked loss-fails-on-ignored loss-misconfigured
    loss-trains-on-ignored mask-loaded-twice mask-misaligned missing-setting missing-step mixed-image-sizes
    mosaic-without-wrapper non-finite-image out-of-memory palette-length palette-mismatch plugin-not-imported
    pretrained-twice quoted-variable random-validation run-fails size-not-divisible slide-misconfigured split-overlap
    step-after-packing step-returns-none syncbn-not-distributed unknown-argument unknown-class-name unknown-metric
    unreadable-checkpoint unregistered-type unused-files unused-parameters unused-variable validation-labels-resized
    worker-killed workers-misconfigured
"""
TWO_LINES = "custom_imports = dict(imports=['mmseg_guard'])\ncustom_hooks = [dict(type='SegGuardHook', {})]\n"
CUSTOM_HEAD = """
from mmseg.models import HEADS, FCNHead

@HEADS.register_module()
class MyHead(FCNHead):
    pass
"""


def errors(printed):
    return [item['code'] for item in json.loads(printed.out)['findings'] if item['severity'] == 'error']


def mmseg_project(masks):
    write_project(Path(), f'mmseg{installed_line()}.py', masks)


def child_config(name, text):
    Path(name).write_text(f"_base_ = ['mine.py']\n{text}")


def assert_true_masks(folder, kind):
    for index in range(MASKS):
        np.testing.assert_array_equal(Image.open(f'{folder}/{index}.png'), true_labels(index, kind))


def explain_the_new_codes():
    listed = command('explain', 0).out.split()
    assert set(CODES.split()) <= set(listed)


def scan_with_no_class_count():
    write_project(Path(), '', 'plain')
    command('scan data/masks', 0)
    words = 'scan data/masks --num-classes 2 --images data/images --deep --format json'
    report = json.loads(command(words, 0).out)
    assert {'schema_version', 'findings', 'checked', 'skipped', 'skips', 'mmseg', 'splits'} <= set(report)
    (split,) = report['splits']
    assert {'name', 'masks', 'labels', 'empty_masks', 'ignored_masks', 'class_weights', 'notes'} <= set(split)
    assert {'label', 'name', 'pixels', 'share', 'masks'} <= set(split['labels'][0])


def fix_with_answers():
    cases = [('deep', '1000=ignore'), ('white', '255..255=1..1'), ('colors', '255,0,0=1 --map 0,0,0=0')]
    for kind, answer in cases:
        write_project(Path(kind), '', kind)
        words = f'fix --masks {kind}/data/masks --num-classes 2 --no-reduce-zero-label --no-rehearse'
        command(f'{words} --map {answer} --out {kind}/fixed', 0)
        assert_true_masks(f'{kind}/fixed/masks', kind)
        (rows,) = json.loads(Path(f'{kind}/fixed/fix.json').read_text())['mapping'].values()
        assert {'stored', 'class_id', 'name', 'pixels', 'masks'} <= set(rows[0])
        assert os.path.isfile(f'{kind}/fixed/report.html')


def rehearsing():
    mmseg_project('plain')
    child_config('narrow.py', 'model = dict(decode_head=dict(in_channels=5))')
    assert mmseg_guard.check_config('narrow.py', data=True, rehearse=False).errors == []
    assert [item.code for item in mmseg_guard.check_config('narrow.py', True, True).errors] == ['head-input-mismatch']
    assert mmseg_guard.check_config('mine.py', rehearse=True).errors == []
    words = 'check narrow.py --deep --format json'
    assert errors(command(f'{words} --rehearse-seconds 300 --rehearse-gb 8', 1)) == ['head-input-mismatch']
    assert errors(command(f'{words} --no-rehearse', 0)) == []


def importing():
    mmseg_project('white')
    Path('my_head.py').write_text(CUSTOM_HEAD)
    child_config('custom.py', "model = dict(decode_head=dict(type='MyHead'))")
    assert '--import my_head' in command('check custom.py', 2).err
    command('check custom.py --import my_head --import json --no-data', 0)
    command('fix mine.py --import my_head --out fixed --map train:255=crack --num-classes 2 --no-rehearse', 0)


def importing_a_file():
    mmseg_project('plain')
    Path('my_head.py').write_text(CUSTOM_HEAD)
    child_config('custom.py', "model = dict(decode_head=dict(type='MyHead'))")
    command('train custom.py --import my_head.py --work-dir run', 0)


def running_a_script():
    mmseg_project('white')
    shutil.copy(Path(__import__('mmseg').__file__).parent / '.mim/tools/train.py', 'my_train.py')
    assert 'binary-mask-255' in command('run --import json my_train.py mine.py --work-dir run', 1).err
    assert os.path.isfile('run/mmseg_guard/report.json')


def running_a_module():
    Path('ends.py').write_text('import sys\nsys.exit(int(sys.argv[1]))\n')
    command('run -m ends 7', 7)
    assert 'NOT checked' in command('run ends.py 0', 0).err
    command('run nowhere.py', 2)


def validating_first():
    mmseg_project('plain')
    mmseg_guard.SegGuardHook('full', 'raise', (), False)
    child_config('late.py', TWO_LINES.format('validate_first=False'))
    command('train late.py --work-dir late', 0)
    child_config('slide.py', TWO_LINES.format('validate_first=True') + "model = dict(test_cfg=dict(mode='slide'))")
    assert 'slide-misconfigured' in command('train slide.py --work-dir slide', 1).err


def from_a_folder_to_a_score():
    mmseg_project('white')
    Path('names.txt').write_text('background\ncrack\n')
    words = (
        'init data --images data/images --masks data/masks --suffix .png --classes names.txt --seed 1 --iterations 2'
    )
    answers = '--map 255=crack --num-classes 2 --no-reduce-zero-label --unsafe --no-rehearse'
    command(f'{words} {answers} --out dry --dry-run', 0)
    assert not os.path.exists('dry')
    command(f'{words} {answers} --base mine.py --out run', 0)
    assert {'config.py', 'train.txt', 'val.txt', 'report.html', 'fix.json'} <= set(os.listdir('run'))
    command('train run/config.py --work-dir trained', 0)
    # torch 2.6 refuses mmengine's checkpoints without it.
    os.environ['TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD'] = '1'
    checkpoint = min(Path('trained').glob('*.pth'))
    command(f'test run/config.py {checkpoint} --work-dir tested {"" if installed_line() else "--eval mIoU"}', 0)
    assert os.path.isfile('tested/mmseg_guard/report.json')


STEPS = [explain_the_new_codes, scan_with_no_class_count, fix_with_answers]
STEPS_WITH_MMSEG = [rehearsing, importing, importing_a_file, running_a_script, running_a_module, validating_first]
STEPS_WITH_MMSEG += [from_a_folder_to_a_score]


def steps():
    return STEPS if installed_line() is None else STEPS_WITH_MMSEG
