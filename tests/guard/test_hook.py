"""The hook in real runners: batches, origins, valid runs, and its own faults."""

import re
import sys

import numpy as np
import pytest
import torch

from mmseg_guard.core.report import Report
from mmseg_guard.openmmlab.read.run import read_built
from tests.harness.guarded import halted, weights
from tests.harness.pictures import COLORS, looked_up
from tests.harness.project import IS_OLD, IS_ONEDL, MAJOR, SIDE, TRAIN, disc, skip_if_old, stripes, with_stray
from tests.harness.runs import TOOLS, run_script
from tests.harness.support import run

CHECKPOINT = 'work/iter_3.pth'


def break_loss(project, body):
    """The decode head's loss runs ``body`` at each call."""
    project.plugin(
        'import torch\n@MODELS.register_module()\nclass Odd(torch.nn.Module):\n'
        "    loss_name, calls = 'loss_odd', 0\n"
        '    def forward(self, scores, labels, **_):\n'
        f'        self.calls += 1\n        loss = scores.mean() * 0\n        {body}\n        return loss\n'
    )
    project.set('model.decode_head.loss_decode', dict(type='Odd'))


@pytest.mark.halting
@pytest.mark.each_version
def test_one_bad_file_halts_at_its_batch_with_workers_on(project):
    project.hook(scan=None)
    project.workers(2)
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    finding = halted(project, 'label-out-of-range')
    assert finding['files'] == ['data/ann/train/4.png']
    assert finding['found'] == '7 (4 pixels)'
    assert finding['place'] == '4.png: 4 pixels in rows 10..11, columns 20..21'
    assert finding['origin'] == 'the stored file'
    assert 'data:image' in (project.root / 'work/mmseg_guard/report.html').read_text(encoding='utf-8')


@pytest.mark.halting
@pytest.mark.parametrize('chance', [1, 0.2])
def test_own_transform_is_named_as_the_origin(project, chance):
    project.hook(scan=None)
    project.workers(1)
    project.iterations(60)
    project.transform('Innocent', 'pass', keys=[TRAIN])
    project.transform(
        'Scribble', f'if np.random.rand() < {chance}: results[LABELS][3, 4:6] = 42', 'RandomCrop', [TRAIN]
    )
    finding = halted(project, 'label-out-of-range')
    assert finding['origin'].startswith(f'Scribble ({TRAIN}.pipeline.4)')
    assert finding['found'] == '42 (2 pixels)'
    assert re.fullmatch(r'data/ann/train/\d\.png', finding['files'][0])


def test_own_transform_that_always_corrupts_is_named_at_the_first_batch(project):
    project.transform('Scribble', 'results[LABELS][3, 4] = 42', keys=[TRAIN])
    assert 'Scribble' in halted(project, 'label-out-of-range')['origin']


def test_harmless_own_transform_does_not_hide_a_stray(project):
    project.transform('Innocent', 'pass')
    project.save('ann/train/3.png', with_stray(stripes(3), 7))
    (finding,) = project.check().findings
    assert (finding.files, finding.origin) == (('data/ann/train/3.png',), 'the stored file')


@pytest.mark.halting
def test_a_batch_names_the_root_cause(project):
    project.hook(scan=None)
    project.binary()
    project.masks(lambda index: disc(index) * 255, format='JPEG')
    assert len(halted(project, 'lossy-mask')['files']) == 1


def test_colour_masks_halt_at_the_batch(project):
    project.hook(scan=None)
    project.masks(looked_up(COLORS))
    assert '(255, 0, 0)' in halted(project, 'color-mask')['found']


@pytest.mark.halting
@pytest.mark.each_version
def test_validation_batches_are_checked(project):
    project.hook(scan=None)
    project.save('ann/val/1.png', with_stray(stripes(3), 7))
    assert halted(project, 'label-out-of-range')['files'] == ['data/ann/val/1.png']


@pytest.mark.skipif(MAJOR == 1, reason='only 0.x evaluation bypasses the pipeline')
def test_a_clean_validation_file_that_loads_badly_points_at_the_dataset(project):
    project.hook(scan=None)
    project.plugin(
        "loader = TRANSFORMS.get('LoadAnnotations')\noriginal = loader.__call__\n"
        'def edited(self, results):\n'
        '    original(self, results)\n'
        "    results[LABELS][0, 0] = 9 * results['seg_prefix'].endswith('val')\n"
        '    return results\n'
        'loader.__call__ = edited\n'
    )
    assert halted(project, 'label-out-of-range')['origin'] == 'the stored file, as the dataset loads it'


