"""Keeping a repeated warning from flooding a log."""

from __future__ import annotations

IN_FULL = 5


class Throttle:
    """Counts occurrences. The first few are worth a full message, and after them only the 10th, 100th and so on."""

    def __init__(self) -> None:
        self.count = 0

    def tick(self) -> None:
        self.count += 1

    @property
    def in_full(self) -> bool:
        return self.count <= IN_FULL

    @property
    def at_milestone(self) -> bool:
        is_power_of_ten = str(self.count).rstrip('0') == '1'
        return is_power_of_ten and not self.in_full
