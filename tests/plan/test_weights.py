"""Which parts really get their files, in training and in testing, against mmseg's own loading."""

import json
import pickle
import shlex
import subprocess
import sys

import pytest
import torch

from mmseg_guard.render.text import render_finding
from tests.harness.advice import follow
from tests.harness.plans import (
    checked,
    hook_report,
    load_from,
    loaded_parts,
    named_by_both,
    pairs,
    pretrain,
    quiet_in_both,
    renamed,
    trained_weights,
    use_resnet,
)
from tests.harness.project import IS_ONEDL, MAJOR, TEST, VAL, stripes
from tests.harness.support import assert_snapshot

SCORED = () if MAJOR else ('--eval', 'mIoU', '--work-dir', 'work')


def apply_the_fix(project, finding):
    for edit in finding.fix.edits:
        project.set(edit.key, edit.value)


def whole_model_as_init_cfg(project):
    pretrain(project, {'state_dict': trained_weights(project)})


def backbone_as_load_from(project):
    load_from(project, renamed(trained_weights(project), 'backbone.'))


def prefix_of_another_project(project):
    torch.save(renamed(trained_weights(project), 'backbone.', 'module.encoder.'), 'weights.pth')
    project.set('model.pretrained', 'weights.pth')


@pytest.mark.each_version
@pytest.mark.parametrize('make', [whole_model_as_init_cfg, backbone_as_load_from, prefix_of_another_project])
def test_a_file_that_reaches_nothing_halts_and_its_fix_loads_it(project, make):
    use_resnet(project)
    make(project)
    apply_the_fix(project, named_by_both(project, 'error', 'weights-not-loaded', make.__name__))
    assert loaded_parts(quiet_in_both(project)) == ['backbone']


def test_fix_writes_a_config_that_loads_the_file(project):
    whole_model_as_init_cfg(project)
    assert project.fix().status == 0
    assert loaded_parts(hook_report(project, project.train(config='fixed/config.py'))['plan']) == ['backbone']


def test_weights_under_another_key_get_a_command(project):
    pretrain(project, {'model': renamed(trained_weights(project), 'backbone.'), 'epoch': 3})
    finding = named_by_both(project, 'error', 'weights-not-loaded')
    assert "under the key 'model'" in finding.origin
    subprocess.run([sys.executable, *shlex.split(finding.help.split('\n')[1])[1:]], check=True)
    follow(project, finding.help)
    assert loaded_parts(quiet_in_both(project)) == ['backbone']


@pytest.mark.parametrize(('theirs', 'severity'), [(dict(width=8), 'error'), (dict(depth=18), 'warning')])
def test_another_architecture(project, theirs, severity):
    use_resnet(project, depth=34)
    pretrain(project, renamed(trained_weights(project, lambda other: use_resnet(other, **theirs)), 'backbone.'))
    assert 'another architecture' in named_by_both(project, severity, 'weights-not-loaded').origin


@pytest.mark.each_version
def test_plain_resnet_weights_under_a_frozen_deep_stem(project):
    use_resnet(project, 'ResNetV1c')
    pretrain(project, renamed(trained_weights(project, use_resnet), 'backbone.'))
    project.set('model.backbone.frozen_stages', 1)
    follow(project, named_by_both(project, 'warning', 'frozen-random-layers', 'frozen_deep_stem').help)
    assert loaded_parts(quiet_in_both(project)) == ['backbone']


def test_frozen_stages_with_no_weights(project):
    use_resnet(project)
    project.set('model.backbone.frozen_stages', 1)
    follow(project, named_by_both(project, 'warning', 'frozen-random-layers').help)
    assert loaded_parts(quiet_in_both(project)) == []


@pytest.mark.each_version
def test_a_leftover_classifier_and_a_model_of_other_classes_are_normal(project):
    use_resnet(project)
    pretrain(project, {**renamed(trained_weights(project), 'backbone.'), 'fc.weight': torch.randn(1000, 32)})
    project.set('model.backbone.frozen_stages', 1)
    assert loaded_parts(quiet_in_both(project)) == ['backbone']
    load_from(project, {'state_dict': trained_weights(project, lambda other: other.classes(19))}, 'cities.pth')
    backbone, head, _ = quiet_in_both(project)['weights']
    assert (backbone['file'], head['tensors'] - head['loaded']) == ('cities.pth', 2)