def test_a_limited_scan_says_what_it_left_out(project):
    project.hook(scan=2)
    assert project.train().status == 0
    assert f'4 masks of {TRAIN}: the scan was limited to 2 files' in project.saved_report()['skipped']


@pytest.mark.halting
def test_label_check_in_a_worker_gives_the_whole_diagnosis(project):
    project.hook(scan=None)
    project.workers(1)
    project.add_step(dict(type='LabelCheck', num_classes=3), after='RandomFlip')
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    finding = halted(project, 'label-out-of-range')
    assert (finding['files'], finding['origin']) == (['data/ann/train/4.png'], 'the stored file')
    assert 'data:image' in (project.root / 'work/mmseg_guard/report.html').read_text(encoding='utf-8')
    project.workers(0)
    if not MAJOR:
        project.set('data.persistent_workers', False)
    assert IS_OLD or halted(project, 'label-out-of-range') == finding


def test_label_check_alone_names_the_step(project):
    del project.config['custom_hooks']
    project.transform('Scribble', 'results[LABELS][3, 4] = 42', keys=[TRAIN])
    project.add_step(dict(type='LabelCheck', num_classes=3), after='RandomFlip')
    finished = project.train()
    assert finished.status == 1
    assert 'origin:   Scribble (pipeline.2)' in finished.output


def test_binarize_refuses_reduce_zero_label_without_the_hook(project):
    del project.config['custom_hooks']
    project.reduce_zero()
    project.add_step('BinarizeMask')
    assert 'error[reduce-zero-label-mismatch]' in project.train().output


@pytest.mark.skipif(MAJOR == 1, reason="only mmcv 1.x's collate pads with 0")
def test_batches_of_unequal_size_are_caught(project):
    project.get(f'{TRAIN}.pipeline').remove(project.step('Pad'))
    project.save('img/train/2.jpg', np.zeros((24, 24, 3), np.uint8))
    project.save('ann/train/2.png', stripes(3, shape=(24, 24)))
    assert halted(project, 'pad-value-mismatch')['files'] == ['data/ann/train/2.png']
    project.add_step(dict(type='SafePad', size=(SIDE, SIDE)), after='Normalize')
    assert project.train().status == 0


@pytest.mark.skipif(MAJOR == 0, reason='the weighted loss of 0.x copes')
def test_padding_for_a_fragile_loss_is_caught_at_the_batch(project):
    project.hook(scan=None)
    project.get('model.decode_head.loss_decode').update(class_weight=[0.5, 1.0, 2.0], avg_non_ignore=IS_ONEDL)
    project.set('model.data_preprocessor.size', (48, 48))
    assert halted(project, 'class-weight-with-ignore')['severity'] == 'error'


@pytest.mark.halting
@pytest.mark.each_version
def test_a_valid_run_is_bit_identical_and_its_checkpoint_needs_no_guard(project):
    # Random steps of the user's own make the guard sample the pipeline at start-up.
    noise = 'import random, torch\nself.calls = getattr(self, "calls", 0) + 1\n'
    noise += 'shift = random.randrange(9) + np.random.randint(9) + int(torch.randint(9, ())) + self.calls\n'
    noise += "results['img'] = results['img'] // 2 + shift"
    project.transform('Noise', noise, keys=[TRAIN])
    project.workers(1 - MAJOR)
    plugin = project.config['custom_imports']['imports'][1:]
    project.add_step(dict(type='LabelCheck', num_classes=3), keys=[TRAIN])
    assert project.train().status == 0
    guarded = weights(CHECKPOINT)
    load = 'import sys, torch; sys.modules["mmseg_guard"] = None; torch.load(sys.argv[1]%s)' % (
        ', weights_only=False' * IS_ONEDL
    )
    loaded = run(sys.executable, '-c', load, CHECKPOINT, PYTHONPATH='')
    assert loaded.returncode == 0, loaded.stderr
    project.get(f'{TRAIN}.pipeline').remove(project.step('LabelCheck'))
    project.config.update(custom_hooks=[], custom_imports=dict(imports=plugin), work_dir='plain')
    assert project.train().status == 0
    plain = weights('plain/iter_3.pth')
    assert not (project.root / 'plain/mmseg_guard').exists()
    assert list(plain) == list(guarded)
    assert all(torch.equal(plain[name], guarded[name]) for name in plain)


@pytest.mark.skipif(MAJOR == 0, reason='depth heads came with 1.x')
def test_a_built_depth_model_is_left_alone():
    from mmseg.models.decode_heads import VPDDepthHead

    model, report = torch.nn.Module(), Report()
    model.decode_head = VPDDepthHead(in_channels=[16] * 4, embed_dim=4, feature_dim=16, num_deconv_filters=(4, 4, 4))
    assert read_built({}, model, [], [], report).heads == ()
    assert report.skipped == ['labels, datasets and losses: the model has no head that takes a class map']


