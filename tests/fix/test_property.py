"""From true labels, through random ways of storing them, `fix` gives the true labels back or refuses.

FIX_CASES=0:200 chooses the seeds for whole runs, PLAN_CASES=0:2000 those for the planner alone, and
``-s`` shows how many were repaired, refused and wrong.
"""

import collections
import copy
import importlib
import os
import shutil

import numpy as np
import pytest

from mmseg_guard.checks import run as checks_run
from mmseg_guard.checks.label_help import about_labels
from mmseg_guard.checks.options import Options
from mmseg_guard.core.answers import Answers, parse_map
from mmseg_guard.data.decode import read_mask
from mmseg_guard.data.scan import scan_files
from mmseg_guard.errors import CannotRun
from mmseg_guard.fix import run as repair_run
from mmseg_guard.fix.color_table import read_color_table
from mmseg_guard.fix.config_target import SettingsTarget
from mmseg_guard.fix.plan import class_names
from mmseg_guard.openmmlab import config
from mmseg_guard.rehearsal import sandbox
from mmseg_guard.relabel.mapping import Grade
from mmseg_guard.relabel.planner import read_meaning
from tests.harness.encodings import make_case
from tests.harness.folders import command
from tests.harness.loaded import wrong_share
from tests.harness.project import Project

SEEDS = range(*map(int, os.environ.get('FIX_CASES', '0:12').split(':')))
# Rare combinations: white that the palette lacks, two kinds of palette file, greys against the values, two whites, and
# valid ids beside a no-data value.
HARD_SEEDS = (158, 211, 378, 1216, 1233, 1367, 1769, 1799, 4933)
PLAN_SEEDS = range(*map(int, os.environ.get('PLAN_CASES', '0:100').split(':')))
PLAN_SEEDS = PLAN_SEEDS if 'PLAN_CASES' in os.environ else [*PLAN_SEEDS, *HARD_SEEDS]
# The exit status and the words of each way to refuse.
REFUSALS = ((1, 'no result was written, because'), (2, 'the colour table cannot be used'))


def outcome_of(case, *flags):
    shutil.rmtree('fixed', ignore_errors=True)
    status, out, err = command(
        'fix', 'my_config.py', '--out', 'fixed', '--no-rehearse', '--jobs', 1, *case.flags, *flags
    )
    output = out + err
    if 'bug in mmseg_guard' in output:
        return 'crashed', output
    if status == 0:
        return 'wrong' if wrong_share(case.truth) > 0.01 * case.lossy else 'repaired', output
    # Any other failure is no refusal: an exception, a loader that disagrees with the plan, or a result with errors.
    gives_its_reason = any(status == code and words in output for code, words in REFUSALS)
    return 'refused' if gives_its_reason and not os.path.exists('fixed/config.py') else 'crashed', output


@pytest.mark.parametrize('error', [KeyError('x'), OSError('x'), CannotRun('x')], ids=repr)
def test_a_failure_is_not_counted_as_a_refusal(project, monkeypatch, error):
    def fail(*_):
        raise error

    case = make_case(project, 0)
    project.write()
    monkeypatch.setattr(repair_run, 'make_plan', fail)
    assert outcome_of(case)[0] == 'crashed'


@pytest.mark.each_version
def test_the_result_is_the_true_labels_or_a_refusal(tmp_path, monkeypatch):
    # These take most of the time, and have no say in the labels.
    monkeypatch.setattr(repair_run, '_write_page', lambda *_: '')
    monkeypatch.setattr(config, 'require_registered', lambda *_, **__: None)
    monkeypatch.setattr(sandbox, 'CAN_FORK', False)
    counts, failures = collections.Counter(), []
    for seed in SEEDS:
        root = tmp_path / str(seed)
        root.mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(root)
            patch.syspath_prepend(root)
            project = Project(root)
            case = make_case(project, seed)
            project.write()
            for name, flags in (('plain', []), ('unsafe', ['--unsafe']), ('answered', case.answers)):
                outcome, output = outcome_of(case, *flags)
                counts[name, outcome] += 1
                if outcome in ('wrong', 'crashed') or (name, outcome) == ('answered', 'refused'):
                    failures.append(f'{name}: {outcome}, {case.words}\n{output}')
                    print(failures[-1], flush=True)
        shutil.rmtree(root)
    print(sorted(counts.items()))
    assert not failures, f'{len(failures)} failures; the first is {failures[0]}'
    assert counts['unsafe', 'repaired'] > counts['plain', 'repaired'] > 0 < counts['unsafe', 'refused']


