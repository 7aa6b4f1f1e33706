"""`check` rehearses: it finds the hard cases, blames no valid run, and leaves no trace."""

import os

import numpy as np
import pytest

from mmseg_guard.check import diagnose_config
from mmseg_guard.checks.options import Options
from mmseg_guard.rehearsal.budget import Budget
from tests.harness.plans import load_from, trained_weights
from tests.harness.project import IS_ONEDL, MAJOR, TEST, TRAIN, skip_if_old, stripes
from tests.harness.runs import TOOLS
from tests.harness.support import codes
from tests.rehearsal import parts
from tests.rehearsal.parts import Outcome, failure, no_error, passed


@pytest.mark.every_stack
def test_a_valid_run_is_rehearsed_whole_and_nothing_is_written(project):
    if MAJOR:
        project.get('default_hooks.checkpoint').update(interval=1, save_best='mIoU', max_keep_ckpts=1, out_dir='out')
        project.config['visualizer'] = dict(type='SegLocalVisualizer', vis_backends=[dict(type='WandbVisBackend')])
        project.config['custom_hooks'] += [dict(type='EMAHook'), dict(type='EarlyStoppingHook', monitor='mIoU')]
        project.set('test_evaluator.output_dir', 'predictions')
    else:
        project.get('evaluation').update(save_best='mIoU', pre_eval=True)
        project.get('log_config.hooks').append(dict(type='WandbLoggerHook'))
        project.config['custom_hooks'].append(dict(type='EMAHook'))
        project.set('data.test_dataloader', dict(workers_per_gpu=2))
    load_from(project, trained_weights(project))
    project.set('model.backbone.init_cfg', dict(type='Pretrained', checkpoint='weights.pth'))
    project.write()
    before = set(project.root.rglob('*'))
    outcome = no_error(project)
    assert (outcome.passed, outcome.findings) == (['training', 'validation', 'testing'], [])
    assert outcome.skipped == '\n'.join(project.check().skipped)
    assert set(project.root.rglob('*')) == before


def test_it_is_off_by_default_in_python_and_can_be_turned_off_in_the_command(project):
    parts.odd_validation_image(project)
    assert (passed(project.check()), project.check().errors) == ([], [])
    assert codes(project.check(rehearse=True), 'error') == ['size-not-divisible']
    finished = project.command('check', project.write(), '--no-rehearse')
    assert finished.status == 0
    assert 'the rehearsal: it was turned off' in finished.output
    assert project.command('check', project.write(), '--ignore', 'size-not-divisible').status == 0


@pytest.mark.every_stack
def test_the_one_odd_validation_image_is_found(project):
    parts.odd_validation_image(project)
    assert failure(project, 'size-not-divisible')['files'] == ['data/img/val/7.jpg']


def test_sizes_past_the_limit_are_listed_as_not_checked(project):
    parts.validate_at_stored_size(project)
    for index in range(2, 30):
        parts.add_pair(project, f'val/{index}', (32 + 2 * index, 32))
    assert 'validation on 5 more image sizes: only the 24 hardest batches are tried' in no_error(project).skipped


def test_the_test_split_is_rehearsed(project):
    project.transform('Broken', 'results["no such key"]', after='LoadImageFromFile', keys=[TEST])
    assert failure(project)['message'].startswith('testing failed with KeyError')


@pytest.mark.skipif(MAJOR == 0, reason='0.x has no metric in its config')
def test_a_test_split_without_labels_is_only_predicted(project):
    project.get(f'{TEST}.pipeline').remove(project.step('LoadAnnotations', TEST))
    assert 'testing' in no_error(project).passed


@pytest.mark.parametrize(
    'condition',
    [
        'np.random.rand() < 0.002',
        'np.random.uniform(0.5, 2) > 1.99',
        'np.random.randint(1000) == 0',
        "__import__('random').choice(range(1000)) == 999",
    ],
)
def test_a_rare_random_step_is_forced(project, condition):
    project.transform('Rare', f'assert not ({condition})', keys=[TRAIN])
    finding = failure(project)
    assert finding['config_keys'] == [f'{TRAIN}.pipeline.2']
    assert 'random steps on' in finding['place']


@pytest.mark.parametrize('side', [20, 90])
def test_the_smallest_and_the_largest_training_image_are_tried(project, side):
    for index in range(6, 30):
        parts.add_pair(project, f'train/{index}', (side, side) if index == 17 else (30 + index, 32))
    project.transform('Picky', f"assert len(results['img']) != {side}", keys=[TRAIN])
    assert failure(project)['files'] == ['data/img/train/17.jpg']


