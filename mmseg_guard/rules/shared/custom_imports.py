"""Whether a config imports our classes, and the line that would make it."""

from __future__ import annotations

from typing import Any, Mapping

from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.run import RunSpec

PLUGIN = 'mmseg_guard'
_OUR_CLASSES = ('BinarizeMask', 'RemapLabels', 'LabelCheck', 'SafePad', 'IgnoreAwareCrossEntropyLoss', 'SegGuardHook')


def imported_modules(config: Mapping[str, Any]) -> list[str]:
    """What the config's custom_imports names."""
    imports = (config.get('custom_imports') or {}).get('imports') or []
    return [imports] if isinstance(imports, str) else list(imports)


def imports_plugin(config: Mapping[str, Any]) -> bool:
    return any(name.partition('.')[0] == PLUGIN for name in imported_modules(config))


def import_advice(spec: RunSpec) -> str:
    """For a help that adds one of our classes. Empty where the config imports them already."""
    if not spec.config or imports_plugin(spec.config):
        return ''
    line = f'custom_imports = dict(imports={[*imported_modules(spec.config), PLUGIN]!r})'
    return f'put this line in the config, so that mmseg finds the classes of {PLUGIN}:\n  {line}'


def our_parts(config: Any) -> list[ConfigPart]:
    """Where the config names one of our classes."""
    tree = ConfigTree.of(config)
    return [part for name in tree.settings for part in tree.parts(name) if part.name in _OUR_CLASSES]
