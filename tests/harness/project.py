"""A tiny project, with data and a config for whichever mmseg is installed."""

import copy
import hashlib
import importlib.util
import json
import shutil
import uuid

import mmseg
import numpy as np
import pytest
from PIL import Image

from tests.harness.runs import TOOLS, run_in_new_process, run_script
from tests.harness.support import SIMULATED_GPU

VERSION = tuple(int(part) for part in mmseg.__version__.split('.')[:2])
MAJOR = min(VERSION[0], 1)
IS_OLD = VERSION < (0, 30)
IS_ONEDL = VERSION >= (1, 3)
# For `when=`: the same on each stack of `make test`, so one of them is enough.
CURRENT = False if IS_OLD else None
TRAIN, VAL, TEST = (f'{split}_dataloader.dataset' if MAJOR else f'data.{split}' for split in ('train', 'val', 'test'))
LABELS = 'gt_seg_map' if MAJOR else 'gt_semantic_seg'
REGISTER = (
    'from mmseg.registry import DATASETS, MODELS, TRANSFORMS\n'
    if MAJOR
    else 'from mmseg.datasets import DATASETS, PIPELINES as TRANSFORMS\nfrom mmseg.models import LOSSES as MODELS\n'
)
HAS_ALBU = MAJOR == 1 and importlib.util.find_spec('albumentations') is not None
HAS_MMDET = MAJOR == 1 and importlib.util.find_spec('mmdet') is not None
SIDE = 32
FILES = {'train': 6, 'val': 2}
NAMES = ('background', 'road', 'tree')


def skip_if_old(reason):
    """A skipif would make `make test` run the test on both versions."""
    return pytest.mark.skip(reason=reason) if IS_OLD else lambda test: test


def stripes(num_classes, index=0, shape=(SIDE, SIDE)):
    """Every class, as bands that differ from file to file."""
    rows, columns = np.indices(shape)
    bands = (columns // 8 + (rows // 4) * 4 * (num_classes > 4) + index) % num_classes
    return np.where(rows < 2, 0, bands).astype(np.uint8)


def disc(index=0):
    rows, columns = np.indices((SIDE, SIDE))
    return (np.hypot(rows - 13 - index, columns - 14) < 9).astype(np.uint8)


def with_stray(mask, value):
    changed = mask.astype(np.uint8 if 0 <= value < 256 else np.uint16)
    changed[10:12, 20:22] = value
    return changed


def _head(index):
    return dict(type='FCNHead', in_channels=4 * (2 - index), in_index=index, channels=4, num_convs=1, num_classes=3)


def _model():
    stages = dict(strides=(1, 1), enc_num_convs=(1, 1), dec_num_convs=(1,), enc_dilations=(1, 1), dec_dilations=(1,))
    return dict(
        type='EncoderDecoder',
        backbone=dict(type='UNet', base_channels=4, num_stages=2, downsamples=(True,), **stages),
        decode_head=dict(_head(1), loss_decode=dict(type='CrossEntropyLoss')),
        auxiliary_head=_head(0),
        train_cfg={},
        test_cfg=dict(mode='whole'),
    )


def _steps(*names):
    return [dict(type=name) if isinstance(name, str) else name for name in names]


_AUGMENT = (dict(type='RandomCrop', crop_size=(SIDE, SIDE)), dict(type='RandomFlip', prob=0.5))


def _config_1x():
    def loader(split, sampler, *steps):
        dataset = dict(
            type='BaseSegDataset',
            data_root='data',
            data_prefix=dict(img_path=f'img/{split}', seg_map_path=f'ann/{split}'),
            pipeline=_steps('LoadImageFromFile', 'LoadAnnotations', *steps, 'PackSegInputs'),
        )
        return dict(batch_size=2 if steps else 1, sampler=dict(type=sampler, shuffle=bool(steps)), dataset=dataset)

    return dict(
        default_scope='mmseg',
        model=dict(_model(), data_preprocessor=dict(type='SegDataPreProcessor', size=(SIDE, SIDE))),
        train_dataloader=loader('train', 'InfiniteSampler', *copy.deepcopy(_AUGMENT)),
        val_dataloader=loader('val', 'DefaultSampler'),
        test_dataloader=loader('val', 'DefaultSampler'),
        val_evaluator=dict(type='IoUMetric'),
        test_evaluator=dict(type='IoUMetric'),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.001)),
        train_cfg=dict(type='IterBasedTrainLoop', max_iters=3, val_interval=3),
        val_cfg={},
        test_cfg={},
        default_hooks=dict(
            logger=dict(type='LoggerHook', interval=1),
            checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=3),
        ),
        log_processor=dict(by_epoch=False),
        randomness=dict(seed=0),
    )


