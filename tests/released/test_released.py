"""What users wrote against each release, and what it wrote for them, works on this tree."""

import json
import os
import shutil
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.released import program, second_program
from tests.released.cases import (
    CASES,
    INIT,
    MASKS,
    STORED,
    check_words,
    fix_words,
    installed_line,
    restore,
    true_labels,
)
from tests.released.program import command

pytestmark = pytest.mark.stacks('bare37', 'bare313', 'mmseg1', 'mmseg0')
LINE = installed_line()
RUNNABLE = [name for name, case in CASES.items() if case.line in (None, LINE)]
# Fields that a finding has only "where known".
OPTIONAL = {'found', 'place', 'origin', 'expected', 'effect'}


def apart(function, *arguments):
    """Training leaves loggers, scopes and seeds behind, so it gets a process of its own."""
    if not hasattr(os, 'fork'):
        return function(*arguments)
    child = os.fork()
    if not child:
        status = 1
        # mmcv 1.x rests for seconds between epochs.
        sleep = time.sleep
        time.sleep = lambda seconds: sleep(min(seconds, 0.01))
        try:
            function(*arguments)
            status = 0
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture(autouse=True, scope='module')
def mmseg_imported_once():
    if LINE is not None:
        __import__('mmseg.apis')


@pytest.mark.parametrize('step', program.steps() + second_program.steps(), ids=lambda step: step.__name__)
def test_the_released_program_runs(step, folder):
    apart(step)


def assert_keeps_fields(old, new, where):
    if where.endswith('.class_id'):
        # It is None in the row of an ignored value.
        assert new is None or type(new) is int, where
        return
    assert type(new) is type(old), where
    if isinstance(old, dict):
        assert set(old) - OPTIONAL <= set(new), where
        for key in set(old) & set(new):
            assert_keeps_fields(old[key], new[key], f'{where}.{key}')
    elif isinstance(old, list) and old:
        assert new, where
        for item in new:
            assert_keeps_fields(old[0], item, f'{where}[]')


@pytest.mark.parametrize('name', RUNNABLE)
def test_the_report_keeps_every_released_field(name, folder):
    restore(name, folder)
    old = json.loads((STORED / name / 'report.json').read_text())
    new = json.loads(command(' '.join([*check_words(CASES[name]), '--format', 'json']), 1).out)
    assert new['schema_version'] == old['schema_version']
    assert all(isinstance(line, str) for line in new['skipped'])
    assert_keeps_fields({**old, 'skipped': []}, new, 'report')
    assert old['findings'][0]['code'] in [finding['code'] for finding in new['findings']]
    assert OPTIONAL & set(old['findings'][0]) <= {field for finding in new['findings'] for field in finding}


@pytest.mark.parametrize('name', RUNNABLE)
def test_an_old_out_folder_is_still_ours_and_the_record_keeps_its_fields(name, folder):
    restore(name, folder)
    record, words = folder / 'fixed/fix.json', ' '.join(fix_words(CASES[name]))
    old = json.loads(record.read_text())
    written = folder / 'fixed' / sorted(old['files'])[0]
    content = written.read_bytes()
    written.write_bytes(content + b'\n')
    command(words, 2)
    written.write_bytes(content)
    command(words, 0)
    new = json.loads(record.read_text())
    # These are keyed by file, and a later release may choose another repair.
    by_file = {'files': {}, 'originals': {}}
    assert_keeps_fields({**old, **by_file}, new, 'fix.json')
    assert all(isinstance(value, str) for key in by_file for value in new[key].values())


def loaded_labels():
    """Per split, the labels that mmseg itself gives for the written config."""
    if LINE:
        from mmengine import Config, init_default_scope
        from mmseg.registry import DATASETS

        config = Config.fromfile('fixed/config.py')
        init_default_scope('mmseg')
        datasets = [DATASETS.build(config[f'{split}_dataloader'].dataset) for split in ('train', 'val')]
        return [[item['data_samples'].gt_sem_seg.data[0].numpy() for item in dataset] for dataset in datasets]
    from mmcv import Config
    from mmseg.datasets import build_dataset

    config = Config.fromfile('fixed/config.py')
    train, val = build_dataset(config.data.train), build_dataset(config.data.val, {'test_mode': True})
    masks = [train[index]['gt_semantic_seg'].data[0].numpy() for index in range(min(len(train), MASKS))]
    return [masks, list(val.get_gt_seg_maps())]


def assert_init_gives_the_true_labels(case):
    train, (validation,) = loaded_labels()
    np.testing.assert_array_equal(validation, true_labels(int(Path('fixed/val.txt').read_text()), case.masks))
    # Training resizes and crops at random, and 0.x pads with 255.
    assert set(np.unique(np.concatenate(train, axis=None))) - {255} == {0, 1}
    assert all(1 in labels for labels in train)


def assert_gives_the_true_labels(case):
    splits = loaded_labels() if case.config else [[Image.open(f'fixed/masks/{index}.png') for index in range(MASKS)]]
    for labels in splits:
        np.testing.assert_array_equal(np.stack(labels), [true_labels(index, case.masks) for index in range(MASKS)])


@pytest.mark.parametrize('name', RUNNABLE)
def test_an_old_repair_checks_clean_and_gives_the_same_labels(name, folder):
    restore(name, folder)
    case = CASES[name]
    words = 'check fixed/config.py' if case.config else 'scan fixed/masks --num-classes 2'
    assert program.codes(command(f'{words} --format json', 0)) == []
    apart(assert_init_gives_the_true_labels if case.command == INIT else assert_gives_the_true_labels, case)


@pytest.mark.parametrize('name', [name for name in RUNNABLE if name.endswith(('-pure', '0-rewritten', '-init'))])
def test_an_old_written_config_trains(name, folder):
    restore(name, folder)
    apart(command, 'train fixed/config.py --work-dir run', 0)
    assert program.codes_in(json.loads((folder / 'run/mmseg_guard/report.json').read_text())) == []


@pytest.mark.skipif(LINE != 1, reason='pure-Python configs came with mmengine')
def test_the_config_that_an_old_run_saved_still_builds(folder):
    restore('second/mmseg1-pure', folder)
    shutil.copy(STORED / 'second/mmseg1-pure/dumped.py', folder)
    assert program.codes(command('check dumped.py --format json', 1)) == ['binary-mask-255']
