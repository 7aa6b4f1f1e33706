"""Finding classes in the registries of mmseg 0.x and 1.x, and adding ours."""

from __future__ import annotations

from typing import Any

from mmseg_guard.openmmlab.which_mmseg import mmseg_major


def add_to(registry: Any, *classes: type) -> None:
    """Register these classes, unless the registry has their names already."""
    for entry in classes:
        if entry.__name__ not in registry.module_dict:
            registry.register_module(module=entry)


def find_class(registry: str, name: Any, scope: str | None = None) -> type | None:
    """The class that a config's ``type`` stands for, if it can be imported.

    ``registry`` is MODELS, DATASETS, TRANSFORMS, METRICS or HOOKS.
    """
    if not isinstance(name, str):
        return name if isinstance(name, type) else None
    try:
        if mmseg_major() == 0:
            return _in_mmcv(registry, name)
        return _in_mmengine(registry, name, scope)
    except Exception:
        return None


def _in_mmengine(registry: str, name: str, scope: str | None) -> Any:
    import mmengine.registry
    import mmseg.registry

    with getattr(mmengine.registry, registry).switch_scope_and_registry(scope) as scoped:
        return scoped.get(name) or getattr(mmseg.registry, registry).get(name)


def _in_mmcv(registry: str, name: str) -> Any:
    for table in _mmcv_registries(registry):
        found = table.get(name)
        if found is not None:
            return found
    return None


def _mmcv_registries(name: str) -> tuple[Any, ...]:
    """The registries of 0.x that hold what 1.x keeps in the one with this name."""
    if name == 'MODELS':
        from mmseg.models.builder import HEADS, LOSSES, SEGMENTORS

        return HEADS, LOSSES, SEGMENTORS
    from mmcv.runner import HOOKS
    from mmseg.datasets.builder import DATASETS, PIPELINES

    return {'DATASETS': (DATASETS,), 'TRANSFORMS': (PIPELINES,), 'HOOKS': (HOOKS,)}.get(name, ())
