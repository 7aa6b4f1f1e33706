"""The table of failures, on the logs that mmseg itself wrote."""

import dataclasses
import random
import re

import pytest

from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.checks.log import rank_causes
from mmseg_guard.core.failure import FIRST_VALIDATION
from mmseg_guard.core.report import Report
from mmseg_guard.render.text import render_findings
from mmseg_guard.rules import failure_table
from mmseg_guard.rules.catalog import rules
from mmseg_guard.system.log import parse_log
from mmseg_guard.system.log_config import find_config
from mmseg_guard.system.tracebacks import find_failures
from tests.harness.stored_logs import TRACEBACK, stored_logs
from tests.harness.support import assert_snapshot, codes

LOGS = stored_logs()
SHAPES = {
    'as_written': lambda text: text,
    'one_line': lambda text: text.replace('\n', ' '),
    'quoted_in_a_reply': lambda text: '> ' + text.replace('\n', '\r\n> '),
    'from_a_web_page': lambda text: text.replace('&', '&amp;').replace('"', '&quot;').replace('<', '&lt;'),
    'on_windows': lambda text: re.sub(r'File "/[^"]*', lambda path: path[0].replace('/', '\\'), text),
    'on_two_ranks': lambda text: text + text[text.index(TRACEBACK) :].replace('\n', '\n[rank1]: '),
    'under_torchrun': lambda text: (
        f'{text}{TRACEBACK}:\n  File "/env/torch/distributed/launcher/api.py", line 264, in launch_agent\n'
        '    raise ChildFailedError(\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n'
    ),
}


def diagnose(text):
    report = rank_causes(parse_log(text))
    assert report.crashed == []
    return report


def read(name):
    text = parse_log(LOGS[name][1]).text
    return find_failures(text)[-1], find_config(text)


@pytest.mark.parametrize(
    'shape', [pytest.param(name, marks=[pytest.mark.slow] * (index > 1)) for index, name in enumerate(SHAPES)]
)
def test_every_log_gives_its_one_cause(shape):
    found = {name: codes(diagnose(SHAPES[shape](text))) for name, (_, text) in LOGS.items()}
    assert found == {name: [code] for name, (code, _) in LOGS.items()}


def test_messages():
    blocks = [f'### {name}\n{render_findings(diagnose(text).findings)}' for name, (_, text) in LOGS.items()]
    assert_snapshot('failures', '\n\n'.join(blocks))


def test_the_logs_hold_no_path_of_a_real_machine():
    roots = {root for _, text in LOGS.values() for root in re.findall(r"""(?<![^\s"'(])/(\w+)/""", text)}
    assert roots <= {'env', 'project', 'guard'}


def test_every_entry_has_a_page():
    explain_failure(read('odd_crop.mmseg1')[0])
    assert {entry.code for entry in failure_table.entries()} <= set(rules())


@pytest.mark.parametrize(
    ('text', 'code'),
    [
        ('AssertionError: only one of size and size_divisor should be valid', 'pad-size-missing'),
        ('ValueError: need at least one array to concatenate', 'empty-dataset'),
        ('AssertionError: Torch not compiled with CUDA enabled', 'broken-install'),
        ("KeyError: 'classes'", 'num-classes-mismatch'),
        ('stack expects each tensor to be equal size, but got [3, 5, 5] at entry 0 and [3, 4, 4]', 'mixed-image-sizes'),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/ann/train/2.png'", 'missing-mask'),
        ('AssertionError: Failed to load `ann_file` data/train.txt', 'empty-dataset'),
    ],
)
def test_the_last_line_alone(text, code):
    assert codes(diagnose(text)) == [code]


