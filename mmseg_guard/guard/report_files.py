"""The hook's report.json and report.html. Failing to write them never hides a diagnosis or stops a run."""

from __future__ import annotations

import contextlib
import logging
import os

from mmseg_guard.common.files import write_atomically
from mmseg_guard.core.report import Report
from mmseg_guard.errors import describe_error
from mmseg_guard.render.json import render_json

# Training waits for the report. `check --html` takes the time to draw everything.
_SECONDS_DRAWING = 3


def _render_html(report: Report) -> str:
    from mmseg_guard.render.html.page import render_html

    return render_html(report, seconds=_SECONDS_DRAWING)


class ReportFiles:
    def __init__(self, folder: str | None, logger: logging.Logger) -> None:
        self._folder, self._logger = folder, logger
        self._best_written = ''

    def write(self, report: Report) -> None:
        self._best_written = ''
        for name, render in (('report.json', render_json), ('report.html', _render_html)) if self._folder else ():
            path = os.path.join(self._folder or '', name)
            try:
                write_atomically(path, render(report))
                self._best_written = path
            except Exception as error:
                self._logger.warning(f'mmseg_guard: could not write {path}: {describe_error(error)}')
                # An older report in its place would mislead.
                with contextlib.suppress(OSError):
                    os.remove(path)

    def mention(self, lead: str) -> str:
        """``lead`` and the report's path, or nothing if this process wrote none."""
        return lead + self._best_written if self._best_written else ''
