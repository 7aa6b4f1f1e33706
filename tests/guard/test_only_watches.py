"""The hook calls no custom code, starts no process for it, and rolls nothing of the user's back."""

import collections
import re
import tarfile

import numpy as np
import pytest
import torch

from mmseg_guard.errors import Unknown
from mmseg_guard.guard import model_state
from tests.harness.guarded import (
    custom_hook,
    load_in_the_training_process,
    succeeded,
    trains_as_stock_does,
    unguarded,
)
from tests.harness.own_code import own_preprocessor, own_wrapper
from tests.harness.project import IS_OLD, MAJOR, TRAIN, VAL, stripes, with_stray
from tests.harness.runs import TOOLS, run_ranks
from tests.rehearsal import parts

pytestmark = [pytest.mark.skip(reason='its loaders need a worker')] if IS_OLD else []

_BASES = (
    'from mmseg.models.backbones import UNet\nfrom mmseg.models.decode_heads import FCNHead\n'
    'from mmseg.models.losses import CrossEntropyLoss\nfrom mmseg.models.segmentors import EncoderDecoder\n'
)
# Every method of these classes writes its name to a file, from whichever process calls it.
_COUNTING = """
import functools, inspect, os
def count_calls(cls):
    def counted(name, method):
        @functools.wraps(method)
        def call(self, *arguments, **keywords):
            mode = '' if getattr(self, 'training', True) else ' (predicting)'
            with open(os.environ['CALLS'], 'a') as calls:
                calls.write(f'{cls.__name__}.{name}{mode}\\n')
            return method(self, *arguments, **keywords)
        return call
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method):
            setattr(cls, name, counted(name, method))
os.register_at_fork(before=lambda: open(os.environ['CALLS'], 'a').write('fork\\n'))
"""


def _subclass(registry, base, name, methods):
    """Source of a class whose methods only call those of its base."""
    body = ''.join(f'    def {method}(self, *a, **k): return super().{method}(*a, **k)\n' for method in methods)
    return f'@{registry}.register_module()\nclass {name}({base}):\n{body}'


def make_every_part_custom(project, also_in_validation):
    base = 'BaseSegDataset' if MAJOR else 'CustomDataset'
    listing = ['get_data_info', 'prepare_data'] if MAJOR else ['get_ann_info', 'pre_pipeline', 'prepare_train_img']
    source = f'from mmseg.datasets import {base}\n{_BASES}'
    source += _subclass('DATASETS', base, 'Listing', ['__init__', '__len__', '__getitem__', *listing])
    source += _subclass('MODELS', 'EncoderDecoder', 'Segmentor', ['__init__', 'forward'])
    source += _subclass('MODELS', 'UNet', 'Backbone', ['__init__', 'forward'])
    source += _subclass('MODELS', 'FCNHead', 'Head', ['__init__', 'loss' if MAJOR else 'forward_train'])
    source += _subclass('MODELS', 'CrossEntropyLoss', 'Loss', ['__init__', 'forward'])
    if MAJOR:
        source += 'from mmseg.evaluation import IoUMetric\nfrom mmseg.registry import METRICS\n'
        source += _subclass('METRICS', 'IoUMetric', 'Metric', ['__init__', 'process', 'compute_metrics'])
        project.set('val_evaluator.type', 'Metric')
        own_preprocessor(project, 'labels')
    project.plugin(source)
    project.set('model.type', 'Segmentor')
    project.set('model.backbone.type', 'Backbone')
    project.heads(type='Head', loss_decode=dict(type='Loss'))
    splits = [TRAIN, VAL] if also_in_validation else [TRAIN]
    for key in splits:
        project.get(key)['type'] = 'Listing'
    project.transform('Step', 'pass', after='LoadImageFromFile', keys=splits)
    project.transform('Correct', 'results[LABELS][results[LABELS] == 7] = 0', keys=[TRAIN])
    own_wrapper(project)
    custom_hook(project, 'def before_train_iter(self, *a, **k): pass\ndef after_train_iter(self, *a, **k): pass')
    plugins = project.config['custom_imports']['imports'][1:]
    project.plugin(
        f'{_COUNTING}import sys\nfor plugin in {plugins}:\n    for cls in vars(sys.modules[plugin]).values():\n'
        '        if inspect.isclass(cls) and cls.__module__ == plugin: count_calls(cls)\n'
    )


def calls_in(project, config, name):
    succeeded(project.train(config=config, CALLS=name))
    return collections.Counter((project.root / name).read_text().splitlines())