@skip_if_old('it always drops the last batch')
def test_the_last_batch_of_an_epoch_is_tried(project):
    parts.last_batch_of_one(project)
    failure(project, 'batch-of-one')
    project.set('train_dataloader.drop_last' if MAJOR else 'data.train_dataloader.drop_last', True)
    no_error(project)


def test_a_batch_of_one_with_sync_batch_norm_may_be_meant_for_several_gpus(project):
    parts.pooling_head(project, 'SyncBN')
    parts.batch_size(project, 1)
    outcome = no_error(project)
    assert [finding['code'] for finding in outcome.findings] == ['batch-of-one']
    assert outcome.passed == ['training', 'validation']


def test_a_wholly_ignored_crop_is_found(project):
    parts.batch_size(project, 1)
    mask = stripes(3, shape=(96, 96))
    mask[48:, :48] = 255
    parts.add_pair(project, 'train/3', (96, 96), mask)
    project.plugin(
        'import torch\n@MODELS.register_module()\nclass Needy(torch.nn.Module):\n'
        "    loss_name = 'loss_needy'\n"
        '    def forward(self, scores, labels, **_): return scores.mean() / (1 / int((labels != 255).sum()))\n'
    )
    project.set('model.decode_head.loss_decode', dict(type='Needy'))
    assert 'a crop whose pixels are all ignored' in failure(project)['place']


@pytest.mark.skipif(MAJOR == 0, reason='0.x always shuffles')
def test_sizes_that_the_sampler_keeps_apart_are_not_put_in_one_batch(project):
    project.get(f'{TRAIN}.pipeline').remove(project.step('RandomCrop'))
    for index in (4, 5):
        parts.add_pair(project, f'train/{index}', (48, 48))
    assert Outcome(project).status == 1
    project.set('train_dataloader.sampler.shuffle', False)
    no_error(project)
    assert project.train().status == 0


@pytest.mark.parametrize(
    'code, reason',
    [
        ('torch.cuda.get_device_name()', 'it needs a GPU'),
        ('assert scores.is_cuda', 'it needs a GPU'),
        ('torch.distributed.all_reduce(scores)', 'it needs several processes'),
        ('scores = scores if scores.is_cuda else scores[99]', 'code that is for the CPU only'),
        ("open('notes.txt', 'w')", 'it writes to notes.txt'),
        ("torch.save(scores, 'scores.pt')", 'it writes to scores.pt'),
        ("try: open('cache', 'w')\nexcept OSError: pass\nopen('cache')", 'it writes to cache'),
        ("raise ValueError('the scores hold NaN')", 'it may need the weights'),
        ('torch.ones(10**10)', 'it did not fit in the memory allowed'),
        ("__import__('os').abort()", 'the process that ran it died'),
    ],
)
def test_what_only_the_rehearsal_cannot_do_is_not_checked(project, code, reason):
    parts.own_head(project, code)
    outcome = no_error(project)
    assert (outcome.findings, outcome.passed) == ([], [])
    assert reason in outcome.skipped
    assert not {'notes.txt', 'scores.pt', 'cache'} & {path.name for path in project.root.iterdir()}


@pytest.mark.every_stack
def test_sync_batch_norm_mixed_precision_and_focal_loss_are_no_errors(project):
    project.heads(norm_cfg=dict(type='SyncBN'))
    if MAJOR:
        project.get('optim_wrapper').update(type='AmpOptimWrapper', loss_scale='dynamic')
    else:
        project.config['optimizer_config'] = dict(type='Fp16OptimizerHook', loss_scale=512.0)
    outcome = no_error(project)
    assert outcome.passed == ['training', 'validation']
    assert 'mixed precision: it needs a GPU' in outcome.skipped
    if MAJOR:
        project.binary()
        project.masks(lambda index: stripes(2, index))
        project.get('model.decode_head').update(out_channels=1, threshold=0.5, loss_decode=dict(type='FocalLoss'))
        project.hook(ignore=['binary-head-misconfigured'])
        assert IS_ONEDL or 'a GPU runs other code' in no_error(project).skipped


