"""The weights of a model, beside the files that were read while it was made."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from mmseg_guard.core.config_tree import ConfigTree, walk_config


class Tensor(NamedTuple):
    """A tensor of a model or of a file."""

    name: str
    shape: tuple[int, ...]
    size: int
    lowest: float
    highest: float
    is_frozen: bool = False

    @property
    def fingerprint(self) -> tuple[int, float, float]:
        """A copy keeps it on any device, under any name, and even when its axes are reordered."""
        return self.size, self.lowest, self.highest

    @property
    def is_telling(self) -> bool:
        """A tensor that is all 0 or all 1 may equal one of any file."""
        return self.lowest != self.highest


@dataclass(frozen=True, eq=False)
class WeightFile:
    """A file of weights that the run has read."""

    # Empty for one that came from a remote store.
    path: str
    tensors: Sequence[Tensor]
    # The key under which the file keeps them. Empty if they are the whole file.
    held_in: str = ''
    # Those of its other copies of the model too, such as a moving average.
    fingerprints: frozenset[tuple[int, float, float]] = frozenset()
    # The text of the config that it was trained with.
    config_text: str = ''

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


@dataclass(frozen=True, eq=False)
class WeightRequest:
    """A setting that names a file of weights."""

    key: str
    source: str
    # The module that it is meant for, such as 'backbone'. Empty for the whole model.
    part: str = ''
    # None if it was not read.
    file: WeightFile | None = None
    # Whether only built-in code loads this part, and whether that code obeys the `prefix` of an init_cfg.
    is_built_in: bool = True
    takes_prefix: bool = False

    @property
    def is_for_the_runner(self) -> bool:
        """True for load_from and its like, which fill the whole model after it was initialised."""
        return '.' not in self.key


def asks_to_freeze(settings: Any) -> bool:
    """Whether a part of a config has a setting such as ``frozen_stages``, and has it on."""
    on = (key for key, value in walk_config(settings) if value is not False and value not in (-1, None))
    return any('frozen' in key or 'freeze' in key for key in on)


def within(tensors: Iterable[Tensor], part: str) -> list[Tensor]:
    """The tensors of this module, with the names that it gives them."""
    prefix = f'{part}.' if part else ''
    return [tensor._replace(name=tensor.name[len(prefix) :]) for tensor in tensors if tensor.name.startswith(prefix)]


@dataclass(frozen=True, eq=False)
class Weights:
    """A model that is about to train or to be tested."""

    # Its parameters.
    tensors: Sequence[Tensor]
    requests: Sequence[WeightRequest]
    # For each tensor whose values came from a file: that file.
    file_of: Mapping[str, WeightFile]
    is_testing: bool = False
    # The config key of the model, which is longer where a wrapper holds it.
    key: str = 'model'
    # The direct parts of the model that hold custom code.
    custom_parts: frozenset[str] = frozenset()
    # The parts whose code may have read weights in a way that we do not see.
    unseen_parts: frozenset[str] = frozenset()
    # False where we may have been imported only after the model was built.
    saw_the_start: bool = True
    backbone_takes_prefix: bool = False
    config: ConfigTree = field(default_factory=ConfigTree)

    @property
    def parts(self) -> list[str]:
        """The direct parts of the model that have parameters."""
        return list(dict.fromkeys(tensor.name.partition('.')[0] for tensor in self.tensors))

    def of(self, part: str) -> list[Tensor]:
        """The tensors of this module, with the names that the model gives them."""
        return [tensor for tensor in self.tensors if not part or f'{tensor.name}.'.startswith(f'{part}.')]

    def filled(self, part: str) -> list[Tensor]:
        """Empty unless some tensor proves that a file reached this module."""
        filled = [tensor for tensor in self.of(part) if tensor.name in self.file_of]
        return filled if any(tensor.is_telling for tensor in filled) else []

    def unfilled(self, part: str) -> list[Tensor]:
        filled = set(self.filled(part))
        return [tensor for tensor in self.of(part) if tensor not in filled]
