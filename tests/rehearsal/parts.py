"""What is shared by the tests of the rehearsal and of validating first."""

import json

import numpy as np

from tests.harness.project import MAJOR, TEST, VAL, stripes

HOOKS = (
    'from mmengine.hooks import Hook\nfrom mmengine.registry import HOOKS\n'
    if MAJOR
    else 'from mmcv.runner import HOOKS, Hook\n'
)


def indented(body):
    return ''.join(f'        {line}\n' for line in body.split('\n'))


def own_head(project, forward, init='pass', prelude=''):
    """A decode head that runs ``forward`` with its ``scores`` before it returns them."""
    project.plugin(
        f'import random, torch\nfrom mmseg.models.decode_heads import FCNHead\n{prelude}\n'
        '@MODELS.register_module()\nclass OwnHead(FCNHead):\n'
        f'    def __init__(self, **arguments):\n        super().__init__(**arguments)\n{indented(init)}'
        f'    def forward(self, inputs):\n        scores = super().forward(inputs)\n{indented(forward)}'
        '        return scores\n'
    )
    project.set('model.decode_head.type', 'OwnHead')


def own_hook(project, stage, body):
    project.plugin(
        f'{HOOKS}@HOOKS.register_module()\nclass OwnHook(Hook):\n    def {stage}(self, runner, **_):\n'
        f"        model = getattr(runner.model, 'module', runner.model)\n{indented(body)}"
    )
    project.config['custom_hooks'].append(dict(type='OwnHook'))


def add_pair(project, name, shape, mask=None):
    project.save(f'img/{name}.jpg', np.full((*shape, 3), 99, np.uint8))
    project.save(f'ann/{name}.png', stripes(3, shape=shape) if mask is None else mask)


def validate_at_stored_size(project):
    for key in () if MAJOR else (VAL, TEST):
        project.step('MultiScaleFlipAug', key).update(img_scale=None, img_ratios=[1.0])


def odd_validation_image(project):
    """The project's UNet halves each side once. The odd image is not the first, the smallest or the largest."""
    validate_at_stored_size(project)
    for index in range(2, 12):
        add_pair(project, f'val/{index}', (24 + 2 * index, 31 if index == 7 else 32))


def batch_size(project, size):
    project.set('train_dataloader.batch_size' if MAJOR else 'data.samples_per_gpu', size)


def pooling_head(project, norm='BN'):
    head = project.get('model.decode_head')
    del head['num_convs']
    head.update(type='PSPHead', pool_scales=(1, 2), norm_cfg=dict(type=norm))


def last_batch_of_one(project):
    pooling_head(project)
    add_pair(project, 'train/6', (32, 32))
    if MAJOR:
        project.config['train_cfg'] = dict(type='EpochBasedTrainLoop', max_epochs=1)
        project.set('train_dataloader.sampler.type', 'DefaultSampler')
    else:
        project.config['runner'] = dict(type='EpochBasedRunner', max_epochs=1)
        project.set('data.train_dataloader', dict(drop_last=False))


def passed(report):
    return [line.split(' on ')[0] for line in report.checked if 'hard batch' in line]


class Outcome:
    """Of the command. The process of the tests may have run a backward pass, and its fork could not rehearse."""

    def __init__(self, project, *flags):
        finished = project.command('check', project.write(), '--format', 'json', *flags)
        assert '{\n' in finished.output, finished.output
        report, _ = json.JSONDecoder().raw_decode(finished.output[finished.output.index('{\n') :])
        self.status, self.checked, self.findings = finished.status, report['checked'], report['findings']
        self.output = finished.output
        self.skipped, self.passed = '\n'.join(report['skipped']), passed(self)
        self.errors = [finding for finding in self.findings if finding['severity'] == 'error']

    def __str__(self):
        return f'{self.findings}\n{self.skipped}'


def failure(project, code='run-fails'):
    """The rules alone see nothing, and the rehearsal does."""
    assert not project.check().errors
    outcome = Outcome(project)
    assert (outcome.status, [finding['code'] for finding in outcome.errors]) == (1, [code]), str(outcome)
    return outcome.errors[0]


def no_error(project):
    outcome = Outcome(project)
    assert (outcome.status, outcome.errors) == (0, []), str(outcome)
    return outcome