def test_a_mask_past_pillows_own_limit_is_a_warning(project, monkeypatch):
    monkeypatch.setattr('PIL.Image.MAX_IMAGE_PIXELS', SIDE * SIDE // 2)
    assert project.check().findings == []
    monkeypatch.setattr('PIL.Image.MAX_IMAGE_PIXELS', SIDE * SIDE // 2 - 1)
    assert [(item.code, item.severity) for item in project.check().findings] == [('unreadable-file', 'warning')]


@pytest.mark.skipif(MAJOR == 0, reason='only 1.x has a preprocessor')
def test_padding_by_a_custom_preprocessor_is_not_called_checked(project):
    project.plugin(
        'from mmseg.models import SegDataPreProcessor\n@MODELS.register_module()\nclass Own(SegDataPreProcessor):\n'
        '    def forward(self, *arguments): return super().forward(*arguments)\n'
    )
    project.set('model.data_preprocessor.type', 'Own')
    assert any('Own pads in its own way' in line for line in project.check().skipped)


def test_warn_lets_the_run_go_on(project):
    project.hook(on_error='warn')
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    finished = project.train()
    assert finished.status == 0
    assert finished.output.count('error[binary-mask-255]') == 1


def test_a_silenced_code_does_not_halt_and_is_listed_as_not_checked(project):
    project.hook(ignore=['binary-mask-255'])
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    assert project.train().status == 0
    assert 'binary-mask-255: silenced on request' in project.saved_report()['skipped']
    assert not project.check().errors


@pytest.mark.parametrize(
    'arguments, message',
    [
        (dict(on_error='explode'), "on_error must be one of 'raise', 'warn'"),
        (dict(scan='all'), "scan must be 'full'"),
        (dict(scan=-1), 'scan must be an integer of at least 0'),
        (dict(ignore=['lossy-masks']), "did you mean 'lossy-mask'"),
    ],
)
def test_a_wrong_argument_is_a_clear_error(arguments, message):
    from mmseg_guard import SegGuardHook

    with pytest.raises(ValueError, match=message):
        SegGuardHook(**arguments)


def test_a_bug_in_a_check_is_reported_as_skipped(project):
    project.plugin(
        'from mmseg_guard.rules.data import binary_mask_255\nfrom mmseg_guard.guard import batches\n'
        'binary_mask_255.holders = batches.labels_pass = None\n'
    )
    project.binary()
    project.masks(disc)
    finished = project.train()
    assert finished.status == 0, finished.output
    report = project.saved_report()
    assert project.saved_skips('crashed') == ['foreground stored as 255', 'the labels of each batch']
    assert not {'foreground stored as 255', 'the labels of each batch'} & set(report['checked'])
    assert finished.output.count('WARNING - mmseg_guard: not checked') == 2
    assert 'no error found' not in finished.output


def test_an_unwritable_report_folder_hides_nothing(project):
    (project.root / 'work').mkdir()
    (project.root / 'work/mmseg_guard').write_text('in the way')
    assert project.train(MMSEG_GUARD_CACHE='work/mmseg_guard/cache').status == 0
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    finished = project.train()
    assert finished.status == 1
    assert 'could not write' in finished.output
    assert 'data/ann/train/4.png' in finished.output.rpartition('GuardError')[2]


@pytest.mark.halting
@pytest.mark.each_version
def test_a_cuda_error_in_a_step_is_explained_and_raised_again(project):
    message = 'CUDA error: an illegal memory access was encountered'
    break_loss(project, f'if self.calls == 2: raise RuntimeError({message!r})')
    finished = project.train()
    assert finished.status == 1
    assert finished.output.rstrip().endswith(f'RuntimeError: {message}')
    assert finished.output.index('error[cuda-error]') < finished.output.rindex('Traceback')
    finding = project.saved_report()['findings'][0]
    assert finding['code'] == 'cuda-error'
    assert 'iteration 2' in str(finding)
    assert len(finding['files']) == 4
    assert all(path.startswith('data/ann/train/') for path in finding['files'])


def test_any_other_crash_is_left_alone(project):
    break_loss(project, "raise RuntimeError('CUDA out of memory')")
    finished = project.train()
    assert finished.status == 1
    assert 'cuda-error' not in finished.output


def test_epoch_based_training_and_resuming(project):
    if MAJOR:
        project.config['train_cfg'] = dict(type='EpochBasedTrainLoop', max_epochs=1)
        project.set('train_dataloader.sampler.type', 'DefaultSampler')
        project.set('default_hooks.checkpoint', dict(type='CheckpointHook'))
    else:
        project.config.update(runner=dict(type='EpochBasedRunner', max_epochs=1), checkpoint_config={}, evaluation={})
        project.config['workflow'] = [('train', 1), ('val', 1)]
    project.hook(scan=None)
    first = project.train()
    assert first.status == 0, first.output
    resume = ['--resume'] if MAJOR else ['--resume-from', 'work/epoch_1.pth']
    project.set('train_cfg.max_epochs' if MAJOR else 'runner.max_epochs', 2)
    second = project.train(*resume, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1')
    assert second.status == 0, second.output
    project.set('train_cfg.max_epochs' if MAJOR else 'runner.max_epochs', 3)
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    assert halted(project, 'label-out-of-range', *resume, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1')['files'] == [
        'data/ann/train/4.png'
    ]


@pytest.mark.skipif(MAJOR == 0, reason='0.x runs no hook outside training')
@pytest.mark.parametrize('mode', ['val', 'test'])
@pytest.mark.parametrize('scan', ['full', None])
def test_validation_only_and_test_only_runs(project, mode, scan):
    script = project.root / 'evaluate.py'
    imports = 'from mmengine import Config\nfrom mmengine.runner import Runner\n'
    script.write_text(f"{imports}Runner.from_cfg(Config.fromfile('my_config.py')).{mode}()")
    project.hook(scan=scan)
    project.write()
    project.save('ann/train/0.png', with_stray(stripes(3), 7))
    clean = run_script(script, cwd=project.root)
    assert clean.status == 0, clean.output
    project.save('ann/val/1.png', with_stray(stripes(3), 7))
    assert run_script(script, cwd=project.root).status == 1
    assert project.saved_report()['findings'][0]['files'] == ['data/ann/val/1.png']


@pytest.mark.halting
@pytest.mark.skipif(MAJOR == 1, reason='only mmcv 1.x has log_config')
def test_the_hook_works_from_log_config(project):
    project.get('log_config.hooks').append(dict(project.config.pop('custom_hooks')[0], scan=None))
    assert project.train().status == 0
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    assert halted(project, 'label-out-of-range')['files'] == ['data/ann/train/4.png']


@pytest.mark.skipif(MAJOR == 1, reason='mmengine always reads custom_hooks')
def test_the_two_lines_work_where_the_script_ignores_custom_hooks(project):
    """As mmseg 0.18 and earlier do."""
    project.plugin(
        'import inspect, mmseg.apis.train as module\n'
        "source = inspect.getsource(module.train_segmentor).replace(\"cfg.get('custom_hooks', None)\", 'False')\n"
        'exec(source, vars(module))\n'
        "vars(__import__('sys').modules['__main__'])['train_segmentor'] = module.train_segmentor\n"
    )
    project.config['custom_hooks'].append(dict(type='NoSuchHook'))
    project.hook(ignore=['class-never-seen'])
    project.save('ann/train/4.png', with_stray(stripes(3), 7))
    halted(project, 'label-out-of-range')
    assert 'class-never-seen: silenced on request' in project.saved_report()['skipped']


def test_following_a_halts_advice_silences_it(project):
    project.binary()
    project.masks(lambda index: disc(index) * 255)
    hook = re.search(r'silence it: (dict.*)', project.train().output).group(1)
    project.config['custom_hooks'] = [eval(hook)]
    assert project.train().status == 0


@skip_if_old('old tools/test.py needs a GPU')
@pytest.mark.parametrize('reduces', [False, True])
def test_corrections_reach_the_scores_of_upstreams_test_script(project, reduces):
    """The same weights must score the same on right labels, and on wrong ones that a step corrects."""

    def scores():
        flags = [] if MAJOR else ['--eval', 'mIoU']
        finished = run_script(
            TOOLS / 'test.py',
            project.write(),
            CHECKPOINT,
            *flags,
            cwd=project.root,
            TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD='1',
        )
        assert finished.status == 0, finished.output
        return re.findall(r'\| +(?:background|road|tree|crack) +\|.*', finished.output)

    if reduces:
        project.reduce_zero()
        project.masks(lambda index: stripes(4, index))
    else:
        project.binary()
        project.masks(disc)
    assert project.train().status == 0
    right = scores()
    project.masks(looked_up([0, 11, 21, 31], 4) if reduces else lambda index: disc(index) * 255)
    project.add_step(dict(type='RemapLabels', mapping={10: 0, 20: 1, 30: 2}) if reduces else 'BinarizeMask')
    assert right
    assert scores() == right
