"""The hook's arguments, validated."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterable

from mmseg_guard.common.arguments import require_choice, require_int
from mmseg_guard.rules.catalog import validate_codes


@dataclasses.dataclass(frozen=True)
class Settings:
    limit: int | None
    halts: bool
    ignore: tuple[str, ...]
    validates_first: bool = True

    @classmethod
    def from_arguments(
        cls, scan: Any, on_error: str, ignore: str | Iterable[str], validate_first: bool = True
    ) -> Settings:
        if isinstance(scan, str) and scan != 'full':
            raise ValueError(f"scan must be 'full', a number of files or None, not {scan!r}")
        limit = None if scan == 'full' else 0 if scan is None else require_int('scan', scan, least=0)
        if validate_first not in (True, False):
            raise ValueError(f'validate_first must be True or False, not {validate_first!r}')
        halts = require_choice('on_error', on_error, 'raise', 'warn') == 'raise'
        return cls(limit, halts, validate_codes(ignore or ()), validate_first)
