"""What `fix` writes differently for mmseg 0.x and 1.x. The modules v0 and v1 each provide all of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, Sequence

from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.fix import v0, v1
from mmseg_guard.fix.target import Loader
from mmseg_guard.openmmlab.framework import installed

# Python 3.7 has no Protocol, and only mypy needs this one.
if TYPE_CHECKING:
    from typing_extensions import Protocol

    class ConfigEditor(Protocol):
        # The dataset class that takes its classes and flags from the config.
        PLAIN_DATASET: str

        def built_in_classes(self, dataset_class: Any) -> Sequence[str]:
            """The class names that a dataset class lists itself."""

        def class_arguments(
            self, dataset: Mapping[str, Any], names: Sequence[str], palette: Sequence[Any]
        ) -> dict[str, Any]:
            """The arguments that give a dataset these classes."""

        def with_steps(self, settings: Any, steps: Mapping[str, Sequence[Any]]) -> Any:
            """``settings`` with these corrections, by dataset key."""

        def with_other_pipelines(self, settings: Any, original: Any) -> Any:
            """``settings`` with the edits of the test set's pipeline in those for augmentation and inference."""

        def for_inference_alone(self, settings: Any) -> Any:
            """``settings`` with no step of ours in the pipeline that mmseg's inference builds."""

        def as_edited(self, settings: Any) -> Any:
            """The reverse, where a config that we wrote is repaired again."""

        def other_loaders(self, config: Any, dataset: DatasetSpec) -> dict[str, Loader]:
            """By name, the other pipelines that read this dataset's labels."""


def config_editor() -> ConfigEditor:
    """That of the installed mmseg."""
    if installed().major == 0:
        return v0
    return v1
