"""Choosing the module that spells a new config for the installed mmseg."""

from __future__ import annotations

from typing import Any

from mmseg_guard.init.config import v0, v1
from mmseg_guard.openmmlab.framework import installed


def config_writer() -> Any:
    return v0 if installed().major == 0 else v1