def test_a_teacher_that_takes_no_gradient_is_not_frozen_by_mistake(project):
    project.plugin(
        'import copy\nfrom mmseg.models.segmentors import EncoderDecoder\n@MODELS.register_module()\n'
        'class Taught(EncoderDecoder):\n    def __init__(self, **parts):\n        super().__init__(**parts)\n'
        '        self.teacher = copy.deepcopy(self.backbone).requires_grad_(False)\n'
    )
    project.set('model.type', 'Taught')
    assert hook_report(project, project.train())['findings'] == []


OWN_LOADING = {
    'renames': 'self.load_state_dict({k[4:]: v for k, v in torch.load(self.file).items()})',
    'copies': "[w.data.copy_(torch.load(self.file)['net.' + k]) for k, w in self.named_parameters()]",
    'keeps what fits': (
        'own = self.state_dict(); own.update({k: v for k, v in torch.load(self.file).items() if k in own}); '
        'self.load_state_dict(own)'
    ),
    'forgets': 'pass',
}


@pytest.mark.parametrize('how', OWN_LOADING)
def test_a_backbone_that_loads_in_its_own_way(project, how):
    torch.save(renamed(trained_weights(project), 'backbone.', 'net.'), 'weights.pth')
    project.plugin(
        'import torch\nfrom mmseg.models.backbones import UNet\n@MODELS.register_module()\nclass Own(UNet):\n'
        '    def __init__(self, pretrained, **rest):\n'
        '        super().__init__(**rest)\n        self.file = pretrained\n'
        f'    def init_weights(self):\n        {OWN_LOADING[how]}\n'
    )
    project.set('model.backbone.type', 'Own')
    project.set('model.pretrained', 'weights.pth')
    if how in ('renames', 'copies'):
        assert loaded_parts(quiet_in_both(project)) == ['backbone']
    else:
        named_by_both(project, 'error', 'weights-not-loaded')


def test_a_backbone_that_takes_no_prefix_gets_the_file_as_pretrained(project):
    project.config['model'].update(auxiliary_head=None)
    project.config['model']['backbone'] = dict(
        type='VisionTransformer', img_size=32, patch_size=8, embed_dims=4, num_layers=1, num_heads=1
    )
    project.set('model.decode_head.in_index', 0)
    backbone_as_load_from(project)
    apply_the_fix(project, named_by_both(project, 'error', 'weights-not-loaded'))
    assert loaded_parts(quiet_in_both(project)) == ['backbone']


@pytest.mark.each_version
def test_a_mistyped_file(project):
    project.config['load_from'] = 'wieghts.pth'
    assert pairs(checked(project, rehearse=True).to_dict()['findings']) == [('error', 'unreadable-checkpoint')]
    assert 'error[unreadable-checkpoint]' in project.command('train', project.write()).output


