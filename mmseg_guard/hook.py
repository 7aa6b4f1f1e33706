"""The hook that the two config lines name: its arguments, and what it does.

guard/v0.py and guard/v1.py fit it to the runners of mmseg 0.x and 1.x, and guard/guard.py does the work.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable

from mmseg_guard.common.arguments import require_choice, require_int
from mmseg_guard.rules.catalog import validate_codes


@dataclass(frozen=True)
class HookSettings:
    """The hook's arguments, validated."""

    # The most masks to read per dataset. None reads all.
    limit: int | None
    halts: bool
    ignore: tuple[str, ...]
    validates_first: bool


class GuardHook:
    """Checks the config and the files before the first iteration, then every batch before it reaches the device.

    It only watches. It calls no custom code, but for the model's prediction in validating first.

    Args:
        scan: ``'full'`` reads every mask at start-up, a number reads that many per dataset, and None reads none.
        on_error: ``'raise'`` halts the run, and ``'warn'`` only logs.
        ignore: Codes to silence.
        validate_first: Whether to validate a few hard batches before the first iteration.
    """

    def __init__(
        self,
        scan: str | int | None = 'full',
        on_error: str = 'raise',
        ignore: str | Iterable[str] = (),
        validate_first: bool = True,
    ) -> None:
        if validate_first not in (True, False):
            raise ValueError(f'validate_first must be True or False, not {validate_first!r}')
        halts = require_choice('on_error', on_error, 'raise', 'warn') == 'raise'
        self.settings = HookSettings(_mask_limit(scan), halts, validate_codes(ignore or ()), validate_first)


def _mask_limit(scan: str | int | None) -> int | None:
    if scan == 'full':
        return None
    if isinstance(scan, str):
        raise ValueError(f"scan must be 'full', a number of files or None, not {scan!r}")
    return 0 if scan is None else require_int('scan', scan, least=0)
