"""Projects that stock mmseg dies of, through `doctor`, `check`, the hook, `fix` and their own help.

UPDATE_SNAPSHOTS=1 stores each log under tests/logs.
"""

import os
import re

import pytest

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.render.text import render_findings
from mmseg_guard.system.log import parse_log
from tests.harness import advice
from tests.harness.crashes import CRASHES
from tests.harness.crashes.following import follow
from tests.harness.project import IS_ONEDL, MAJOR
from tests.harness.runs import free_port
from tests.harness.stored_logs import store
from tests.harness.support import codes

ITERATION = re.compile(r'(Iter|Epoch)(\(train\))? +\[')


def cases(crashes):
    return pytest.mark.parametrize('crash', [pytest.param(item, id=item.name, marks=item.marks) for item in crashes])


def train(project):
    if not getattr(project, 'distributed', False):
        return project.train(*getattr(project, 'flags', ()))
    one_rank = dict(RANK='0', LOCAL_RANK='0', WORLD_SIZE='1', MASTER_ADDR='127.0.0.1', MASTER_PORT=free_port())
    return project.train('--launcher', 'pytorch', **one_rank)


def assert_finishes(run):
    assert run.status == 0, run.output
    assert 'aAcc' in run.output


@pytest.mark.slow
@cases(CRASHES)
def test_doctor_names_the_cause_and_its_help_finishes(project, crash):
    project.unguarded()
    mend = crash.make(project)
    first = train(project)
    assert first.status == 1, first.output
    if os.environ.get('UPDATE_SNAPSHOTS') and not IS_ONEDL:
        store(f'{crash.name}.mmseg{MAJOR}', crash.code, first.output)
    report = rank_causes(parse_log(first.output))
    assert (codes(report), report.crashed) == ([crash.code], []), first.output
    if mend:
        mend()
    else:
        follow(project, report.findings[0].help)
    assert_finishes(train(project))


@cases(crash for crash in CRASHES if crash.checked_as)
def test_check_names_the_cause_once_and_its_help_finishes(project, crash):
    mend = crash.make(project)
    report = project.check(rehearse=True)
    assert (codes(report), report.crashed) == ([crash.checked_as], []), render_findings(report.findings)
    assert report.errors
    if not crash.quick:
        # The test above has followed the same help.
        return
    if mend:
        mend()
    else:
        (follow if report.errors[0].place else advice.follow)(project, report.errors[0].help)
    assert_finishes(train(project))


@pytest.mark.each_version
@cases(crash for crash in CRASHES if crash.is_late and crash.quick)
def test_the_hook_halts_a_late_failure_before_the_first_iteration(project, crash):
    crash.make(project)
    run = train(project)
    assert run.status == 1
    assert f'error[{crash.checked_as}]' in run.output, run.output
    assert not ITERATION.search(run.output)


@pytest.mark.slow
@cases(crash for crash in CRASHES if crash.quick)
def test_fix_gives_a_config_that_finishes_or_says_what_is_left(project, crash):
    crash.make(project)
    has_fix = any(finding.fix for finding in project.check(rehearse=True).errors)
    fixed = project.fix('--unsafe')
    assert fixed.status == (not has_fix), fixed.output
    if has_fix:
        assert_finishes(project.train(config='fixed/config.py'))
    else:
        assert f'error[{crash.checked_as}]' in fixed.output


@pytest.mark.each_version
def test_a_command_in_the_help_names_the_config(project):
    project.plugin('@MODELS.register_module()\nclass Broken:\n    def __init__(self, **arguments):\n        1 / 0\n')
    project.set('model.backbone.type', 'Broken')
    config = project.write()
    run = project.command('train', config)
    assert 'error[run-fails]' in run.output, run.output
    assert f'mmseg-guard check {config}\n' in run.output