# The same words, raised by the user's own code for a reason of its own.
@pytest.mark.parametrize(
    'name',
    [
        'batch_larger_than_the_dataset.mmseg0',
        'beit_on_a_whole_image.mmseg1',
        'best_score_is_not_computed.mmseg1',
        'checkpoint_is_a_web_page.mmseg1',
        'head_for_another_backbone.mmseg1',
        'head_reads_a_missing_output.mmseg1',
        'image_is_not_loaded.mmseg1',
        'keys_of_an_inherited_repeat_dataset.mmseg1',
        'more_groups_than_channels.mmseg1',
        'crop_at_the_very_end.mmseg1',
        'mosaic_on_a_plain_dataset.mmseg1',
        'no_class_list.mmseg1',
        'ohem_loss_on_an_ordinary_head.mmseg1',
        'one_channel_and_wholly_ignored_crops.mmseg1',
        'pidnet_with_an_odd_side.mmseg1',
        'random_resize_and_no_crop.mmseg1',
        'resize_after_the_validation_labels.mmseg1',
        'resuming_from_published_weights.mmseg1',
        'slide_with_gaps.mmseg1',
        'tiny_crop.mmseg1',
        'validation_loads_labels.mmseg0',
    ],
)
def test_a_common_text_in_another_place_has_no_known_cause(name):
    failure, config = read(name)
    own = dataclasses.replace(failure.frames[-1], path='/project/own.py', function='plot', code='draw(x)')
    assert explain_failure(failure, config).code == LOGS[name][0]
    assert explain_failure(dataclasses.replace(failure, frames=(own,)), config).code == 'run-fails'


@pytest.mark.parametrize(
    ('name', 'other'),
    [
        ('pid_head_without_edges.mmseg1', 'pidnet_with_an_odd_side.mmseg1'),
        ('validation_without_labels.mmseg1', 'odd_crop.mmseg1'),
        ('resize_after_the_validation_labels.mmseg1', 'odd_crop.mmseg1'),
        ('no_preprocessor.mmseg1', 'odd_crop.mmseg1'),
        ('no_flip_before_collect.mmseg0', 'odd_crop.mmseg0'),
        ('whole_config_of_the_other_version.mmseg1', 'odd_crop.mmseg1'),
    ],
)
def test_a_config_that_speaks_against_a_cause_rules_it_out(name, other):
    assert explain_failure(read(name)[0], read(other)[1]).code != LOGS[name][0]


def test_no_entry_crashes_on_any_config():
    draws, read_logs = random.Random(0), [read(name) for name in LOGS]
    report = Report()
    for failure, _ in read_logs:
        for config in ({}, *(config for _, config in draws.sample(read_logs, 2))):
            finding = explain_failure(failure, config, report)
            assert finding.help
            assert finding.found
    assert report.crashed == []


def test_a_log_that_is_cut_anywhere_is_still_read():
    draws = random.Random(0)
    for _, text in LOGS.values():
        start, end = sorted(draws.sample(range(len(text)), 2))
        assert all(finding.help for finding in diagnose(text[:start] + text[end:]).findings)


def test_a_bug_in_an_entry_still_tells_the_users_error(monkeypatch):
    failure, config = read('odd_crop.mmseg1')
    explain_failure(failure, config)
    entries = [dataclasses.replace(entry, explain=lambda run, match: 1 / 0) for entry in failure_table.entries()]
    monkeypatch.setattr(failure_table, '_entries', entries)
    report = Report()
    finding = explain_failure(failure, config, report)
    assert (finding.code, finding.found, len(report.crashed)) == ('run-fails', failure.error, 1)


UNKNOWN_ERROR = (
    f'{TRACEBACK}:\n  File "/project/head.py", line 3, in train_step\n    x = 1 / 0\nZeroDivisionError: oh\n'
)


@pytest.mark.parametrize('error', [UNKNOWN_ERROR, 'ValueError: need at least one array to concatenate'])
def test_the_help_names_the_config_of_the_logged_command(error):
    assert diagnose(error).findings[0].help.endswith('mmseg-guard check CONFIG')
    (finding,) = diagnose(f'python tools/train.py configs/mine.py\n{error}').findings
    assert finding.help.endswith('mmseg-guard check configs/mine.py')


@pytest.mark.parametrize(('case', 'offered'), [('the first batch', True), (FIRST_VALIDATION, False), ('', False)])
def test_only_a_failed_rehearsal_offers_to_leave_the_rehearsal_out(case, offered):
    (failure,) = find_failures(parse_log(UNKNOWN_ERROR).text)
    assert ('--no-rehearse' in explain_failure(dataclasses.replace(failure, case=case)).help) is offered


def test_an_error_that_the_run_got_over_is_not_its_cause():
    survived = f'{TRACEBACK}:\n  File "/env/wandb/sdk.py", line 3, in send\n    post()\nOSError: no route\n'
    code, text = LOGS['odd_crop.mmseg1']
    assert codes(diagnose(survived + text)) == [code]
    assert codes(diagnose(survived)) == []
