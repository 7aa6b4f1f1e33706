"""Findings are data: their identity, their symptoms, and their trip through other processes."""

import dataclasses
import json
import pickle

import numpy as np
import pytest
from PIL import Image

from mmseg_guard import GuardError, check_labels
from mmseg_guard.checks.causes import finish
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.report import Report
from mmseg_guard.rules.catalog import ANY_ERROR
from tests.harness.support import codes, run_python

FINDING = Finding('lossy-mask', ERROR, 'one wording', 'help', files=('a.png',), cause='jpeg')


def test_identity_is_the_cause_and_not_the_wording():
    reworded = dataclasses.replace(FINDING, message='another wording', files=('b.png',))
    other_cause = dataclasses.replace(FINDING, cause='webp')
    merged, other = finish(Report([FINDING, reworded, other_cause]), ()).findings
    assert (merged.files, other.cause) == (('a.png', 'b.png'), 'webp')


@pytest.mark.parametrize(
    'symptom_of, severity, silenced, left',
    [
        (('lossy-mask',), ERROR, (), ['lossy-mask']),
        ((ANY_ERROR,), ERROR, (), ['lossy-mask']),
        (('color-mask',), ERROR, (), ['lossy-mask', 'label-overflow']),
        ((ANY_ERROR,), WARNING, (), ['label-overflow', 'lossy-mask']),
        (('lossy-mask',), ERROR, ('lossy-mask',), ['label-overflow']),
    ],
)
def test_only_a_reported_error_hides_its_symptoms(symptom_of, severity, silenced, left):
    symptom = Finding('label-overflow', ERROR, 'a symptom', 'help', symptom_of=symptom_of)
    assert codes(finish(Report([dataclasses.replace(FINDING, severity=severity), symptom]), silenced)) == left


def test_findings_survive_an_error_that_is_rebuilt_from_its_class_and_text():
    with pytest.raises(GuardError) as caught:
        check_labels(np.array([[0, 7]]), 2, 255, 'a.png')
    rebuilt = pickle.loads(pickle.dumps(type(caught.value)))('Caught in a worker')
    assert isinstance(rebuilt, GuardError)
    assert rebuilt.findings == caught.value.findings
    assert rebuilt.findings[0].examples[0].labels.tolist() == [[0, 7]]
    assert GuardError('plain text').findings == ()


@pytest.mark.parametrize('debug', ['', '1'])
def test_a_crashed_rule_is_never_no_error_found(tmp_path, debug):
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(tmp_path / 'a.png')
    script = (
        'from mmseg_guard.rules.data import class_never_seen\nclass_never_seen.range = None\n'
        'from mmseg_guard.cli import main\nmain()'
    )
    command = (script, 'scan', tmp_path, '--num-classes', 2)
    text = run_python(*command, MMSEG_GUARD_DEBUG=debug)
    assert (text.returncode, 'no error found' in text.stdout) == (2, False), text.stdout
    assert ('Traceback' in text.stderr) == bool(debug)
    as_json = run_python(*command, '--format', 'json', '--ignore', 'lossy-mask')
    kinds = {skip['what']: skip['kind'] for skip in json.loads(as_json.stdout)['skips']}
    assert as_json.returncode == 2
    assert (kinds['classes without pixels'], kinds['lossy-mask']) == ('crashed', 'silenced')
    assert kinds['heads, losses and pipelines'] == 'unknown'
