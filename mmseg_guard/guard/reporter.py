"""How the hook speaks: its log lines, its report files, and its halt."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import time
from typing import Callable, Iterator, NoReturn, Sequence

from mmseg_guard.common.files import write_atomically
from mmseg_guard.common.randomness import borrowed_randomness
from mmseg_guard.common.throttle import Throttle
from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.history import State
from mmseg_guard.core.report import Report
from mmseg_guard.errors import describe_error
from mmseg_guard.hook import HookSettings
from mmseg_guard.render.error_file import write_error_file
from mmseg_guard.render.history import outcome
from mmseg_guard.render.json import render_json
from mmseg_guard.render.plan import render_plan
from mmseg_guard.render.text import CRASH_NOTE, guard_error, printable, render_findings, verdict

# Training waits for the report. `check --html` takes the time to draw everything.
_SECONDS_DRAWING = 3
# The page follows the validations as often as takes this share of their time, and after so long in any case.
_SHARE_FOR_THE_PAGE, _STALE_SECONDS = 0.005, 300


class Reporter:
    """A report that cannot be written never hides a diagnosis, and never stops a run."""

    def __init__(self, settings: HookSettings, work_dir: str | None, logger: logging.Logger, rank: int) -> None:
        self._settings, self._logger, self._rank = settings, logger, rank
        self._folder = os.path.join(work_dir, 'mmseg_guard') if work_dir else ''
        self._best_written = ''
        self._crashes_told = 0
        # The pictures of the splits, which are drawn once. None before the first page.
        self._sheets: dict[object, str] | None = None
        # The seconds of validation that pay for the next page, and the time at which the last one is stale.
        self._seconds_owed = self._stale_at = 0.0
        self.report = Report()
        self.bad_batches = Throttle()
        # The last exception that was explained, or that we raised.
        self.last_failure: BaseException | None = None

    def keep_earlier_training(self) -> None:
        """A test, or a resumed run, has the work_dir of the training whose curves it would overwrite."""
        path = os.path.join(self._folder, 'report')
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            with open(f'{path}.json', 'rb') as stream:
                has_trained = json.load(stream)['history']['loss']
            if self._folder and self._rank == 0 and has_trained:
                for extension in ('.json', '.html'):
                    os.replace(path + extension, os.path.join(self._folder, f'earlier_training{extension}'))

    @contextlib.contextmanager
    def never_fatal(self, what: str) -> Iterator[None]:
        """A bug of ours inside it is reported as a skipped check."""
        try:
            yield
        except Exception as error:
            self.report.note_crash(what, error)
            self.warn_of_crashes()

    def warn_of_crashes(self) -> None:
        """Log those that are new."""
        for skip in self.report.crashed[self._crashes_told :]:
            self._logger.warning(printable(f'mmseg_guard: not checked: {skip}\n{CRASH_NOTE}'))
        self._crashes_told = len(self.report.crashed)

    def record(self, findings: Sequence[Finding] = ()) -> None:
        """Put these first in the report, and write report.json and report.html."""
        self.report.findings[:0] = findings
        self._best_written = ''
        if self._folder:
            self._write('report.json', render_json)
            self._write('report.html', self._render_html)

    def _render_html(self, report: Report) -> str:
        from mmseg_guard.render.html.page import render_html

        seconds = _SECONDS_DRAWING if self._sheets is None else 0
        self._sheets = self._sheets or {}
        return render_html(report, seconds=seconds, drawn=self._sheets)

    def follow(self, seconds_scored: float, is_urgent: bool) -> None:
        """After a validation that took so long: bring the report's files up to date."""
        before = time.monotonic()
        self._seconds_owed -= seconds_scored
        if is_urgent or self._seconds_owed <= 0 or before >= self._stale_at:
            self.record()
            self._seconds_owed = (time.monotonic() - before) / _SHARE_FOR_THE_PAGE
            self._stale_at = before + _STALE_SECONDS
        elif self._folder:
            page = self._best_written
            self._write('report.json', render_json)
            self._best_written = page

    def _write(self, name: str, render: Callable[[Report], str]) -> None:
        path = os.path.join(self._folder, name)
        try:
            write_atomically(path, render(self.report))
            self._best_written = path
        except Exception as error:
            self._logger.warning(f'mmseg_guard: could not write {path}: {describe_error(error)}')
            # An older report in its place would mislead.
            with contextlib.suppress(OSError):
                os.remove(path)

    def tell_plan(self) -> None:
        for line in render_plan(self.report.plan):
            self._logger.info(printable(f'mmseg_guard plan: {line}'))

    def sum_up(self, checks_batches: bool, worth_naming: str) -> None:
        """One line on the start of the run. Skipped checks are counted, and the one ``worth_naming`` is told."""
        report = self.report
        masks = listing(f'{split.masks:,} {split.name}' for split in report.splits)
        scope = 'the config' if checks_batches else 'the environment'
        if masks:
            scope = f'the config and {masks} masks'
        has_verdict = report.errors or not (report.crashed or report.read_no_label)
        clauses = [f'{verdict(report)} in {scope}' if has_verdict else f'{verdict(report)}; looked at {scope}']
        if checks_batches:
            clauses.append('each batch will be checked')
        if report.skips:
            clauses.append(f'{count(len(report.skips), "check")} skipped')
        lines = [f'{"; ".join(clauses)}{self._mention("; see ")}']
        lines += [f'not checked: {skip}' for skip in report.skips if skip.what == worth_naming]
        if self._rank == 0:
            lines += [f'{split.name}: {note}' for split in report.splits for note in split.notes]
        for line in lines:
            self._logger.info(printable(f'mmseg_guard: {line}'))

    def tell_result(self) -> None:
        """The last line of a run."""
        report = self.report
        codes = listing(dict.fromkeys(finding.code for finding in report.findings))
        clauses = [outcome(report.history), f'{verdict(report)} ({codes})' if codes else verdict(report)]
        line = f'mmseg_guard result: {"; ".join(clauses)}{self._mention("; see ")}'
        self._logger.log(logging.WARNING if codes else logging.INFO, printable(line))

    def _mention(self, lead: str) -> str:
        """``lead`` and the report's path, or nothing if this process wrote none."""
        return lead + self._best_written if self._best_written else ''

    def halt(self, findings: Sequence[Finding]) -> NoReturn:
        codes = list(dict.fromkeys(finding.code for finding in findings if finding.severity == ERROR))
        silenced = [*self._settings.ignore, *codes]
        footer = [
            f"If you are sure that this is wrong, silence it: dict(type='SegGuardHook', ignore={silenced})",
            self._mention('The report, with pictures: '),
        ]
        error = self.last_failure = guard_error(findings, '\n'.join(footer).strip())
        self._logger.error(f'mmseg_guard halted the run: {listing(codes)}')
        write_error_file(str(error))
        raise error

    def tell(self, findings: Sequence[Finding]) -> None:
        """For what is found while the run goes on. An error halts it, unless the hook was asked only to warn."""
        findings = [finding for finding in findings if finding.code not in self._settings.ignore]
        if not findings:
            return
        halts = self._settings.halts and any(finding.severity == ERROR for finding in findings)
        if halts:
            self.note_halt()
        with borrowed_randomness():
            self.record(findings)
        if halts:
            self.halt(findings)
        self.log(findings)

    def note_halt(self) -> None:
        """Before the report of a halt is written."""
        if self.report.history:
            self.report.history.state = State.HALTED

    def log(self, findings: Sequence[Finding]) -> None:
        if not findings:
            return
        # On ranks other than 0, only errors reach the console.
        level = logging.ERROR if self._rank else logging.WARNING
        self._logger.log(level, f'mmseg_guard:\n{render_findings(findings)}')

    def tell_of_bad_batch(self, diagnose: Callable[[], Sequence[Finding]]) -> None:
        """A run that only warns may have many, so the later ones are just counted."""
        self.bad_batches.tick()
        findings: Sequence[Finding] = ()
        if self._settings.halts or self.bad_batches.in_full:
            with self.never_fatal('the cause of a bad batch'):
                findings = diagnose()
        elif self.bad_batches.at_milestone:
            self._logger.warning(f'mmseg_guard: {self.bad_batches.count:,} batches with bad labels so far')
        self.tell(findings)
