"""Choosing the module that reads the plan for the installed mmseg. v0 and v1 each provide all of this."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mmseg_guard.core.report import Report
from mmseg_guard.core.run import RunSpec
from mmseg_guard.core.schedule import ResumeWish, Schedule
from mmseg_guard.openmmlab.which_mmseg import mmseg_major

if TYPE_CHECKING:
    from typing import Protocol

    class PlanReader(Protocol):
        def checkpoint_to_load(self, config: Any, runner: Any = None) -> tuple[str, str] | None: ...

        def resume_wishes(self, config: Any, runner: Any = None) -> list[ResumeWish]: ...

        def read_schedule(self, spec: RunSpec, report: Report, runner: Any = None) -> Schedule | None: ...

        def load_weights(self, model: Any, source: str) -> None: ...

        def read_file(self, source: str) -> None: ...


def plan_reader() -> PlanReader:
    """Each of these modules imports its own framework."""
    if mmseg_major() == 0:
        from mmseg_guard.openmmlab.plan import v0

        return v0
    from mmseg_guard.openmmlab.plan import v1

    return v1
