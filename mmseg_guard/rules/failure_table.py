"""The table of failures. The rehearsal, the hook and `doctor` all look an exception up here.

An entry is a function marked with ``@explains``, in the module of its code. It gets the failed run and the match of its
pattern. It returns the cause, or None if the run's facts speak against it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Callable, Match, Optional, Sequence

from mmseg_guard.common.wording import listing
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.core.failure import Failure, Shape, Stage
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.rules.shared.remedies import all_of

# Two lines of a terminal. The whole text is in the traceback.
_ERROR_LENGTH = 240
_SIZES_SHOWN = 4
# mmengine ends some errors with two sentences that hold nothing of the run.
_BOILERPLATE = re.compile(r"""\. Please check whether the value of .*?(?=['"]?$)""")
_LATE = {
    Stage.VAL: 'training starts, and then stops at the first validation',
    Stage.TEST: 'testing stops with this error',
}


@dataclass(frozen=True)
class Cause:
    """What an entry of the table says about a failure."""

    message: str
    # The remedy. `fix` can carry it out if every change has an edit.
    changes: Sequence[Remedy] = ()
    # More help, or all of it where there is no change to make.
    advice: str = ''
    # What to point at, where no change does.
    keys: Sequence[str] = ()
    # Why it fails, if the message is not enough.
    reason: str = ''
    # False if the changes are only one of several good choices, so that `fix` needs --unsafe.
    safe: bool = False
    files: Sequence[str] = ()
    # Whether the images of the batch, and their sizes, have to do with it. Otherwise they would only mislead.
    in_sample: bool = False


Explainer = Callable[[FailedRun, Match[str]], Optional[Cause]]


@dataclass(frozen=True)
class KnownFailure:
    """One entry of the table. ``explains`` describes the fields."""

    code: str
    text: str
    inside: str
    needs_frames: bool
    rank: int
    in_sample: bool
    explain: Explainer

    def cause(self, run: FailedRun) -> Cause | None:
        """None if this entry does not fit the run."""
        match = re.search(self.text, run.failure.error)
        if not match or not self._is_in_place(run):
            return None
        cause = self.explain(run, match)
        return replace(cause, in_sample=self.in_sample) if cause else None

    def _is_in_place(self, run: FailedRun) -> bool:
        text_is_enough = not self.needs_frames and not run.failure.frames
        return not self.inside or text_is_enough or run.passes(self.inside)


_entries: list[KnownFailure] = []


def explains(
    text: str, inside: str = '', *, needs_frames: bool = True, rank: int = 50, code: str = '', in_sample: bool = False
) -> Callable[[Explainer], Explainer]:
    """Add the decorated function to the table.

    Args:
        text: A pattern to find in "TYPE: TEXT" of the exception.
        inside: A pattern to find in "PATH FUNCTION CODE" of any frame.
        needs_frames: False if the text alone is enough where there is no traceback.
        rank: Lower ranks are tried first.
        code: The code, if it is not the module's name.
        in_sample: True to name the images of the batch, and their sizes.
    """

    def add(explain: Explainer) -> Explainer:
        module_code = explain.__module__.rpartition('.')[2].replace('_', '-')
        _entries.append(KnownFailure(code or module_code, text, inside, needs_frames, rank, in_sample, explain))
        return explain

    return add


def entries() -> list[KnownFailure]:
    """In the order in which they are tried. The rules must be imported first."""
    return sorted(_entries, key=lambda entry: (entry.rank, entry.code))


def failure_finding(code: str, name: str, run: FailedRun, cause: Cause) -> Finding:
    """``name`` tells apart the causes that share a code."""
    failure = run.failure
    remedy = all_of(cause.changes, 'follow the first advice', cause.safe)
    keys = [*cause.keys, *remedy.keys] or [run.key]
    files = tuple(cause.files)
    if not files and cause.in_sample:
        files = failure.files
    return Finding(
        code,
        ERROR,
        cause.message,
        '\n'.join(filter(None, [remedy.words, cause.advice])),
        files=files,
        config_keys=tuple(dict.fromkeys(filter(None, keys))),
        found=_error_text(failure),
        place=_place(failure, cause.in_sample),
        origin=cause.reason,
        effect=_LATE.get(failure.stage, '') if failure.case else '',
        fix=remedy.fix if run.config else None,
        cause=name,
    )


def size_text(shape: Shape) -> str:
    """Such as "512x1024"."""
    return 'x'.join(map(str, shape))


def _error_text(failure: Failure) -> str:
    error = _BOILERPLATE.sub('', failure.error)
    return error if len(error) <= _ERROR_LENGTH else f'{error[:_ERROR_LENGTH]} ...'


def _place(failure: Failure, with_sizes: bool) -> str:
    """The stage, what was tried, and the sizes."""
    words = []
    if failure.stage is not Stage.UNKNOWN:
        words.append(failure.stage.value)
    if failure.case:
        words.append(f'tried: {failure.case}')
    sizes = []
    if failure.image_shapes:
        sizes.append(f'images of {_sizes_text(failure.image_shapes)}')
    if failure.label_shapes:
        sizes.append(f'labels of {_sizes_text(failure.label_shapes)}')
    if sizes and with_sizes:
        words.append(f'{", ".join(sizes)} (height x width)')
    return '; '.join(words)


def _sizes_text(shapes: Sequence[Shape]) -> str:
    return listing(map(size_text, dict.fromkeys(shapes)), _SIZES_SHOWN)