def planned_outcome(case, run, answers, is_doubted):
    """The outcome under --unsafe, and whether it needs that flag."""
    mapping = read_meaning(run, answers).mapping
    if not (is_doubted or answers or mapping.masks_disagree):
        mapping = None
    if mapping and mapping.obstacle:
        return 'refused', False
    for stats in run.stats[:2]:
        dataset = stats.dataset
        as_loaded = {value: label for group in stats.groups.values() for value, label in group.label_of.items()}
        for pair, truth in zip(sorted(dataset.pairs), case.truth[dataset.split]):
            mask = read_mask(pair.mask)
            labels = mapping.maps[dataset.key].apply(mask) if mapping else np.vectorize(as_loaded.get)(mask.pixels)
            if np.mean(labels != truth) > 0.01 * case.lossy:
                return 'wrong', bool(mapping and mapping.grade != Grade.SURE)
    return 'repaired', bool(mapping and mapping.grade != Grade.SURE)


@pytest.mark.each_version
def test_the_planned_mapping_is_the_true_one_or_a_refusal(project, monkeypatch):
    """One check per case and no files written, which is ten times as quick."""
    monkeypatch.setattr(checks_run, 'complete_help', lambda report: report)
    monkeypatch.setattr(checks_run, 'summarize_splits', lambda *_: [])
    monkeypatch.setattr(sandbox, 'CAN_FORK', False)
    options = Options(strict=True, images=0, scan=lambda request: scan_files(request, jobs=1, use_cache=False))
    start, counts, failures = copy.deepcopy(project.config), collections.Counter(), []
    for seed in PLAN_SEEDS:
        project.config = copy.deepcopy(start)
        case = make_case(project, seed)
        importlib.invalidate_caches()
        importlib.import_module(project.config['custom_imports']['imports'][-1])
        settings = {key: value for key, value in project.config.items() if key != 'test_dataloader'}
        settings.get('data', {}).pop('test', None)
        target = SettingsTarget('', settings, '')
        spec, report = target.diagnose(options)
        assert not report.crashed
        table = read_color_table('labelmap.txt', class_names(spec), target.left_out_classes(spec)) if case.flags else ()
        words = dict(zip(case.answers, case.answers[1:]))
        maps = parse_map(word for word in case.answers if '=' in word)
        stated = Answers(maps, table, int(words.get('--num-classes', 0)) or None, False)
        try:
            outcome, is_unsafe = planned_outcome(case, report.run, Answers(table=table), about_labels(report))
        except CannotRun as error:
            assert 'the colour table cannot be used' in str(error)
            outcome, is_unsafe = 'refused', False
        answered = planned_outcome(case, report.run, stated, True)[0]
        counts.update([('plain', 'refused' if is_unsafe else outcome), ('unsafe', outcome), ('answered', answered)])
        if outcome == 'wrong' or answered != 'repaired':
            failures.append(f'unsafe: {outcome}, answered: {answered}, {case.words}')
            print(failures[-1], flush=True)
        if seed % 250 == 249:
            print(sorted(counts.items()), flush=True)
    assert not failures, f'{len(failures)} failures; the first is {failures[0]}'
    assert counts['unsafe', 'repaired'] > counts['plain', 'repaired'] > 0 < counts['unsafe', 'refused']
