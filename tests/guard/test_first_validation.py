"""The hook validates first: it halts before the first iteration, and a valid run stays bit-identical."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.harness.guarded import succeeded
from tests.harness.project import IS_ONEDL, MAJOR, TRAIN, skip_if_old
from tests.harness.runs import free_port
from tests.rehearsal import parts

TRAINED = re.compile(r'(Iter|Epoch)(\(train\))? +\[')


def halts_before_training(project, code):
    finished = project.train()
    assert finished.status == 1, finished.output
    assert f'error[{code}]' in finished.output.rpartition('GuardError')[2], finished.output
    assert not TRAINED.search(finished.output)
    return project.saved_report()['findings'][0]


def trains(project):
    finished = project.train()
    assert finished.status == 0, finished.output
    report = project.saved_report()
    assert not project.saved_skips('crashed'), report['skipped']
    return report


def validated_first(report):
    return any(line.startswith('validation before training') for line in report['checked'])


@pytest.mark.every_stack
def test_an_odd_validation_image_halts_before_the_first_iteration(project):
    parts.odd_validation_image(project)
    assert halts_before_training(project, 'size-not-divisible')['files'] == ['data/img/val/7.jpg']
    project.hook(validate_first=False)
    late = project.train()
    assert (late.status, bool(TRAINED.search(late.output))) == (1, True)


def test_an_unknown_failure_of_a_custom_model_is_a_warning(project):
    parts.own_head(project, 'if self.training: self.seen = True\nself.seen')
    (finding,) = trains(project)['findings']
    assert (finding['code'], finding['severity']) == ('run-fails', 'warning')
    assert finding['help'].endswith('\n  mmseg-guard check my_config.py')


def test_an_unknown_failure_of_built_in_code_halts(project):
    project.set('model.test_cfg', dict(mode='slide', crop_size='ab', stride=(8, 8)))
    halts_before_training(project, 'run-fails')


@pytest.mark.each_version
def test_a_prediction_that_mixes_devices_halts_before_training(project):
    project.simulate_gpu()
    parts.own_head(project, 'if not self.training: scores = scores + torch.ones(scores.shape)')
    assert 'same device' in halts_before_training(project, 'run-fails')['found']


@pytest.mark.each_version
def test_a_cuda_error_keeps_its_traceback_and_blames_no_mask(project):
    project.simulate_gpu()
    parts.own_head(project, 'self.training or simcuda.break_device()', prelude='import simcuda')
    finished = project.train()
    assert finished.output.rstrip().endswith('RuntimeError: CUDA error: an illegal memory access was encountered')
    assert 'self.training or simcuda.break_device()' in finished.output.rpartition('Traceback')[2]
    finding = project.saved_report()['findings'][0]
    assert (finding['code'], finding['files'], project.saved_skips('crashed')) == ('cuda-error', [], [])


def test_a_metric_that_cannot_score_halts(project):
    project.set('val_evaluator.iou_metrics' if MAJOR else 'evaluation.metric', ['mAP'])
    halts_before_training(project, 'unknown-metric')


@skip_if_old('it always drops the last batch')
def test_a_last_batch_of_one_halts_before_the_first_iteration(project):
    parts.last_batch_of_one(project)
    halts_before_training(project, 'batch-of-one')


def test_a_rare_batch_that_works_is_no_fault(project):
    parts.last_batch_of_one(project)
    project.set('model.decode_head.pool_scales', (2,))
    project.set('train_cfg.val_interval' if MAJOR else 'evaluation.interval', 1)
    assert trains(project)['findings'] == []


def test_a_run_that_never_validates_is_left_alone(project):
    parts.odd_validation_image(project)
    project.set('train_cfg.val_begin' if MAJOR else 'evaluation.interval', 100)
    project.hook(ignore='schedule-mismatch')
    assert not validated_first(trains(project))


@pytest.mark.each_version
def test_a_mosaic_on_a_plain_dataset_halts_before_the_first_iteration(project):
    project.add_step(dict(type='RandomMosaic', prob=0.001, img_scale=(16, 16)), keys=[TRAIN])
    halts_before_training(project, 'mosaic-without-wrapper')


def test_warn_lets_the_run_begin(project):
    parts.odd_validation_image(project)
    project.hook(on_error='warn')
    output = project.train().output
    assert output.index('error[size-not-divisible]') < TRAINED.search(output).start()


_DRAW = 'random.random() + np.random.rand() + float(torch.rand(()))'


def make_restless(project):
    """In validation too, the model draws and counts in every way that its modules can. It all reaches the weights."""
    parts.own_head(
        project,
        'self.calls += 1\nself.history.append(1)\nself.total += 1\n'
        'if not self.training: self.conv_seg.weight.data *= 0.99\n'
        f'noise = {_DRAW} + self.rng.random() + float(torch.rand((), device=scores.device))\n'
        'counts = self.calls + len(self.history) + float(self.total)\n'
        'scores = scores * (1 + noise / 10 + counts / 100)',
        init='self.calls, self.history, self.rng = 0, [], np.random.default_rng(2)\n'
        'self.register_buffer("total", torch.zeros(()))',
    )
    noise = f"import random, torch\nresults['img'] = results['img'] // 2 + int(20 * ({_DRAW}))"
    project.transform('Noise', noise, keys=[TRAIN])
    project.heads(norm_cfg=dict(type='BN'))
    project.set('model.backbone.norm_cfg', dict(type='BN'))
    project.config['custom_hooks'].append(dict(type='EMAHook', momentum=0.1))
    project.iterations(6)
    if MAJOR:
        project.set('train_cfg.val_interval', 2)
        project.get('default_hooks.checkpoint').update(interval=2, save_best='mIoU')
    else:
        project.get('evaluation').update(interval=2, save_best='mIoU')
        project.get('checkpoint_config')['interval'] = 2
        project.get('data').update(workers_per_gpu=0, persistent_workers=False)


def _tensors(value, key=''):
    if isinstance(value, torch.Tensor):
        return {key: value.numpy().tobytes()}
    parts_of = value.items() if isinstance(value, dict) else ()
    return {name: data for part, item in parts_of for name, data in _tensors(item, f'{key}.{part}').items()}


def traces(project, output):
    """The checkpoints' names, their weights, EMA and optimizer, and the log without its times."""
    paths = sorted((project.root / 'work').glob('*.pth'))
    saved = [torch.load(path, **({'weights_only': False} if IS_ONEDL else {})) for path in paths]
    lines = [line.partition(' - INFO - ')[2] or line for line in output.split('\n')]
    kept = [line for line in lines if re.search(r'^\| |Iter.*\[|best', line) and not re.search('=|mmseg_guard', line)]
    log = sorted(re.sub(r'(eta|\w*time): [\d:.]+', '', line) for line in kept)
    assert any('mIoU' in line for line in log) and any('loss' in line for line in log)
    assert any('best' in path.name for path in paths)
    assert any('ema' in name for name in _tensors(saved[-1]))
    return [path.name for path in paths], [_tensors(checkpoint) for checkpoint in saved], log


