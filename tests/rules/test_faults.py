"""Every fault, through `check`, the hook and its own help."""

import re

import pytest

from mmseg_guard.render.text import render_finding
from tests.harness.advice import follow
from tests.harness.faults import FAULTS
from tests.harness.faults.table import cases
from tests.harness.project import MAJOR
from tests.harness.support import assert_snapshot, codes

each_fault = cases(FAULTS)


@pytest.mark.each_version
@each_fault
def test_check_names_the_one_cause(project, fault):
    fault.make(project)
    report = project.check()
    assert set(codes(report, fault.severity)) == {fault.code}, [render_finding(item) for item in report.findings]
    assert fault.severity == 'error' or not report.errors
    finding = next(item for item in report.findings if item.code == fault.code)
    assert fault.names in ' '.join(finding.files + finding.config_keys)
    assert report.crashed == []
    text = render_finding(finding).replace(str(project.root), '<project>')
    if fault.code in ('lossy-mask', 'interpolated-mask'):
        # Codecs and resamplers differ by a level between builds.
        text = re.sub(r'(?m)^(  (found|place): +).*', lambda line: re.sub(r'<?\d[\d.,]*', '#', line.group()), text)
    assert_snapshot(f'mmseg{MAJOR}/{fault.name}', text)


@cases([fault for fault in FAULTS if fault.needs_a_trial])
def test_following_the_help_settles_what_only_check_can_see(project, fault):
    mend = fault.make(project)
    assert fault.code in codes(project.check())
    mend()
    assert codes(project.check()) == []
    assert project.train().status == 0


@pytest.mark.halting
@cases([fault for fault in FAULTS if not fault.needs_a_trial], quick_per_code=2)
def test_the_hook_agrees_with_check_and_following_the_help_finishes(project, fault):
    mend = fault.make(project)
    # A training run never reads the test split.
    checked = project.check(project.without_test_split()).to_dict()['findings']
    first = project.command('train', project.write()) if fault.before_hooks else project.train()
    assert f'{fault.severity}[{fault.code}]' in first.output, first.output
    assert first.status == (fault.severity == 'error'), first.output
    if fault.severity == 'error':
        assert not re.search(r'Iter(\(train\))? \[', first.output)
    if not fault.before_hooks:
        saved = next(item for item in project.saved_report()['findings'] if item['code'] == fault.code)
        assert fault.names in ' '.join(saved['files'] + saved['config_keys'])
        assert project.saved_report()['findings'] == checked
    if mend:
        mend()
    else:
        for finding in project.check().errors:
            follow(project, finding.help)
    second = project.train()
    assert second.status == 0, second.output
    assert 'mIoU' in second.output
    assert fault.code not in [item['code'] for item in project.saved_report()['findings']]