@pytest.mark.every_stack
@pytest.mark.parametrize('also_in_validation', [False, True])
def test_each_custom_part_is_called_as_often_as_without_us(project, also_in_validation):
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    make_every_part_custom(project, also_in_validation)
    load_in_the_training_process(project)
    plain = calls_in(project, unguarded(project), 'plain')
    guarded = calls_in(project, project.write(), 'guarded')
    assert {'Listing.__len__', 'Step.__call__', 'Loss.forward', 'Custom.before_train_iter'} <= set(plain)
    more = set(guarded - plain)
    assert not plain - guarded
    assert all(name.endswith('(predicting)') for name in more), more
    assert bool(more) != also_in_validation
    report = project.saved_report()
    assert [finding['code'] for finding in report['findings']] == ['labels-unchecked']
    assert project.saved_skips('crashed') == []


def test_a_run_that_only_warns_does_not_load_a_bad_sample_again(project):
    project.hook(on_error='warn')
    project.heads(loss_decode=dict(type='LovaszLoss', reduction='none'))
    project.transform('Scribble', "results[LABELS][3, 4] = 42; open('calls', 'a').write('.')", keys=[TRAIN])
    load_in_the_training_process(project)
    assert 'error[label-out-of-range]' in succeeded(project.train())
    assert (project.root / 'calls').read_text() == '.' * 6


def archive_that_stays_open(project):
    with tarfile.open('images.tar', 'w') as archive:
        archive.add('data/img')
    project.plugin(
        "import cv2, tarfile\nARCHIVE = tarfile.open('images.tar')\n"
        '@TRANSFORMS.register_module()\nclass FromArchive:\n    def __call__(self, results):\n'
        "        data = ARCHIVE.extractfile(results.get('img_path') or results['filename']).read()\n"
        "        results['img'] = cv2.imdecode(np.frombuffer(data, np.uint8), 1) + ARCHIVE.fileobj.tell() % 7\n"
        '        return results\n'
    )
    project.add_step('FromArchive', after='LoadImageFromFile')


def thread_pool_that_has_started(project):
    project.plugin(
        'import builtins\nfrom concurrent.futures import ThreadPoolExecutor\n'
        'builtins.POOL = ThreadPoolExecutor(1)\nPOOL.submit(int).result()\n'
    )
    project.transform('Pooled', "results['img'] = POOL.submit(np.copy, results['img']).result()", 'LoadImageFromFile')


def lock_that_another_thread_holds(project):
    project.plugin(
        'import builtins, threading\nbuiltins.LOCK, pause = threading.Lock(), threading.Event()\n'
        'def hold():\n    while True:\n        with LOCK: pause.wait(0.02)\n        pause.wait(0.002)\n'
        'threading.Thread(target=hold, daemon=True).start()\n'
    )
    project.transform('Locking', 'with LOCK: pass', 'LoadImageFromFile')


@pytest.mark.parametrize(
    'make', [archive_that_stays_open, thread_pool_that_has_started, lock_that_another_thread_holds]
)
def test_state_that_a_fork_would_share_is_left_alone(project, make):
    make(project)
    load_in_the_training_process(project)
    assert trains_as_stock_does(project) == []
    assert any('mmseg-guard check tries it' in line for line in project.saved_report()['skipped'])


def test_the_summary_says_that_validation_is_left_to_check(project):
    project.transform('Step', 'pass', after='LoadImageFromFile', keys=[VAL])
    told = (
        'not checked: validation before training: it would run Step, which is custom code; mmseg-guard check tries it'
    )
    assert told in succeeded(project.train())


@pytest.mark.each_version
def test_a_step_that_caches_on_disk_caches_only_what_the_run_gives_it(project):
    project.transform(
        'Cache',
        "import os\npath = os.path.basename(results.get('img_path') or results['filename']) + '.npy'\n"
        "if not os.path.exists(path): np.save(path, results['img'])",
        keys=[TRAIN],
    )
    project.add_step(
        dict(type='Resize', keep_ratio=False, **{'scale' if MAJOR else 'img_scale': (48, 48)}), keys=[TRAIN]
    )
    checked = project.command('check', project.write(), '--no-rehearse')
    assert (checked.status, list(project.root.glob('*.npy'))) == (0, []), checked.output
    succeeded(project.train())
    shapes = {np.load(path).shape for path in project.root.glob('*.npy')}
    assert shapes == {(48, 48, 3)}


