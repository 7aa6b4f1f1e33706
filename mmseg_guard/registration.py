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


def add_to(registry: Any, *classes: type) -> None:
    for entry in classes:
        if entry.__name__ not in registry.module_dict:
            registry.register_module(module=entry)


def add_transforms(registry: Any) -> None:
    add_to(registry, *importlib.import_module('mmseg_guard.transforms').TRANSFORMS)


def _add_to_mmengine(registries: ModuleType) -> None:
    add_transforms(registries.TRANSFORMS)
    # mmengine's configs work without torch; its hooks do not.
    if importlib.util.find_spec('torch'):
        hook = getattr(importlib.import_module('mmseg_guard.guard.v1'), 'SegGuardHook', None)
        add_to(registries.HOOKS, *filter(None, [hook]))


def _add_to_datasets(datasets: ModuleType) -> None:
    from mmseg_guard.openmmlab.framework import installed

    if installed().major == 0:
        from mmseg_guard.openmmlab import evaluation_v0

        add_transforms(datasets.PIPELINES)
        evaluation_v0.patch_dataset_class(datasets.CustomDataset)


def _add_to_models(models: ModuleType) -> None:
    from mmseg_guard.openmmlab.framework import installed

    if installed().major > 0:
        importlib.import_module('mmseg_guard.openmmlab.losses_v1')


# The hook and loss modules register their own class, because they may be what imports the framework.
_ACTIONS: dict[str, Callable[[ModuleType], object]] = {
    'mmengine': lambda module: _add_to_mmengine(module.registry),
    # A name with the prefix "mmseg." is not looked up in mmengine's root registry.
    'mmseg.registry': _add_to_mmengine,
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
    for name in _ACTIONS:
        wrapt.register_post_import_hook(_act, name)
