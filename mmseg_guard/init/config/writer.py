"""Choosing the module that spells a new config for the installed mmseg."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, Sequence

from mmseg_guard.init.config import v0, v1
from mmseg_guard.openmmlab.framework import installed

if TYPE_CHECKING:
    from typing import Protocol

    from mmseg_guard.core.dataset import Split
    from mmseg_guard.init.config.steps import BaseNormalization
    from mmseg_guard.init.recipe import Recipe

    class ConfigWriter(Protocol):
        """What the modules v0 and v1 both have."""

        # By split, the key of the list of names.
        LIST_KEYS: Mapping[Split, str]
        DATASET_KEYS: Sequence[str]

        def default_settings(self, model: dict[str, Any]) -> dict[str, Any]:
            """A schedule and hooks for this model."""

        def crop_of(self, settings: dict[str, Any]) -> int | Sequence[int] | None:
            """One side, or the height and the width."""

        def normalization_of(self, settings: dict[str, Any]) -> BaseNormalization: ...

        def iterations_of(self, settings: dict[str, Any]) -> int | None:
            """None for a schedule in epochs."""

        def set_iterations(self, settings: dict[str, Any], iterations: int) -> None:
            """Scales the whole schedule."""

        def set_data(self, settings: dict[str, Any], recipe: Recipe) -> None:
            """Replaces the datasets, their pipelines and the metric."""


def config_writer() -> ConfigWriter:
    if installed().major == 0:
        return v0
    return v1
