"""From an exception to its cause, through the table of failures."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.core.failure import Failure
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.framework import framework_that_ran
from mmseg_guard.core.report import Report
from mmseg_guard.rules.catalog import rules
from mmseg_guard.rules.failure_table import entries, failure_finding
from mmseg_guard.rules.failures.run_fails import unexplained


def explain_failure(
    failure: Failure, config: Any = None, report: Report | None = None, config_path: str = ''
) -> Finding:
    """The cause, or `run-fails` if the table has none.

    Args:
        config: A loaded config, or its settings as a dict.
        report: Where to note an entry of the table that crashes.
        config_path: For the commands in the help. A loaded config knows its own.
    """
    _fill_the_table()
    tree = ConfigTree.of(config)
    run = FailedRun(failure, tree, framework_that_ran(failure.frames, tree.settings), config_path or _path_of(config))
    for entry in entries():
        try:
            cause = entry.cause(run)
            if cause:
                return failure_finding(entry.code, entry.explain.__name__, run, cause)
        except Exception as error:
            # The user's own error must still be told.
            (report or Report()).note_crash(f'whether the error is {entry.code}', error)
    return unexplained(run)


def foreseen(failure: Failure, config: Any, found: str, effect: str) -> Finding:
    """For what a run would raise. The table knows the cause and the remedy."""
    return dataclasses.replace(explain_failure(failure, config), found=found, place='', effect=effect)


def _path_of(config: Any) -> str:
    """A config that was made from a string names a temporary file that is gone."""
    path = str(getattr(config, 'filename', None) or '')
    return path if os.path.isfile(path) else ''


def _fill_the_table() -> None:
    """An entry joins the table when its module is imported. That waits for the first failure."""
    import mmseg_guard.rules.known_failures  # noqa: F401

    rules()
