"""mmseg 0.11 on mmcv 1.2.7, which the SegFormer fork is built on."""

import re

import pytest

from tests.harness.project import VERSION, disc, stripes, with_stray
from tests.harness.runs import run_script

pytestmark = [pytest.mark.halting, pytest.mark.skipif(VERSION != (0, 11), reason='this is for mmseg 0.11')]

# That release has no CPU training: its model must stay put, and mmcv's CPU scatter is broken.
TRAIN = """
import mmcv, torch
from mmcv.parallel import MMDataParallel, _functions
from mmseg.apis import set_random_seed, train_segmentor
from mmseg.datasets import build_dataset
from mmseg.models import build_segmentor
torch.nn.Module.cuda = lambda self, device=None: self
_functions.Scatter.forward = staticmethod(lambda devices, batch: tuple(batch) if isinstance(batch, list) else (batch,))
MMDataParallel.train_step = lambda self, *inputs: self.module.train_step(*self.scatter(inputs, {}, [-1])[0][0])
config = mmcv.Config.fromfile('my_config.py')
config.gpu_ids, config.seed = [0], 0
set_random_seed(0)
train_segmentor(build_segmentor(config.model), [build_dataset(config.data.train)], config, validate=True)
"""


def train(project, **hook):
    if hook:
        project.get('log_config.hooks')[1:] = [dict(type='SegGuardHook', **hook)]
    project.write()
    (project.root / 'train.py').write_text(TRAIN)
    return run_script(project.root / 'train.py', cwd=project.root)


def test_the_two_lines_are_enough_and_log_config_works_too(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    assert 'error[binary-mask-255]' in train(project).output
    del project.config['custom_hooks']
    assert 'error[binary-mask-255]' in train(project, scan='full').output


@pytest.mark.parametrize('name', ['train/4', 'val/1'])
def test_a_batch_halts_though_the_runner_shows_none(project, name):
    project.save(f'ann/{name}.png', with_stray(stripes(3), 7))
    finished = train(project, scan=None)
    assert finished.status == 1
    assert project.saved_report()['findings'][0]['files'] == [f'data/ann/{name}.png'], finished.output


def test_binarize_reaches_the_scores(project):
    project.binary()
    project.masks(disc)
    right = re.findall(r'\| (?:background|crack) .*', train(project, scan='full').output)
    project.masks(lambda index: disc(index) * 255)
    project.add_step('BinarizeMask')
    assert right
    assert re.findall(r'\| (?:background|crack) .*', train(project).output) == right
