"""A config as plain dicts and lists, addressed by dotted keys."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, NamedTuple


class ConfigPart(NamedTuple):
    """A dict of the config that has a ``type``."""

    key: str
    # The class name, without its scope or module.
    name: str
    arguments: Mapping[str, Any]

    @property
    def holder(self) -> str:
        """The key of the list or dict that holds this part."""
        return self.key.rpartition('.')[0]

    def __str__(self) -> str:
        return f'{self.name} ({self.key})'


@dataclass(frozen=True)
class ConfigTree:
    """Empty, and so false, where the config is not known."""

    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Any) -> ConfigTree:
        """``config`` is a loaded Config, a dict or None."""
        return cls({name: config[name] for name in config or ()})

    def __bool__(self) -> bool:
        return bool(self.settings)

    def get(self, key: str, default: Any = None) -> Any:
        """The value at a dotted key. ``default`` where it is absent or None."""
        value: Any = self.settings
        for name in key.split('.'):
            value = dict(_children(value)).get(name)
        return default if value is None else value

    def parts(self, key: str) -> Iterator[ConfigPart]:
        """The part at ``key``, if it is one, and every part below it, in the config's order."""
        return _parts(key, self.get(key))

    def part(self, key: str) -> ConfigPart | None:
        """The innermost part that is at ``key`` or above it."""
        while key:
            value = self.get(key)
            if isinstance(value, Mapping) and 'type' in value:
                return next(_parts(key, value))
            key = key.rpartition('.')[0]
        return None


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((str(name), item) for name, item in value.items())
    elif isinstance(value, (list, tuple)):
        yield from ((str(index), item) for index, item in enumerate(value))


def walk_config(config: Any, key: str = '') -> Iterator[tuple[str, Any]]:
    """Every value at or below ``config`` with its dotted key, parents first. ``key`` is that of ``config`` itself."""
    yield key, config
    for name, item in _children(config):
        yield from walk_config(item, f'{key}.{name}' if key else name)


def walk_dicts(config: Any, key: str = '') -> Iterator[tuple[str, Any]]:
    """As ``walk_config``, for the dicts alone."""
    return ((at, value) for at, value in walk_config(config, key) if isinstance(value, Mapping))


def type_name(config: Any) -> str:
    """A config's ``type`` without scope or module. Empty if it has none."""
    kind = config.get('type', '') if isinstance(config, Mapping) else ''
    if isinstance(kind, str):
        return kind.rpartition('.')[2]
    return getattr(kind, '__name__', '')


def _parts(key: str, config: Any) -> Iterator[ConfigPart]:
    for at, value in walk_dicts(config, key):
        if 'type' in value:
            yield ConfigPart(at, type_name(value) or str(value['type']), value)