def assert_identical(project, train):
    """The guarded run, and one with no guard at all."""
    guarded = traces(project, train())
    assert validated_first(project.saved_report())
    shutil.rmtree(project.root / 'work')
    ours = project.config['custom_hooks'].pop(0)
    assert traces(project, train()) == guarded
    assert not (project.root / 'work/mmseg_guard').exists()
    project.config['custom_hooks'].insert(0, ours)


def resume_from_iteration_two(project):
    shutil.copy(project.root / 'work/iter_2.pth', project.root / 'start.pth')
    shutil.rmtree(project.root / 'work')
    if MAJOR:
        project.config.update(resume=True, load_from='start.pth')
    else:
        project.config['resume_from'] = 'start.pth'
        # mmcv 1.x resumes on a GPU only.
        project.plugin(
            'import functools\nfrom mmcv.runner import IterBasedRunner as Runner\n'
            "Runner.resume = functools.partialmethod(Runner.resume, map_location='cpu')\n"
        )


@pytest.mark.every_stack
def test_a_valid_run_and_its_resumption_are_bit_identical(project):
    make_restless(project)
    assert_identical(project, lambda: succeeded(project.train()))
    resume_from_iteration_two(project)
    assert_identical(project, lambda: succeeded(project.train()))


def use_two_ranks(project):
    project.config['custom_imports']['imports'].append('tests.harness.cpu_ranks')
    if MAJOR:
        project.config['model_wrapper_cfg'] = dict(type='MMDistributedDataParallel', device_ids=None)


def on_two_ranks(project):
    """Each rank is a fork of a process that has imported mmseg."""
    port = free_port()
    config = project.write()

    def rank(number):
        ranks = dict(
            RANK=str(number), LOCAL_RANK=str(number), WORLD_SIZE='2', MASTER_ADDR='127.0.0.1', MASTER_PORT=port
        )
        return project.train('--launcher', 'pytorch', config=config, **ranks)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(rank, (0, 1)))


def test_two_ranks_and_their_resumption_are_bit_identical(project):
    make_restless(project)
    use_two_ranks(project)

    def train():
        first, _ = map(succeeded, on_two_ranks(project))
        return first

    assert_identical(project, train)
    resume_from_iteration_two(project)
    assert_identical(project, train)


def test_a_fault_in_the_share_of_one_rank_halts_both(project):
    parts.odd_validation_image(project)
    use_two_ranks(project)
    for finished in on_two_ranks(project):
        assert finished.status == 1
        assert 'error[size-not-divisible]' in finished.output.rpartition('GuardError')[2], finished.output
        assert not TRAINED.search(finished.output)
