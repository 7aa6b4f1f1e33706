"""Running `init` as a user would, and comparing what mmseg then loads with the true pairs, labels and names."""

import os
import re
import shlex
from typing import NamedTuple

import numpy as np

from tests.harness.folders import command


class InitRun(NamedTuple):
    status: int
    text: str

    @property
    def offered(self):
        """The `init` commands that it printed."""
        return list(dict.fromkeys(re.findall(r'^ +(mmseg-guard init .*)', self.text, re.MULTILINE)))


def run_command(words):
    status, printed, errors = command(*words)
    assert 'may be a bug' not in errors, errors
    return InitRun(status, printed + errors)


def run_init(*flags, data='data'):
    """In the working folder, which gets run/config.py."""
    return run_command(['init', data, '--out', 'run', '--no-rehearse', *flags])


def paste(refusal, *having):
    """Runs the one offered command that holds all these texts."""
    assert refusal.status, f'init did not refuse:\n{refusal.text}'
    lines = [line for line in refusal.offered if all(text in line for text in having)]
    assert len(lines) == 1, f'{len(lines)} commands hold {having}:\n{refusal.text}'
    return run_command(shlex.split(lines[0])[1:])


class Loaded(NamedTuple):
    classes: tuple
    # By split, and by the image's absolute path. With no test split, 'test' repeats 'val'.
    labels: dict


def _until_augmented(dataset):
    return {**dataset, 'pipeline': [step for step in dataset.pipeline if re.match('Load|Remap|Binarize', step.type)]}


def _load_1x(path):
    from mmengine import Config, init_default_scope
    from mmseg.registry import DATASETS

    config, labels = Config.fromfile(path), {}
    init_default_scope('mmseg')
    for split in ('train', 'val', 'test'):
        dataset = DATASETS.build(_until_augmented(config[f'{split}_dataloader'].dataset))
        labels[split] = {os.path.abspath(item['img_path']): item['gt_seg_map'] for item in dataset}
    return Loaded(tuple(dataset.metainfo['classes']), labels)


def _load_0x(path):
    from mmcv import Config
    from mmseg.datasets import build_dataset

    from tests.harness.loaded import scored_labels_0x

    config = Config.fromfile(path)
    train = build_dataset(_until_augmented(config.data.train.dataset))
    labels = {'train': {os.path.abspath(item['filename']): item['gt_semantic_seg'] for item in train}}
    for split in ('val', 'test'):
        dataset = build_dataset(config.data[split], {'test_mode': True})
        images = [os.path.abspath(os.path.join(dataset.img_dir, info['filename'])) for info in dataset.img_infos]
        labels[split] = dict(zip(images, scored_labels_0x(dataset)))
    return Loaded(tuple(train.CLASSES), labels)


def load(config='run/config.py'):
    """Through mmseg's own datasets and loaders, before any crop."""
    import mmseg

    return _load_0x(config) if mmseg.__version__.startswith('0.') else _load_1x(config)


def assert_true(run, labels, classes=None, val=None, config='run/config.py'):
    """``labels`` holds the true labels by the image's path: all of these images must be loaded, and no other.

    ``classes`` are the true names, and ``val`` the images that the dataset has for validation. Gives what was loaded.
    """
    assert run is None or run.status == 0, run.text
    loaded = load(config)
    true = {os.path.abspath(image): pixels for image, pixels in labels.items()}
    assert {image for split in loaded.labels.values() for image in split} == set(true)
    assert not set(loaded.labels['train']) & {*loaded.labels['val'], *loaded.labels['test']}
    for split, by_image in loaded.labels.items():
        for image, pixels in by_image.items():
            assert np.array_equal(pixels, true[image]), f'wrong labels for {image} in {split}'
    assert classes is None or loaded.classes == tuple(classes)
    assert val is None or set(loaded.labels['val']) == set(map(os.path.abspath, val))
    return loaded