def _config_0x():
    normalize = dict(type='Normalize', mean=[128] * 3, std=[64] * 3)

    def dataset(split, *steps):
        folders = dict(data_root='data', img_dir=f'img/{split}', ann_dir=f'ann/{split}')
        return dict(type='CustomDataset', pipeline=copy.deepcopy(_steps('LoadImageFromFile', *steps)), **folders)

    inner = _steps(
        'Resize', 'RandomFlip', normalize, dict(type='ImageToTensor', keys=['img']), dict(type='Collect', keys=['img'])
    )
    inner[0]['keep_ratio'] = False
    evaluate = dict(type='MultiScaleFlipAug', img_scale=(SIDE, SIDE), transforms=inner)
    pack = ('DefaultFormatBundle', dict(type='Collect', keys=['img', LABELS]))
    return dict(
        model=_model(),
        data=dict(
            samples_per_gpu=2,
            workers_per_gpu=1,
            train=dataset('train', 'LoadAnnotations', *_AUGMENT, normalize, dict(type='Pad', size=(SIDE, SIDE)), *pack),
            val=dataset('val', evaluate),
            test=dataset('val', evaluate),
        ),
        optimizer=dict(type='SGD', lr=0.001),
        optimizer_config={},
        lr_config=dict(policy='fixed'),
        runner=dict(type='IterBasedRunner', max_iters=3),
        evaluation=dict(interval=3, metric='mIoU'),
        checkpoint_config=dict(by_epoch=False, interval=3),
        log_config=dict(interval=1, hooks=[dict(type='TextLoggerHook', by_epoch=False)]),
        dist_params=dict(backend='gloo'),
        log_level='INFO',
        load_from=None,
        resume_from=None,
        workflow=[('train', 1)],
    )


