"""One view of a part of a run, whether we hold its config, the built object, or both."""

from __future__ import annotations

import inspect
import os
from typing import Any, Collection, Mapping

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.openmmlab.framework import installed

_BUILT_IN_PACKAGES = ('mmseg', 'mmcv', 'mmengine', 'mmdet', 'mmseg_guard', 'torch')


def _is_built_in(cls: type) -> bool:
    return cls.__module__.split('.')[0] in _BUILT_IN_PACKAGES


def find_class(registry: str, name: Any, scope: str | None = None) -> type | None:
    """The class that a config's ``type`` stands for, if it can be imported."""
    if not isinstance(name, str):
        return name if isinstance(name, type) else None
    try:
        return installed().find_class(registry, name, scope)
    except Exception:
        return None


def is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or type(value).__name__ == 'ModuleList'


class Component:
    """The built object outranks the config, and the config outranks the class's defaults."""

    def __init__(self, key: str, config: Any = None, built: Any = None, registry: str = 'MODELS') -> None:
        self.key, self.built, self._registry = key, built, registry
        # What the config has under this key, which may be a list.
        self.spelt = config
        self.config: Mapping[str, Any] = config if isinstance(config, Mapping) else {}
        self.cls = (
            type(built)
            if built is not None
            else find_class(registry, self.config.get('type'), self.config.get('_scope_'))
        )
        self.name = self.cls.__name__ if self.cls else type_name(self.config)

    @property
    def is_built_in(self) -> bool:
        return self.cls is not None and _is_built_in(self.cls)

    def is_a(self, *names: str) -> bool:
        return self.name in names or any(base.__name__ in names for base in getattr(self.cls, '__mro__', ()))

    def definers(self, *methods: str) -> set[str]:
        """The names of the classes whose version of these methods is used."""
        lineage = getattr(self.cls, '__mro__', ())
        return {next((base.__name__ for base in lineage if method in vars(base)), '') for method in methods} - {''}

    def runs_only(self, known: Collection[str], *methods: str) -> bool:
        """Whether these methods all come from upstream's classes of these names. A fork's mmseg/ holds others too."""
        lineage = getattr(self.cls, '__mro__', ())
        used = {next((base for base in lineage if method in vars(base)), None) for method in methods}
        return all(base.__name__ in known and _is_built_in(base) for base in used if base)

    def get(self, name: str, default: Any = None) -> Any:
        if self.built is not None and hasattr(self.built, name):
            return getattr(self.built, name)
        if name in self.config:
            return self.config[name]
        for base in getattr(self.cls, '__mro__', ())[:-1]:
            parameter = inspect.signature(base.__init__).parameters.get(name)
            if parameter and parameter.default is not parameter.empty:
                return parameter.default
        return default

    def children(self, name: str, registry: str = '') -> list[Component]:
        """The one part, or the list of parts, under ``name``."""
        key = f'{self.key}.{name}' if self.key else name
        config = self.config.get(name) if self.built is not None else self.get(name)
        return parts(key, config, getattr(self.built, name, None), registry or self._registry)


def parts(key: str, config: Any, built: Any, registry: str) -> list[Component]:
    """Pair built objects with their configs. Keys follow the config's shape, which is what the user edits."""
    configs = list(config) if is_list(config) else [] if config is None else [config]
    objects = list(built) if is_list(built) else [] if built is None else [built]
    numbered = is_list(config) or (config is None and is_list(built))
    if objects and len(objects) != len(configs):
        configs, numbered = [None] * len(objects), is_list(built)
    return [
        Component(f'{key}.{index}' if numbered else key, entry, objects[index] if objects else None, registry)
        for index, entry in enumerate(configs)
    ]


def is_bare_string(classes: Any) -> bool:
    """A class list may be the name of a file. Any other string is a tuple that lacks its comma."""
    return isinstance(classes, str) and not os.path.isfile(classes)
