"""The hook explains the exception that ends a run, once, and raises it again."""

import sys

import pytest

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.errors import CannotRun
from mmseg_guard.system.log import parse_log
from tests.harness.crashes import at_start, in_training
from tests.harness.project import MAJOR, TRAIN, stripes, with_stray
from tests.harness.runs import Finished, run_script
from tests.harness.support import codes
from tests.harness.support import run as run_command

only_0x = pytest.mark.skipif(MAJOR == 1, reason='a script for mmseg 0.x')
LATE_HEAD = """
from mmseg.models.decode_heads import FCNHead
@MODELS.register_module()
class Moody(FCNHead):
    steps = 0
    def forward(self, inputs):
        self.steps += self.training
        if self.steps == 3:
            raise LookupError('no such mood')
        return super().forward(inputs)
"""


def saved_codes(project):
    return [finding['code'] for finding in project.saved_report()['findings']]


def test_an_unknown_error_gets_its_stage_files_sizes_and_key(project):
    project.plugin(LATE_HEAD)
    project.set('model.auxiliary_head.type', 'Moody')
    run = project.train()
    (finding,) = project.saved_report()['findings']
    assert (finding['code'], finding['found']) == ('run-fails', 'LookupError: no such mood')
    assert finding['config_keys'] == ['model.auxiliary_head']
    assert finding['place'].startswith('training; images of 32x32, labels of 32x32')
    assert [name.startswith('data/img/train/') for name in finding['files']] == [True, True]
    assert "raise LookupError('no such mood')" in finding['origin']
    assert run.status == 1
    assert '\nLookupError: no such mood\n' in run.output.partition('error[run-fails]')[2]


def test_an_error_in_a_worker_is_explained(project):
    project.workers(1)
    in_training.mosaic_on_a_plain_dataset(project)
    assert project.train().status == 1
    assert saved_codes(project) == ['mosaic-without-wrapper']


def test_a_missing_checkpoint_is_explained(project):
    """mmseg 0.x loads it before any hook runs, so there only our own command can."""
    at_start.checkpoint_is_missing(project)
    run = project.train() if MAJOR else project.command('train', project.write())
    assert run.status == 1
    assert 'error[unreadable-checkpoint]' in run.output, run.output


@pytest.mark.parametrize('code', ['label-out-of-range', 'missing-mask'])
def test_a_cause_that_was_only_warned_of_is_not_told_again(project, code):
    project.hook(on_error='warn')
    if code == 'missing-mask':
        (project.root / 'data/ann/train/2.png').unlink()
    else:
        project.save('ann/train/2.png', with_stray(stripes(3), 7))
    run = project.train()
    assert run.status == 1
    saved = project.saved_report()['findings']
    assert {finding['code'] for finding in saved} == {code}
    assert not [finding for finding in saved if 'Error: ' in finding.get('found', '')]


def test_a_dataset_that_fails_to_build_for_no_known_cause_leaves_no_verdict(project):
    project.transform('Picky', 'pass', keys=[TRAIN])
    project.plugin(
        '@TRANSFORMS.register_module()\nclass Picky:\n    def __init__(self):\n        raise OSError("no server")\n'
    )
    with pytest.raises(CannotRun, match=f'no server.*\n  raised by {TRAIN}.pipeline.2\n'):
        project.check()


def test_keys_that_a_real_base_config_leaves_behind(project):
    dataset = project.get(TRAIN)
    project.set(TRAIN, dict(type='RepeatDataset', times=4, dataset=dataset))
    outer, inner = TRAIN.split('.')

    def write_child(**extra):
        text = f'_base_ = [{project.write()!r}]\n{outer} = dict({inner}={dict(dataset, **extra)!r})\n'
        (project.root / 'child.py').write_text(text)
        return 'child.py'

    (finding,) = project.check(write_child()).findings
    assert f'add _delete_=True to {TRAIN}' in finding.help
    fixed = project.command('fix', 'child.py', '--out', 'fixed')
    assert fixed.status == 0, fixed.output
    assert codes(project.check('fixed/config.py')) == []
    assert project.train(config=write_child(_delete_=True)).status == 0


def run_own(project, source):
    (project.root / 'own.py').write_text(source)
    project.write()
    return run_script('own.py', cwd=project.root)


def diagnosed(run):
    assert run.status == 1, run.output
    findings = rank_causes(parse_log(run.output)).findings
    assert len(findings) == 1, run.output
    return findings[0]


@only_0x
def test_sync_bn_in_a_notebook(project):
    script = (
        'import mmcv, torch\nfrom mmseg.models import build_segmentor\n'
        "build_segmentor(mmcv.Config.fromfile('my_config.py').model).extract_feat(torch.ones(2, 3, 8, 8))\n"
    )
    project.set('model.backbone.norm_cfg', dict(type='SyncBN'))
    finding = diagnosed(run_own(project, script))
    assert (finding.code, "type='BN'" in finding.help) == ('syncbn-not-distributed', True)
    project.set('model.backbone.norm_cfg', dict(type='BN'))
    assert run_own(project, script).status == 0


@only_0x
def test_a_checkpoint_without_a_palette(project):
    start = (
        'import mmcv, torch\nfrom mmseg.apis import init_segmentor\n'
        "config, checkpoint, device, classes, palette = 'my_config.py', 'own.pth', 'cpu', ['a'], [[0, 0, 0]]\n"
        'torch.save(dict(state_dict={}, meta=dict(CLASSES=classes)), checkpoint)\n'
    )
    finding = diagnosed(run_own(project, start + 'init_segmentor(config, checkpoint, device)\n'))
    assert finding.code == 'unreadable-checkpoint'
    pasted = [line[2:] for line in finding.help.split('\n') if line.startswith('  ')]
    assert run_own(project, start + '\n'.join([*pasted, 'assert model.PALETTE'])).status == 0


@pytest.mark.slow
def test_a_script_that_starts_workers_at_its_top_level(project):
    load = "list(__import__('torch').utils.data.DataLoader([1], num_workers=1, multiprocessing_context='spawn'))\n"

    def start(source):
        # In a new Python, since the worker must import this very script.
        (project.root / 'own.py').write_text(source)
        done = run_command(sys.executable, 'own.py', cwd=project.root)
        return Finished(done.returncode, done.stderr)

    finding = diagnosed(start(load))
    assert finding.code == 'workers-misconfigured'
    assert start(finding.help.split('\n  ')[1] + f'\n    {load}').status == 0


@pytest.mark.slow
def test_doctor_reads_the_config_as_mmseg_really_prints_it(project):
    project.unguarded()
    in_training.head_for_another_backbone(project)
    finding = diagnosed(project.train(FORMAT_CONFIGS='1'))
    assert finding.help.startswith('set model.auxiliary_head.in_channels to 8')
