"""Registering with mmengine, mmcv and mmseg, whichever of them is imported, and whenever.

Importing them here would cost `mmseg-guard scan` seconds and would fail where they are absent. So each registration
waits until its framework's module has been imported by someone else.
"""

from __future__ import annotations

import importlib
import importlib.util
import warnings
from types import ModuleType
from typing import Any, Callable

import wrapt

from mmseg_guard.openmmlab.registries import add_to
from mmseg_guard.openmmlab.which_mmseg import mmcv_major, mmseg_major


def hook_class() -> type:
    """The hook for the runner that this installation trains with."""
    if _trains_with_mmcv_1():
        from mmseg_guard.guard import v0

        return v0.SegGuardHook
    from mmseg_guard.guard import v1

    return v1.SegGuardHook


def _trains_with_mmcv_1() -> bool:
    """mmengine can be installed beside mmseg 0.x, so it does not tell."""
    if importlib.util.find_spec('mmseg'):
        return mmseg_major() == 0
    return importlib.util.find_spec('mmcv') is not None and mmcv_major() < 2


def _add_transforms(registry: Any) -> None:
    from mmseg_guard.transforms import TRANSFORMS

    add_to(registry, *TRANSFORMS)


def _add_to_mmengine(registries: ModuleType) -> None:
    _add_transforms(registries.TRANSFORMS)
    # mmengine's configs work without torch; its hooks do not.
    if importlib.util.find_spec('torch'):
        hooks = importlib.import_module('mmseg_guard.guard.v1')
        # That module may be what is importing mmengine. It then registers its class itself.
        if hasattr(hooks, 'SegGuardHook'):
            add_to(registries.HOOKS, hooks.SegGuardHook)


def _add_to_datasets(datasets: ModuleType) -> None:
    if mmseg_major() == 0:
        from mmseg_guard.guard.evaluation import correct_evaluation_labels

        _add_transforms(datasets.PIPELINES)
        correct_evaluation_labels(datasets.CustomDataset)


def _add_to_models(models: ModuleType) -> None:
    if mmseg_major() > 0:
        importlib.import_module('mmseg_guard.openmmlab.losses_v1')


def _add_to_mmcv_utils(utils: ModuleType) -> None:
    # Only mmcv 1.x has it.
    if hasattr(utils, 'Config'):
        from mmseg_guard.guard.loaded_configs import remember_configs

        remember_configs(utils.Config)


# The hook and loss modules register their own class, because they may be what imports the framework.
_ACTIONS: dict[str, Callable[[ModuleType], object]] = {
    'mmengine': lambda module: _add_to_mmengine(module.registry),
    # A name with the prefix "mmseg." is not looked up in mmengine's root registry.
    'mmseg.registry': _add_to_mmengine,
    'mmcv.utils': _add_to_mmcv_utils,
    'mmcv.runner': lambda module: importlib.import_module('mmseg_guard.guard.v0'),
    'mmseg.datasets': _add_to_datasets,
    'mmseg.models': _add_to_models,
}


def _act(module: ModuleType) -> None:
    try:
        _ACTIONS[module.__name__](module)
    except Exception as error:
        warnings.warn(f'mmseg_guard could not register with {module.__name__}: {error!r}', stacklevel=1)


def register() -> None:
    """Run each action now if its module is imported, and otherwise when it is."""
    for name in _ACTIONS:
        wrapt.register_post_import_hook(_act, name)
