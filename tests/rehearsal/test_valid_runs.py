"""Unusual runs that stock mmseg finishes. Neither the rehearsal nor validating first may object."""

import pytest

from tests.harness.project import IS_OLD, MAJOR, TEST, TRAIN, VAL
from tests.rehearsal import parts

RUNS = []
BOTH = ['training', 'validation']


def valid(rehearsed=BOTH, when=True):
    def add(make):
        marks = [] if when is True else [pytest.mark.skipif(not when, reason='this mmseg has no such setting')]
        RUNS.append(pytest.param(make, rehearsed, id=make.__name__, marks=marks))
        return make

    return add


@valid()
def wrapped_datasets_and_sliding_windows(project):
    plain = project.get(TRAIN)
    repeated = dict(type='RepeatDataset', times=3, dataset=plain)
    project.set(TRAIN, dict(type='ConcatDataset', datasets=[repeated, plain]) if MAJOR else [repeated, plain])
    project.set('model.test_cfg', dict(mode='slide', crop_size=(16, 16), stride=(12, 12)))
    project.set('model.backbone.with_cp', True)
    parts.odd_validation_image(project)


@valid()
def a_dataset_that_needs_its_worker(project):
    project.workers(1)
    project.transform('Ask', "__import__('torch').utils.data.get_worker_info().id", keys=[TRAIN])


@valid()
def draws_of_every_form(project):
    project.transform(
        'Draw',
        'import random\n'
        'assert np.random.choice(np.int64(5)) < 5 and len(np.random.choice(9, 2)) == 2\n'
        'assert np.random.choice([7, 8, 9], p=[0, 1, 0]) == 8 and np.random.rand(2).shape == (2,)\n'
        'first = second = random.randint(0, 3)\n'
        'while first == second: second = random.randint(0, 3)',
        keys=[TRAIN],
    )


@valid(['training'])
def no_validation(project):
    if MAJOR:
        for name in ('dataloader', 'evaluator', 'cfg'):
            project.config.update({f'val_{name}': None, f'test_{name}': None})
    else:
        project.set('evaluation.interval', 100)
        project.hook(ignore='schedule-mismatch')
        del project.config['data']['test']


@valid(when=MAJOR == 1)
def schedules_and_accumulated_gradients(project):
    project.get('optim_wrapper').update(accumulative_counts=2, clip_grad=dict(max_norm=1))
    project.config.update(
        train_cfg=dict(type='EpochBasedTrainLoop', max_epochs=2, val_interval=5, dynamic_intervals=[(2, 1)]),
        param_scheduler=[
            dict(type='OneCycleLR', eta_max=0.01, total_steps=6, by_epoch=False),
            dict(type='ReduceOnPlateauLR', monitor='mIoU', rule='greater'),
        ],
        auto_scale_lr=dict(enable=True, base_batch_size=4),
        randomness=dict(seed=0, deterministic=True, diff_rank_seed=True),
    )
    project.set('train_dataloader.sampler.type', 'DefaultSampler')
    project.set('default_hooks.checkpoint', dict(type='CheckpointHook', save_best=['mIoU', 'aAcc'], rule='greater'))
    project.set('default_hooks.visualization', dict(type='SegVisualizationHook', draw=True, interval=1))
    project.config['visualizer'] = dict(type='SegLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')])
    project.config['custom_hooks'] += [dict(type='EmptyCacheHook'), dict(type='SyncBuffersHook')]


@valid(when=MAJOR == 1)
def a_metric_that_needs_the_whole_split(project):
    project.plugin(
        'from mmseg.evaluation import IoUMetric\nfrom mmseg.registry import METRICS\n'
        '@METRICS.register_module()\nclass Whole(IoUMetric):\n'
        '    def compute_metrics(self, results):\n'
        '        assert len(results) == 2\n'
        '        return super().compute_metrics(results)\n'
    )
    project.set('val_evaluator', [dict(type='Whole'), dict(type='IoUMetric', prefix='other')])


@valid(when=MAJOR == 1)
def a_subset_that_leaves_out_the_odd_image(project):
    parts.odd_validation_image(project)
    for key in (VAL, TEST):
        project.get(key)['indices'] = [0, 1]
    project.get('val_dataloader').update(batch_size=2, num_workers=1, persistent_workers=True, pin_memory=True)
    project.workers(1)
    project.get('train_dataloader').update(prefetch_factor=3, timeout=60)


@valid(when=MAJOR == 0 and not IS_OLD)
def accumulated_gradients_and_a_concatenated_validation_set(project):
    project.config.update(
        optimizer_config=dict(type='GradientCumulativeOptimizerHook', cumulative_iters=2),
        lr_config=dict(policy='poly', warmup='linear', warmup_iters=2, by_epoch=False),
    )
    project.set('model.pretrained', None)
    project.get(VAL).update(img_dir=['img/val'] * 2, ann_dir=['ann/val'] * 2, separate_eval=False)
    project.get('evaluation').update(pre_eval=True, metric=['mIoU', 'mDice'])


@valid()
def a_lazy_layer(project):
    parts.own_head(project, 'scores = self.last(scores)', init='self.last = torch.nn.LazyConv2d(3, 1)')
    project.plugin(
        'from mmseg.models import EncoderDecoder\n'
        '@MODELS.register_module()\nclass NoInit(EncoderDecoder):\n    def init_weights(self): pass\n'
    )
    project.set('model.type', 'NoInit')


@pytest.mark.parametrize('make, rehearsed', RUNS)
def test_a_valid_run_is_rehearsed_and_trains(project, make, rehearsed):
    make(project)
    outcome = parts.no_error(project)
    assert (outcome.findings, outcome.passed[:2]) == ([], rehearsed), str(outcome)
    finished = project.train()
    assert finished.status == 0, finished.output
    assert (project.saved_report()['findings'], project.saved_skips('crashed')) == ([], [])
