"""The configs of mmcv 1.x that are still in use. mmseg 0.x tells a dataset nothing of the config that it came from."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from mmseg_guard.guard.patches import PERMANENT

_configs: weakref.WeakSet[Any] = weakref.WeakSet()


def _remember(create: Callable[..., None], config: Any, *arguments: Any, **keywords: Any) -> None:
    create(config, *arguments, **keywords)
    _configs.add(config)


def remember_configs(config_class: type) -> None:
    """From now on. A config imports us before it is made, so one that has the two lines is remembered."""
    PERMANENT.config_creation(config_class, _remember)


def loaded_configs() -> list[Any]:
    """Those that describe data."""
    return [config for config in _configs if 'data' in config]