@pytest.mark.stacks('onedl')
@pytest.mark.skipif(not IS_ONEDL, reason='torch refuses it from 2.6 on')
def test_a_checkpoint_that_torch_refuses(project):
    load_from(project, {'state_dict': trained_weights(project), 'message_hub': shlex.shlex})
    # mmengine's own releases leave the choice to torch. This fork makes it for them.
    project.plugin(
        'import torch, mmengine.runner.checkpoint as old\nold._safe_torch_load = lambda file, **_: torch.load(file)'
    )
    findings = checked(project, rehearse=True).to_dict()['findings']
    assert pairs(findings) == [('error', 'unreadable-checkpoint')]
    assert project.train(TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1').status == 0


@pytest.mark.every_stack
def test_check_loads_a_download_that_it_has_and_makes_none(project, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(project.root / 'torch'))
    whole_model_as_init_cfg(project)
    project.set('model.backbone.init_cfg.checkpoint', 'https://example.invalid/weights.pth')
    report = checked(project, rehearse=True)
    assert report.findings == [] and any('is not downloaded yet' in line for line in report.skipped)
    assert not (project.root / 'torch').exists()
    (project.root / 'torch/hub/checkpoints').mkdir(parents=True)
    (project.root / 'weights.pth').rename('torch/hub/checkpoints/weights.pth')
    assert pairs(checked(project, rehearse=True).to_dict()['findings']) == [('error', 'weights-not-loaded')]


@pytest.mark.skipif(MAJOR == 0, reason='0.x tests with no runner')
def test_a_test_after_training_in_one_process_is_not_judged_by_the_old_file(project):
    load_from(project, {'state_dict': trained_weights(project, lambda other: other.classes(19))})
    (project.root / 'both.py').write_text(
        'from mmengine import Config\nfrom mmengine.runner import Runner\n'
        f'runner = Runner.from_cfg(Config.fromfile({project.write()!r}))\nrunner.train()\nrunner.test()\n'
    )
    finished = project.run('both.py')
    assert (finished.status, project.saved_report()['findings']) == (0, []), finished.output


def test_the_watched_loader_can_still_be_sent_to_a_worker(project):
    checked(project, data=False)
    assert torch.load is not torch.serialization.load
    for load in (torch.load, torch.serialization.load):
        assert pickle.loads(pickle.dumps(load)) is load


def tested(project, checkpoint='weights.pth'):
    """What `check --checkpoint` finds, which is what the real test finds."""
    check = project.command('check', project.write(), '--checkpoint', checkpoint, '--format', 'json')
    findings = json.loads(check.output[check.output.index('{\n') : check.output.rindex('\n}') + 2])['findings']
    # These weights have learnt nothing.
    project.hook(ignore=['not-learning', 'class-never-predicted'])
    finished = project.command('test', project.write(), checkpoint, *SCORED)
    assert pairs(hook_report(project, finished)['findings']) == pairs(findings)
    return findings


tested.__test__ = False


@pytest.mark.each_version
def test_testing_needs_each_weight_that_predicts(project):
    torch.save({'state_dict': trained_weights(project, lambda other: other.classes(2))}, 'weights.pth')
    (finding,) = tested(project)
    assert (finding['severity'], finding['code']) == ('error', 'weights-not-loaded')
    assert 'the checkpoint has 2 classes, and the config has 3' in finding['origin']
    torch.save(renamed(trained_weights(project), 'backbone.'), 'weights.pth')
    (finding,) = tested(project)
    assert finding['severity'] == 'error' and 'a backbone alone' in finding['origin']
    state = {name: value for name, value in trained_weights(project).items() if 'auxiliary' not in name}
    torch.save({'state_dict': state}, 'weights.pth')
    assert tested(project) == []


@pytest.mark.each_version
def test_testing_with_other_values_than_the_checkpoint_has(project):
    key = 'model.data_preprocessor' if MAJOR else f'{TEST}.pipeline.1.transforms.2'
    swap = 'bgr_to_rgb' if MAJOR else 'to_rgb'
    project.get(key).update({'mean': [128] * 3, 'std': [64] * 3, swap: True})
    assert project.train().status == 0
    project.get(key).update({'mean': [0] * 3, swap: False})
    if not MAJOR:
        # So that only the checkpoint speaks against it.
        for step in (project.get(f'{VAL}.pipeline.1.transforms.2'), project.step('Normalize')):
            step.update(project.get(key))
    (finding,) = tested(project, 'work/iter_3.pth')
    assert finding['code'] == 'preprocessing-mismatch' and 'as in the checkpoint' in finding['expected']
    follow(project, finding['help'])
    finished = project.command('test', project.write(), 'work/iter_3.pth', *SCORED)
    assert hook_report(project, finished)['findings'] == []


@pytest.mark.each_version
def test_a_test_split_with_only_ignored_labels(project):
    torch.save({'state_dict': trained_weights(project)}, 'weights.pth')
    (project.root / 'data/ann/blank').mkdir()
    for index in range(2):
        project.save(f'ann/blank/{index}.png', stripes(3) * 0 + 255)
    project.set(f'{TEST}.data_prefix.seg_map_path' if MAJOR else f'{TEST}.ann_dir', 'ann/blank')
    (finding,) = checked(project).findings
    assert (finding.code, finding.severity) == ('nothing-to-score', 'error' if MAJOR else 'warning')
    assert_snapshot(f'mmseg{MAJOR}/blank_test_split', render_finding(finding))
    finished = project.command('test', project.write(), 'weights.pth', *SCORED)
    assert pairs(hook_report(project, finished)['findings']) == [('error', 'nothing-to-score')]
    if MAJOR:
        project.get('test_evaluator').update(format_only=True, output_dir='predictions')
        assert checked(project).findings == []
    flags = () if MAJOR else ('--show-dir', 'predictions', '--work-dir', 'work')
    finished = project.command('test', project.write(), 'weights.pth', *flags)
    assert hook_report(project, finished)['findings'] == []
    assert len(list((project.root / 'predictions').iterdir())) == 2
