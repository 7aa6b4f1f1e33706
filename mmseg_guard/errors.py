"""The exceptions that mmseg_guard raises."""

from __future__ import annotations

import copyreg
import os
from typing import TYPE_CHECKING, Any, Sequence

if TYPE_CHECKING:
    from mmseg_guard.core.findings import Finding


# Some errors quote a whole config or tensor.
_TEXT_LENGTH = 400


class GuardError(RuntimeError):
    """A run was halted. ``str()`` holds the whole diagnosis, and ``findings`` holds it as data."""

    findings: tuple[Finding, ...] = ()
    # The text alone, without the traceback that a loader worker puts before it.
    diagnosis = ''


class _CarriesFindings(type):
    """A class of this type is pickled with its findings, where other classes are pickled by name."""


def guard_error_class(findings: Sequence[Finding], diagnosis: str) -> Any:
    """Loader workers and mmcv's builder keep only an exception's class and its text. So the class has the findings."""
    members = {'findings': tuple(findings), 'diagnosis': diagnosis, '__module__': __name__}
    return _CarriesFindings(GuardError.__name__, (GuardError,), members)


def _pickled(cls: Any) -> tuple[Any, ...]:
    return guard_error_class, (cls.findings, cls.diagnosis)


copyreg.pickle(_CarriesFindings, _pickled)


class CannotRun(Exception):
    """A command cannot do its job. The message names the cause; the exit status is 2."""


class Unknown(Exception):
    """A check lacks a fact that it needs. It is reported as skipped, with this message as the reason."""


def debugging() -> bool:
    """Whether the user asked to see the traceback of a bug of ours."""
    return os.environ.get('MMSEG_GUARD_DEBUG', '') not in ('', '0')


def exception_chain(error: BaseException) -> list[BaseException]:
    """The error, then the one that it was raised from or during, and so on. A chain that is a loop is cut."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is seen for seen in chain):
        chain.append(link)
        link = link.__cause__ or link.__context__
    return chain


def describe_error(error: BaseException) -> str:
    """One line for an exception: its type and the start of its text."""
    text = ' '.join(str(error).split())
    return f'{type(error).__name__}: {text[:_TEXT_LENGTH]}' if text else type(error).__name__
