"""Every fault, through the `fix` command that its help offers."""

import pytest

from tests.harness.advice import commands
from tests.harness.faults import FAULTS
from tests.harness.faults.table import cases
from tests.harness.support import codes

# test_faults.py trains each fault on 1.x.
pytestmark = pytest.mark.stacks('mmseg0')


def offered(project, fault):
    return commands(next(item for item in project.check().findings if item.code == fault.code).help)


@cases([fault for fault in FAULTS if fault.fix], quick_per_code=1)
def test_the_command_in_the_help_gives_a_config_that_checks_clean_and_trains(project, fault):
    fault.make(project)
    before = project.hashes()
    first, *others = offered(project, fault)
    assert (bool(others), '--unsafe' in first) == (fault.fix == 'asks', fault.fix == 'unsafe')
    if fault.fix != 'safe':
        # --unsafe must not choose among readings. The refusal's commands may repeat the flags that it was given.
        given = {'--no-rehearse', '--unsafe'} if others else {'--no-rehearse'}
        refused = project.fix(*sorted(given))
        assert refused.status == (fault.severity == 'error'), refused.output
        assert {*first, *given} in [{*words, *given} for words in commands(refused.output)], refused.output
        assert fault.severity != 'error' or not (project.root / 'fixed').exists()
    fixed = project.command(*first)
    assert fixed.status == 0, fixed.output
    report = project.check('fixed/config.py')
    assert not report.errors
    assert fault.code not in codes(report, fault.severity)
    trained = project.train(config='fixed/config.py')
    assert trained.status == 0, trained.output
    assert project.hashes() == before


@pytest.mark.slow
@cases(fault for fault in FAULTS if fault.fix)
def test_each_reading_can_be_chosen_and_trains_and_needs_no_second_repair(project, fault):
    fault.make(project)
    before = project.hashes()
    first, *others = offered(project, fault)
    for words in [*others, first]:
        chosen = project.command(*words, '--no-rehearse')
        assert chosen.status == 0, chosen.output
        # The test above trains the first.
        if words != first:
            trained = project.train(config='fixed/config.py')
            assert trained.status == 0, trained.output
    assert project.hashes() == before
    again = project.command('fix', 'fixed/config.py', '--out', 'again', '--unsafe', '--no-rehearse')
    assert (again.status, 'nothing needs fixing' in again.output) == (0, True), again.output
    settings = [line for line in (project.root / 'again/config.py').read_text().splitlines() if line[:1] != '#']
    assert settings == ["_base_ = ['../fixed/config.py']"]


@cases(fault for fault in FAULTS if fault.severity == 'error' and not fault.fix)
def test_fix_says_what_it_cannot_mend(project, fault):
    fault.make(project)
    fixed = project.fix('--unsafe')
    assert fixed.status == 1, fixed.output
    assert f'error[{fault.code}]' in fixed.output
    assert not (project.root / 'fixed/config.py').exists()
    # The one command that such a fault may offer writes a table of colours to fill in.
    assert not offered(project, fault) or (project.root / 'fixed/colors.csv').exists()