def test_what_takes_too_long_is_not_checked_and_validation_still_is(project):
    parts.own_head(project, 'while self.training: pass')
    report = diagnose_config(project.write(), Options(), rehearsal=Budget(seconds=4))
    assert (report.findings, passed(report)) == ([], ['validation'])
    assert 'training: it did not fit in the time allowed; see --rehearse-seconds' in report.skipped


def test_the_users_hooks_run_and_a_failure_without_one_is_only_a_warning(project):
    parts.own_head(project, 'scores = scores * self.scale')
    failure(project)
    parts.own_hook(project, 'before_run', 'model.decode_head.scale = 2')
    assert no_error(project).findings == []
    project.config['custom_hooks'].pop()
    parts.own_hook(
        project, 'before_run', "model.decode_head.scale = __import__('torch').cuda.get_device_capability()[0]"
    )
    outcome = no_error(project)
    assert [finding['code'] for finding in outcome.findings] == ['run-fails']
    assert 'the hook OwnHook: it needs a GPU' in outcome.skipped


def test_a_backbone_that_only_the_train_script_imports_is_no_error(project):
    project.plugin('from mmseg.models import UNet\n@MODELS.register_module()\nclass OwnNet(UNet): pass\n')
    module = project.config['custom_imports']['imports'].pop()
    project.set('model.backbone.type', 'OwnNet')
    assert f'add --import {module}' in no_error(project).skipped


def test_errors_of_the_rules_come_first(project):
    project.save('ann/train/1.png', np.full((32, 32), 7, np.uint8))
    report = project.check(rehearse=True)
    assert codes(report) == ['label-out-of-range']
    assert 'the rehearsal: the errors must be fixed first' in report.skipped


@pytest.mark.slow
def test_a_new_python_does_the_work_where_a_fork_cannot(project, monkeypatch):
    parts.own_head(project, 'assert self.training')
    monkeypatch.setattr('mmseg_guard.rehearsal.sandbox.CAN_FORK', False)
    report = project.check(rehearse=True)
    assert (codes(report), passed(report)) == (['run-fails'], ['training']), report.skipped


@pytest.mark.slow
@pytest.mark.skipif(MAJOR == 0, reason='0.x has no configs in pure Python')
def test_where_a_fork_cannot_train_a_new_python_takes_a_config_in_pure_python(project, monkeypatch):
    parts.odd_validation_image(project)
    path = project.root / project.write()
    path.write_text('from mmseg.models import UNet\n' + path.read_text().replace("'UNet'", 'UNet'))
    monkeypatch.setattr('mmseg_guard.rehearsal.run._backward_pass', os.abort)
    report = project.check(path, rehearse=True)
    assert (codes(report), passed(report)) == (['size-not-divisible'], ['training']), report.skipped


def _large_model(project):
    """Upstream's PSPNet-R50."""
    from mmseg_guard.openmmlab.config import load_config

    name = 'pspnet_r50-d8_4xb2-40k_cityscapes-512x1024.py' if MAJOR else 'pspnet_r50-d8_512x1024_40k_cityscapes.py'
    shipped = load_config(str(TOOLS.parent / 'configs/pspnet' / name)).model.to_dict()
    project.get('model').update({part: shipped[part] for part in ('backbone', 'decode_head', 'auxiliary_head')})
    project.heads(num_classes=3)
    project.images(shape=(256, 256))
    project.evaluate_at((256, 256))
    project.masks(lambda index: stripes(3, index, (256, 256)))
    project.step('RandomCrop')['crop_size'] = (256, 256)
    (project.get('model.data_preprocessor') if MAJOR else project.step('Pad'))['size'] = (256, 256)


@pytest.mark.each_version
def test_a_large_model_is_rehearsed_by_shape_and_its_faults_still_show(project):
    _large_model(project)
    assert [line for line in no_error(project).checked if line.startswith('training') and 'by shape only' in line]
    project.set('model.auxiliary_head.in_channels', 512)
    assert failure(project, 'head-input-mismatch')['config_keys'][0].startswith('model.auxiliary_head')


@pytest.mark.slow
def test_made_up_numbers_prove_nothing(project):
    _large_model(project)
    head = project.get('model.auxiliary_head')
    project.set('model.decode_head', head)
    ones = 'layer = torch.nn.functional.conv2d(torch.ones(1, 64, 128, 128), torch.ones(64, 64, 1, 1))\n'
    parts.own_head(project, f'{ones}assert (layer == 64).all()')
    assert no_error(project).findings == []