def test_a_list_that_a_hooks_thread_fills_loses_nothing(project):
    parts.own_head(project, 'self.training or __import__("threading").Event().wait(0.05)')
    custom_hook(
        project,
        'entries, made = [], itertools.count()\n'
        'def sample(self):\n    while not threading.Event().wait(0.001): self.entries.append(next(self.made))\n'
        'def before_run(self, runner): threading.Thread(target=self.sample, daemon=True).start()\n'
        "def after_run(self, runner): kept = self.entries[:]; print('lost', kept[-1] + 1 - len(kept))",
        'import itertools, threading',
    )
    assert 'lost 0\n' in succeeded(project.train())
    assert any(line.startswith('validation before training') for line in project.saved_report()['checked'])


@pytest.mark.skipif(MAJOR == 0, reason='in 0.x the dataset is the metric')
def test_a_metric_that_writes_rows_writes_no_more(project):
    project.plugin(
        "from mmseg.evaluation import IoUMetric\nfrom mmseg.registry import METRICS\nROWS = open('rows', 'w', 1)\n"
        '@METRICS.register_module()\nclass Writing(IoUMetric):\n'
        "    def process(self, *arguments): ROWS.write('row\\n'); super().process(*arguments)\n"
    )
    project.set('val_evaluator.type', 'Writing')
    succeeded(project.train())
    assert (project.root / 'rows').read_text() == 'row\n' * 2
    assert any(line.startswith('validation before training') for line in project.saved_report()['checked'])


@pytest.mark.skipif(MAJOR == 0, reason='RandomResize came with 1.x')
def test_no_rank_keeps_another_waiting_and_none_forks(project):
    resize = dict(type='RandomResize', scale=(32, 32), ratio_range=(0.5, 1.0), keep_ratio=True)
    project.get(f'{TRAIN}.pipeline')[2] = resize
    project.plugin(
        'import datetime, os, torch\n'
        "torch.distributed.init_process_group('gloo', timeout=datetime.timedelta(seconds=30))\n"
        "os.register_at_fork(before=lambda: print('forked'))\n"
    )
    project.config['model_wrapper_cfg'] = dict(type='MMDistributedDataParallel', device_ids=None)
    finished = run_ranks(2, TOOLS / 'train.py', project.write(), '--launcher', 'pytorch', cwd=project.root)
    assert 'forked' not in succeeded(finished)
    assert project.saved_report()['findings'] == []


def test_weights_whose_memory_was_given_back_are_not_read():
    """As FSDP leaves them between steps."""
    model = torch.nn.Sequential(type('FullyShardedDataParallel', (torch.nn.Linear,), {})(500, 500))
    model[0].weight.data.storage().resize_(0)
    with pytest.raises(Unknown, match='other ranks'), model_state.restoring(model):
        pass


def test_the_stream_of_an_apple_gpu_is_restored_with_no_device_named(monkeypatch):
    """torch 2.1's functions take none. There is no such GPU here, so they are stood in for."""
    stream = ['saved']
    backend = type('mps', (), dict(get_rng_state=lambda: stream[0], set_rng_state=stream.append))
    monkeypatch.setattr(torch, 'mps', backend, raising=False)
    with model_state._Undo() as undo:
        undo.remember_device(torch.device('mps'))
    assert stream == ['saved', 'saved']


@pytest.mark.skipif(MAJOR == 1 or IS_OLD, reason='only 0.x looks for the config of a dataset')
def test_building_a_dataset_does_not_walk_the_objects_of_the_process(project, monkeypatch):
    from mmseg.datasets import CustomDataset

    monkeypatch.setattr('gc.get_objects', None)
    assert len(CustomDataset([dict(type='LoadImageFromFile')], 'data/img/val', classes=['a'], palette=[[0] * 3])) == 2


def test_no_patch_outlives_the_run(project):
    project.heads(loss_decode=dict(type='DiceLoss'))
    project.hook(ignore=['loss-trains-on-ignored'])
    parts.own_head(project, 'pass')
    project.plugin(f'{_BASES}{_subclass("MODELS", "EncoderDecoder", "Segmentor", ["forward"])}')
    project.set('model.type', 'Segmentor')
    custom_hook(
        project,
        'def after_run(self, runner):\n'
        '    owners = [runner, torch.Tensor, torch.nn.functional, *runner.model.modules()]\n'
        "    functions = [value for owner in owners for value in vars(owner).values() if hasattr(value, '__code__')]\n"
        "    print('patches:', [value for value in functions if 'mmseg_guard' in value.__code__.co_filename])",
        'import torch',
    )
    assert re.findall('patches: (.*)', succeeded(project.train())) == ['[]']
