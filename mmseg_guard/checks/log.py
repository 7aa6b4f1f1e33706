"""The likely causes of what a log shows, best first."""

from __future__ import annotations

import sys
from typing import BinaryIO

from mmseg_guard.checks.causes import without_symptoms
from mmseg_guard.checks.failures import explain_failure
from mmseg_guard.core.failure import Stage
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.report import Report
from mmseg_guard.errors import CannotRun
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.failures.run_fails import RUN_FAILS, is_aftermath
from mmseg_guard.rules.shared.logged import logged_halt
from mmseg_guard.system.log import CHUNK_BYTES, HEAD_CHUNKS, TAIL_CHUNKS, LogFacts, read_log
from mmseg_guard.system.log_config import find_config
from mmseg_guard.system.tracebacks import find_failures

NO_EVIDENCE = 'the log holds no evidence of a fault that doctor knows'
_ARCHIVE_MARKS = (b'\x1f\x8b\x08', b'PK\x03\x04', b'\xfd7zXZ', b'\x28\xb5\x2f\xfd')
_IMAGE_MARKS = (b'\x89PNG', b'\xff\xd8\xff')


def rank_causes(log: LogFacts) -> Report:
    """A rule has one check per strength of evidence, and the checks run by rank: each code keeps its strongest."""
    report = Report(findings=logged_halt(log))
    causes = [] if report.findings else _explain_exceptions(log, report)
    report.findings += [finding for finding in causes if finding.code != RUN_FAILS]
    run_checks(log, report)
    report.findings = report.findings or causes
    best: dict[str, Finding] = {}
    for finding in without_symptoms(report.findings):
        best.setdefault(finding.code, finding)
    report.findings = list(best.values())
    if log.middle_dropped:
        head, tail = (chunks * CHUNK_BYTES >> 20 for chunks in (HEAD_CHUNKS, TAIL_CHUNKS))
        report.note_skipped('the middle of the log', f'only the first {head} MB and the last {tail} MB are searched')
    if not report.findings:
        report.note_skipped('the cause', NO_EVIDENCE)
    return report


def _explain_exceptions(log: LogFacts, report: Report) -> list[Finding]:
    """An unknown error is worth a finding only where its traceback shows a run of mmseg."""
    failures = [failure for failure in find_failures(log.text) if not is_aftermath(failure)]
    config = find_config(log.text) if failures else {}
    explained = [(failure, explain_failure(failure, config, report)) for failure in failures]
    return [
        finding for failure, finding in explained if finding.code != RUN_FAILS or failure.stage is not Stage.UNKNOWN
    ]


def diagnose_log_file(path: str) -> Report:
    """``-`` is standard input."""
    name = 'standard input' if path == '-' else path
    try:
        if path == '-':
            log = _read_text(sys.stdin.buffer, name)
        else:
            with open(path, 'rb') as stream:
                log = _read_text(stream, name)
    except OSError as error:
        raise CannotRun(f'cannot read the log {name}: {error.strerror or error}') from None
    if not log.text:
        raise CannotRun(f'{name} is empty. Tracebacks go to standard error, so save it too: COMMAND > run.log 2>&1')
    return rank_causes(log)


def _read_text(stream: BinaryIO, name: str) -> LogFacts:
    start = stream.peek(8) if hasattr(stream, 'peek') else b''
    if start.startswith(_ARCHIVE_MARKS):
        raise CannotRun(f'{name} is an archive or a checkpoint, not text. Unpack the log first')
    if start.startswith(_IMAGE_MARKS):
        raise CannotRun(f'{name} is an image. doctor reads the text of a log; for masks, use: mmseg-guard scan')
    return read_log(stream)
