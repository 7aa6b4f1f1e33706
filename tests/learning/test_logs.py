"""`doctor` on the logs of real runs that did not crash, and whose weights or schedule were wrong."""

import pytest
import torch

from tests.harness.learning import RATE, codes, doctors_report, run_for
from tests.harness.plans import load_from, pretrain, renamed, trained_weights, use_resnet
from tests.harness.project import MAJOR, SIDE
from tests.harness.runs import TOOLS

pytestmark = pytest.mark.each_version


def a_whole_model_in_the_backbone(project):
    pretrain(project, trained_weights(project))


def a_backbone_as_load_from(project):
    load_from(project, renamed(trained_weights(project), 'backbone.'))


def a_prefix(project):
    pretrain(project, renamed(trained_weights(project), 'backbone.', 'module.encoder.'))


def a_frozen_deep_stem(project):
    pretrain(project, renamed(trained_weights(project), 'backbone.'))
    project.get('model.backbone').update(type='ResNetV1c', frozen_stages=1)


def frozen_with_no_weights(project):
    project.set('model.backbone.frozen_stages', 1)


def a_leftover_classifier(project):
    pretrain(project, {**renamed(trained_weights(project), 'backbone.'), 'fc.weight': torch.ones(2, 2)})


def more_classes_in_the_file(project):
    load_from(project, trained_weights(project, lambda other: other.classes(19)))


def a_warm_up_and_a_decay(project):
    run_for(project, 12)
    if MAJOR:
        project.config['param_scheduler'] = [
            dict(type='LinearLR', start_factor=1e-6, by_epoch=False, end=2),
            dict(type='PolyLR', by_epoch=False, begin=2, end=12),
        ]
    else:
        project.config['lr_config'] = dict(policy='poly', warmup='linear', warmup_iters=2, warmup_ratio=1e-6)


def a_rate_that_ends_early(project):
    run_for(project, 12)
    if MAJOR:
        project.config['param_scheduler'] = [dict(type='PolyLR', by_epoch=False, end=4)]
    else:
        project.config['lr_config'] = dict(policy='step', step=[4], gamma=1e-6)


def blank_validation_masks(project):
    project.masks(lambda index: torch.full((SIDE, SIDE), 255, dtype=torch.uint8).numpy(), splits=['val'])


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ('change', 'expected'),
    [
        slow(a_whole_model_in_the_backbone, ['weights-not-loaded']),
        (a_backbone_as_load_from, ['weights-not-loaded']),
        (a_prefix, ['weights-not-loaded']),
        (a_frozen_deep_stem, ['frozen-random-layers']),
        slow(frozen_with_no_weights, ['frozen-random-layers']),
        (a_rate_that_ends_early, ['schedule-mismatch']),
        slow(blank_validation_masks, ['nothing-to-score']),
        slow(a_leftover_classifier, []),
        (more_classes_in_the_file, []),
        slow(a_warm_up_and_a_decay, []),
    ],
)
def test_a_training_log(project, change, expected):
    use_resnet(project)
    project.set(RATE, 0.01)
    change(project)
    project.unguarded()
    finished = project.train()
    assert finished.status == 0, finished.output
    assert codes(doctors_report(project, finished.output)) == expected


@pytest.mark.skipif(MAJOR == 0, reason='this setting is of 1.x')
def test_resume_from_does_nothing(project):
    project.config['resume_from'] = 'old.pth'
    project.unguarded()
    assert codes(doctors_report(project, project.train().output)) == ['resume-ignored']


def test_a_test_of_a_checkpoint_with_other_classes(project):
    torch.save({'state_dict': trained_weights(project, lambda other: other.binary()), 'meta': {}}, 'two.pth')
    project.unguarded()
    scoring = () if MAJOR else ('--eval', 'mIoU')
    finished = project.run(TOOLS / 'test.py', project.write(), 'two.pth', *scoring)
    (finding,) = doctors_report(project, finished.output)['findings']
    assert (finding['severity'], finding['origin']) == ('error', 'the checkpoint has 2 classes, and the config has 3')
