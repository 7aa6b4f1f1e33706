"""One view of a part of a run, whether we hold its config, the built object, or both."""

from __future__ import annotations

import inspect
import os
from typing import Any, Collection, Mapping

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.openmmlab.read import built_in
from mmseg_guard.openmmlab.registries import find_class


def is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or type(value).__name__ == 'ModuleList'


class Component:
    """The built object outranks the config, and the config outranks the class's defaults."""

    def __init__(self, key: str, config: Any = None, built: Any = None, registry: str = 'MODELS') -> None:
        self.key = key
        self.built = built
        self._registry = registry
        # What the config has under this key, which may be a list.
        self.in_config = config
        self.config: Mapping[str, Any] = config if isinstance(config, Mapping) else {}
        self.cls: type | None = type(built)
        if built is None:
            self.cls = find_class(registry, self.config.get('type'), self.config.get('_scope_'))
        self.name = self.cls.__name__ if self.cls else type_name(self.config)

    @property
    def _lineage(self) -> tuple[type, ...]:
        return getattr(self.cls, '__mro__', ())

    @property
    def is_built_in(self) -> bool:
        """Whether all its code is."""
        return isinstance(self.cls, type) and built_in.is_built_in(self.cls)

    def is_a(self, *names: str) -> bool:
        """Whether its class, or a base of it, has one of these names."""
        return self.name in names or any(base.__name__ in names for base in self._lineage)

    def definers(self, *attributes: str) -> set[str]:
        """The names of the classes whose version of these attributes is used."""
        names = set()
        for attribute in attributes:
            owners = [base.__name__ for base in self._lineage if attribute in vars(base)]
            names.update(owners[:1])
        return names

    def runs_built_in(self, *methods: str) -> bool:
        """Whether these methods are built in, as far as it has them."""
        replaced = [getattr(self.built, '__dict__', {}).get(method) for method in methods]
        in_class = not isinstance(self.cls, type) or built_in.runs_built_in(self.cls, methods)
        return in_class and all(map(built_in.is_built_in_function, replaced))

    def runs_only(self, known: Collection[str], *methods: str) -> bool:
        """Whether these methods are built in, and come from classes whose ways we know."""
        return self.definers(*methods) <= set(known) and self.runs_built_in(*methods)

    def get(self, name: str, default: Any = None) -> Any:
        """The value of one of its arguments."""
        if self.built is not None and hasattr(self.built, name):
            return getattr(self.built, name)
        if name in self.config:
            return self.config[name]
        for base in self._lineage[:-1]:
            parameter = inspect.signature(base.__init__).parameters.get(name)  # type: ignore[misc]
            if parameter and parameter.default is not parameter.empty:
                return parameter.default
        return default

    def children(self, name: str, registry: str = '') -> list[Component]:
        """The one part, or the list of parts, under ``name``."""
        key = f'{self.key}.{name}' if self.key else name
        config = self.get(name) if self.built is None else self.config.get(name)
        return parts(key, config, getattr(self.built, name, None), registry or self._registry)

    def child(self, name: str) -> Component | None:
        """The first part under ``name``."""
        return next(iter(self.children(name)), None)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if is_list(value) else [value]


def parts(key: str, config: Any, built: Any, registry: str) -> list[Component]:
    """Pair built objects with their configs. Keys follow the config's shape, which is what the user edits."""
    configs, objects = _as_list(config), _as_list(built)
    is_numbered = is_list(config)
    if not objects:
        objects = [None] * len(configs)
    elif len(objects) != len(configs):
        configs = [None] * len(objects)
        is_numbered = is_list(built)
    keys = [f'{key}.{index}' for index in range(len(configs))] if is_numbered else [key]
    return [Component(*entry, registry) for entry in zip(keys, configs, objects)]


def is_bare_string(classes: Any) -> bool:
    """A class list may be the name of a file. Any other string is a tuple that lacks its comma."""
    return isinstance(classes, str) and not os.path.isfile(classes)
