"""The rules for faults that never crash, against what the real pipelines and losses do."""

import copy

import numpy as np
import pytest

from mmseg_guard.core.dataset import Split
from mmseg_guard.openmmlab.config import load_config
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.label_maps import labels_in
from mmseg_guard.openmmlab.read.run import mmseg_scope
from mmseg_guard.openmmlab.registries import find_class
from tests.harness.crashes.following import follow
from tests.harness.mosaic import MOSAIC, mosaic
from tests.harness.project import MAJOR, SIDE, TEST, TRAIN, VAL, stripes, with_stray
from tests.harness.support import codes

LOAD, FLIP = 'LoadAnnotations', dict(type='RandomFlip', prob=1.0)
RESIZE = dict(type='Resize', keep_ratio=False, **{'scale' if MAJOR else 'img_scale': (48, 48)})
OUTER_STEPS = {
    'once': ([MOSAIC], False),
    'before_the_mosaic': ([LOAD, MOSAIC], True),
    'with_the_image': (['LoadImageFromFile', LOAD, MOSAIC], True),
    'after_the_mosaic': ([MOSAIC, LOAD], True),
    'before_a_flip': ([LOAD, FLIP], True),
    'after_a_flip': ([FLIP, LOAD], True),
    'before_a_crop': ([LOAD, dict(type='RandomCrop', crop_size=(20, 20))], True),
    'before_a_rotation': ([LOAD, dict(type='RandomRotate', prob=1, degree=(90, 90))], True),
    'before_a_resize': ([LOAD, RESIZE], False),
    'before_a_flip_that_is_off': ([LOAD, dict(FLIP, prob=0.0)], False),
    'with_the_image_after_a_flip': ([FLIP, 'LoadImageFromFile', LOAD], False),
}


def training_labels(project):
    config = load_config(project.write())
    with mmseg_scope(config):
        dataset = installed().build_dataset(installed().dataset_configs(config)[Split.TRAIN][1], Split.TRAIN)
        return [np.asarray(labels_in(dataset[index])) for index in range(3)]


@pytest.mark.parametrize('case', OUTER_STEPS)
def test_a_second_load_is_an_error_only_where_it_moves_the_real_labels(project, case):
    steps, harmful = OUTER_STEPS[case]
    del project.get(f'{TRAIN}.pipeline')[2:]
    mosaic(project, *steps)
    report, twice = project.check(), training_labels(project)
    assert codes(report, 'error') == ['mask-loaded-twice'] * harmful
    if harmful:
        follow(project, report.errors[0].help)
        # The training pipeline was cut short, before its Normalize.
        assert codes(project.check()) == ([] if MAJOR else ['preprocessing-mismatch'])
    else:
        # Loading the image again undoes what came before.
        last = max([index for index, step in enumerate(steps) if step == 'LoadImageFromFile'], default=0)
        project.set(f'{TRAIN}.pipeline', [step for step in steps[last:] if not isinstance(step, str)])
    assert all(map(np.array_equal, twice, training_labels(project))) != harmful


def test_a_second_load_beside_the_users_own_step_is_a_warning(project):
    project.add_step(LOAD, keys=[TRAIN])
    project.transform('Tidy', "results['seg_fields'] = []", keys=[TRAIN])
    assert codes(project.check(), 'warning') == ['mask-loaded-twice']


def own_loss(project, term):
    project.plugin(
        "import torch\n@MODELS.register_module()\nclass OwnLoss(torch.nn.Module):\n    loss_name = 'loss_own'\n"
        f'    def forward(self, pred, target, ignore_index=255, **kwargs):\n        return ({term}).mean()\n'
    )
    return dict(type='OwnLoss')


LOSSES = {
    'dice': (dict(type='DiceLoss'), True),
    'tversky': (dict(type='TverskyLoss'), False),
    'lovasz': (dict(type='LovaszLoss', reduction='none'), False),
    'cross_entropy': (dict(type='CrossEntropyLoss'), False),
    'sigmoid': (dict(type='CrossEntropyLoss', use_sigmoid=True), False),
    'own': ('(pred[:, 0] - target) ** 2', True),
    'own_masked': ('(pred[:, 0] - target) ** 2 * (target != ignore_index)', False),
    'own_masked_and_random': ('pred[:, 0] * torch.rand(1) * (target != ignore_index)', False),
    **({'hausdorff': (dict(type='HuasdorffDisstanceLoss'), True)} if MAJOR else {}),
}


def gradient_at_ignored_pixels(project):
    import torch

    config = load_config(project.write())
    arguments = dict(config.model.decode_head.loss_decode)
    with mmseg_scope(config):
        loss = find_class('MODELS', arguments.pop('type'))(**arguments)
        labels = torch.from_numpy(with_stray(stripes(3), 255)).long()[None]
        scores = torch.randn(1, 3, SIDE, SIDE, requires_grad=True)
        loss(scores, labels, ignore_index=255).sum().backward()
    return bool(scores.grad[:, :, 10:12, 20:22].any())


@pytest.mark.parametrize('case', LOSSES)
def test_a_loss_is_named_only_if_its_real_gradient_reaches_ignored_pixels(project, case):
    loss, leaks = LOSSES[case]
    project.set('model.decode_head.loss_decode', own_loss(project, loss) if isinstance(loss, str) else loss)
    assert codes(project.check()) == []
    project.masks(lambda index: with_stray(stripes(3, index), 255))
    report = project.check()
    assert codes(report) == ['loss-trains-on-ignored'] * leaks
    assert gradient_at_ignored_pixels(project) == leaks
    if leaks and case != 'own':
        follow(project, report.findings[0].help)
        assert codes(project.check()) == []
        assert not gradient_at_ignored_pixels(project)


def test_padding_counts_as_ignored_pixels(project):
    project.set('model.decode_head.loss_decode', dict(type='DiceLoss'))
    project.pad_to(48)
    (finding,) = project.check().findings
    assert (finding.code, 'pads a sample' in finding.found) == ('loss-trains-on-ignored', True)


VALIDATION_STEPS = {
    'crop': (dict(type='RandomCrop', crop_size=(16, 16)), True),
    'rotation': (dict(type='RandomRotate', prob=0.5, degree=30), True),
    'rotation_that_is_off': (dict(type='RandomRotate', prob=0, degree=30), False),
    'flip': (dict(FLIP, prob=0.5), bool(MAJOR)),
    'resize': (RESIZE if MAJOR else dict(type='Resize', keep_ratio=False), False),
}
if MAJOR:
    VALIDATION_STEPS.update(
        crop_of_the_whole_image=(dict(type='RandomCrop', crop_size=(SIDE, SIDE)), False),
        random_resize=(dict(type='RandomResize', scale=(SIDE, SIDE), ratio_range=(0.5, 2.0)), True),
        two_scales=(dict(type='RandomChoiceResize', scales=[(32, 32), (48, 48)]), True),
        one_scale=(dict(type='RandomChoiceResize', scales=[(32, 32)]), False),
    )


@pytest.mark.parametrize('case', VALIDATION_STEPS)
def test_a_validation_step_is_named_only_if_it_leaves_something_to_chance(project, case):
    step, is_random = VALIDATION_STEPS[case]
    before = copy.deepcopy(project.config)
    for key in (VAL, TEST):
        project.get(f'{key}.pipeline' + ('' if MAJOR else '.1.transforms')).insert(1, dict(step))
    report = project.check()
    assert codes(report) == ['random-validation'] * is_random
    if is_random:
        follow(project, report.findings[0].help)
        assert project.config == before
