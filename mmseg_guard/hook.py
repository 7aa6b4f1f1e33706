"""The hook that the two config lines name."""

from __future__ import annotations

import importlib.util

from mmseg_guard.openmmlab.framework import installed, mmcv_major


def _trains_with_mmcv_1() -> bool:
    """mmengine can be installed beside mmseg 0.x, so it does not tell."""
    if importlib.util.find_spec('mmseg'):
        return installed().major == 0
    return importlib.util.find_spec('mmcv') is not None and mmcv_major() < 2


def hook_class() -> type:
    """The hook for the runner that this installation trains with."""
    if _trains_with_mmcv_1():
        from mmseg_guard.guard import v0

        return v0.SegGuardHook
    from mmseg_guard.guard import v1

    return v1.SegGuardHook