class Project:
    def __init__(self, root):
        self.root = root
        self.environment = {}
        self._start = run_script
        self.config = _config_1x() if MAJOR else _config_0x()
        self.config.update(
            work_dir='work', custom_imports=dict(imports=['mmseg_guard']), custom_hooks=[dict(type='SegGuardHook')]
        )
        self.classes(NAMES)
        self.images()
        self.masks(lambda index: stripes(3, index))

    def _files(self, kind, make, suffix, splits, options):
        for split in splits:
            folder = self.root / 'data' / kind / split
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for index in range(FILES[split]):
                self.save(f'{kind}/{split}/{index}{suffix}', make(index), **options)

    def save(self, name, picture, **options):
        image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
        image.save(self.root / 'data' / name, **options)

    def images(self, suffix='.jpg', shape=(SIDE, SIDE), **options):
        noise = np.random.RandomState(0)
        self._files('img', lambda _: noise.randint(0, 255, (*shape, 3), np.uint8), suffix, FILES, options)

    def masks(self, make, suffix='.png', splits=tuple(FILES), **options):
        self._files('ann', make, suffix, splits, options)

    def get(self, key):
        value = self.config
        for name in key.split('.'):
            value = value[int(name)] if isinstance(value, list) else value[name]
        return value

    def set(self, key, value):
        *parents, last = key.split('.')
        holder = self.config
        for name in parents:
            holder = holder[int(name)] if isinstance(holder, list) else holder.setdefault(name, {})
        holder[int(last) if isinstance(holder, list) else last] = copy.deepcopy(value)

    def datasets(self, **arguments):
        for key in (TRAIN, VAL, TEST):
            self.get(key).update(copy.deepcopy(arguments))

    def heads(self, **arguments):
        for name in ('decode_head', 'auxiliary_head'):
            self.config['model'][name].update(copy.deepcopy(arguments))

    def class_list(self, names, palette=None):
        listed = dict(classes=names, palette=palette or [[0, 200 - index, index] for index in range(len(names))])
        self.datasets(**(dict(metainfo=listed) if MAJOR else listed))

    def classes(self, names, palette=None):
        """A number stands for that many names."""
        names = tuple(f'class{index}' for index in range(names)) if isinstance(names, int) else names
        self.class_list(names, palette)
        self.heads(num_classes=len(names))

    def binary(self):
        self.classes(('background', 'crack'))

    def step(self, name, key=TRAIN):
        return next(step for step in self.get(f'{key}.pipeline') if step['type'] == name)

    def add_step(self, step, after='LoadAnnotations', keys=(TRAIN, VAL, TEST)):
        """To each of these pipelines that has the step ``after``."""
        for key in keys:
            pipeline = self.get(f'{key}.pipeline')
            names = [entry['type'] for entry in pipeline]
            if after in names:
                pipeline.insert(names.index(after) + 1, copy.deepcopy(_steps(step)[0]))

    def pad_value(self, value):
        (self.get('model.data_preprocessor') if MAJOR else self.step('Pad'))['seg_pad_val'] = value

    def pad_to(self, side):
        (self.get('model.data_preprocessor') if MAJOR else self.step('Pad'))['size'] = (side, side)

    def ignore_everywhere(self, value):
        self.heads(ignore_index=value)
        self.pad_value(value)
        for key in ('val_evaluator', 'test_evaluator') if MAJOR else (VAL, TEST):
            self.get(key)['ignore_index'] = value

    def reduce_zero(self):
        self.datasets(reduce_zero_label=True)
        if not MAJOR:
            self.step('LoadAnnotations')['reduce_zero_label'] = True

    def workers(self, number):
        self.set('train_dataloader.num_workers' if MAJOR else 'data.workers_per_gpu', number)

    def iterations(self, number):
        self.set('train_cfg.max_iters' if MAJOR else 'runner.max_iters', number)

    def hook(self, **arguments):
        self.config['custom_hooks'][0].update(arguments)

    def evaluate_at(self, size):
        """For images of this size. The config of 1.x does not resize them."""
        for key in () if MAJOR else (VAL, TEST):
            self.get(f'{key}.pipeline')[1]['img_scale'] = size

    def unguarded(self):
        del self.config['custom_hooks'], self.config['custom_imports']

    def plugin(self, source):
        """A user's module. Its classes replace any that an earlier test registered under the same names."""
        name = f'plugin_{uuid.uuid4().hex}'
        prelude = f'import numpy as np\n{REGISTER}LABELS = {LABELS!r}\n'
        (self.root / f'{name}.py').write_text(
            prelude + source.replace('.register_module()', '.register_module(force=True)')
        )
        self.config.setdefault('custom_imports', dict(imports=[]))['imports'].append(name)

    def dataset_class(self, names):
        """Use a dataset class that lists these names itself, so that the config's list is a subset."""
        base = 'BaseSegDataset' if MAJOR else 'CustomDataset'
        body = (
            f'METAINFO = dict(classes={names})' if MAJOR else f'CLASSES, PALETTE = {names}, {[[0, 0, 0]] * len(names)}'
        )
        self.plugin(f'from mmseg.datasets import {base}\n@DATASETS.register_module()\nclass Own({base}):\n    {body}\n')
        self.datasets(type='Own')

    def transform(self, name, body, after='LoadAnnotations', keys=(TRAIN, VAL, TEST)):
        """A user's transform, whose ``body`` edits ``results``."""
        lines = ''.join(f'        {line}\n' for line in [*body.split('\n'), 'return results'])
        self.plugin(f'@TRANSFORMS.register_module()\nclass {name}:\n    def __call__(self, results):\n{lines}')
        self.add_step(name, after, keys)

    def write(self, name='my_config.py'):
        (self.root / name).write_text(
            ''.join(f'{key} = {value!r}\n' for key, value in self.config.items()), encoding='utf-8'
        )
        return name

    def without_test_split(self):
        """The written config as a training run uses it."""
        from mmseg_guard.openmmlab.config import load_config

        config = load_config(self.write())
        (config if MAJOR else config['data'])['test_dataloader' if MAJOR else 'test'] = None
        return config

    def check(self, config=None, **options):
        from mmseg_guard import check_config

        return check_config(config or self.write(), **options)

    def simulate_gpu(self):
        """From now on, ``run``, ``train``, ``command`` and ``fix`` have the simulated GPU. ``check`` has none."""
        if IS_OLD:
            pytest.skip('the simulated GPU needs torch 1.13')
        self.environment.update(SIMULATED_GPU)

    def start_new_processes(self):
        """From now on no run is forked from a server, so each pays for the import of mmseg."""
        self._start = run_in_new_process

    def run(self, script, *arguments, **environment):
        """A script or a module, in its own process in the project's folder."""
        return self._start(script, *arguments, cwd=self.root, **{**self.environment, **environment})

    def train(self, *flags, config=None, **environment):
        """Through upstream's own script."""
        seed = () if MAJOR else ('--seed', 0)
        return self.run(TOOLS / 'train.py', config or self.write(), *seed, *flags, **environment)

    def command(self, *arguments, **environment):
        return self.run('mmseg_guard', *arguments, **environment)

    def fix(self, *flags):
        return self.command('fix', self.write(), '--out', 'fixed', *flags)

    def saved_report(self):
        return json.loads((self.root / self.config['work_dir'] / 'mmseg_guard' / 'report.json').read_text())

    def saved_skips(self, kind):
        return [skip['what'] for skip in self.saved_report()['skips'] if skip['kind'] == kind]

    def hashes(self):
        files = [*(self.root / 'data').rglob('*'), self.root / self.write()]
        return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file()}
