"""Showing progress: a bar on a terminal, and sparse lines elsewhere."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Callable, Iterable, Iterator, TypeVar

Item = TypeVar('Item')
# A bar that shows for a shorter time only flickers.
_QUIET_SECONDS = 1.0
# Often enough to show life, and seldom enough not to fill a log.
_LINE_EVERY_SECONDS = 15.0


def _to_stderr(line: str) -> None:
    # Nobody listening is no reason to stop the job.
    with contextlib.suppress(OSError):
        if sys.stderr is not None:
            print(line, file=sys.stderr, flush=True)


def show_progress(
    items: Iterable[Item], total: int, title: str, log: Callable[[str], None] = _to_stderr
) -> Iterator[Item]:
    """Pass ``items`` through. A job that ends within a second shows nothing."""
    iterator = iter(items)
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if on_terminal else _LINE_EVERY_SECONDS)
    for done, item in enumerate(iterator, start=1):
        yield item
        if time.monotonic() >= due:
            if on_terminal:
                yield from _with_bar(iterator, done, total, title)
                return
            log(f'mmseg_guard: {title}: {done:,} of {total:,}')
            due = time.monotonic() + _LINE_EVERY_SECONDS


def _with_bar(rest: Iterator[Item], done: int, total: int, title: str) -> Iterator[Item]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=total, completed=done)
        for item in rest:
            yield item
            bar.advance(task)
