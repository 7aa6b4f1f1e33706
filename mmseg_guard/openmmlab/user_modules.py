"""The user's modules that register classes: importing them, and naming those that a config still needs."""

from __future__ import annotations

import importlib
import os
import re
import sys
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import command_line, listing, short_path
from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import find_class, is_list
from mmseg_guard.system.definitions import Definition, find_definitions, modules_that_run

_HEAD_KEY = re.compile(r'model\.(decode|auxiliary)_head(\.\d+)?')
_SHOWN = 5
_imported: list[str] = []


def _import_path(path: str) -> None:
    """A file or a package. One that is not below the working folder is imported from its own folder."""
    stem = re.sub(r'(.__init__)?\.py$', '', short_path(path))
    if os.path.isabs(stem) or '.' in stem:
        folder, stem = os.path.split(os.path.abspath(stem))
        sys.path.append(folder)
    importlib.import_module(stem.replace(os.sep, '.'))


def _is_path(name: str) -> bool:
    return os.path.exists(name) and (name.endswith('.py') or os.sep in name or '/' in name)


def import_modules(names: Sequence[str]) -> None:
    """``names`` are those of ``--import``: modules, or their paths."""
    for name in names:
        try:
            (_import_path if _is_path(name) else importlib.import_module)(name)
        except (Exception, SystemExit) as error:
            raise CannotRun(f'--import {name} failed: {describe_error(error)}') from error
        if name not in _imported:
            _imported.append(name)


def import_flags(config: Any = None) -> list[str]:
    """For the commands that we print, so that they know the same classes as this process."""
    modules = [*_imported, *(_imported_by_script(config) if config else ())]
    return [word for module in modules for word in ('--import', module)]


def _imported_by_script(config: Any) -> list[str]:
    """The working folder's modules that have registered a class of this config, though nothing that we know asked."""
    asked = (config.get('custom_imports') or {}).get('imports') or ()
    asked = [*([asked] if isinstance(asked, str) else asked), *_imported, 'mmseg', 'mmseg_guard', '__main__']
    packages = {re.split(r'[./\\]', name)[0] for name in asked}
    names = {type_name(part) for key in config for _, part in _typed_parts(key, config[key])}
    classes = [table[name] for table in _registry_tables() for name in names if name in table]
    paths = []
    for module in sorted({str(getattr(found, '__module__', '')) for found in classes}):
        stem, used = os.path.join(*module.split('.')), getattr(sys.modules.get(module), '__file__', None)
        if used and module.split('.')[0] not in packages:
            files = (f'{stem}.py', os.path.join(stem, '__init__.py'))
            paths += [path for path in files if os.path.realpath(path) == os.path.realpath(used)]
    return modules_that_run(paths, os.getcwd())


def _typed_parts(key: str, value: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(value, Mapping):
        if isinstance(value.get('type'), str):
            yield key, value
        for name, item in value.items():
            yield from _typed_parts(f'{key}.{name}', item)
    elif is_list(value):
        for index, item in enumerate(value):
            yield from _typed_parts(f'{key}.{index}', item)


def _registry_tables() -> list[Mapping[str, Any]]:
    """A model's parts come from a dozen registries, of mmcv, mmdet and the repository itself."""
    modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
    values = (value for module in modules for value in list(vars(module).values()))
    registries = {id(value): value for value in values if type(value).__name__ == 'Registry'}
    return [getattr(registry, 'module_dict', {}) for registry in registries.values()]


def _names_in_any_registry() -> set[str]:
    return {name for table in _registry_tables() for name in table}


def _is_found(part: Mapping[str, Any]) -> bool:
    """Looking for it also imports what a registry loads only when asked."""
    return any(find_class(kind, part['type'], part.get('_scope_')) for kind in ('MODELS', 'DATASETS', 'TRANSFORMS'))


def _unregistered(config: Any) -> dict[str, str]:
    """By config key, the names in the model and in the training and validation sets that no registry has."""
    framework = installed()
    roots = [entry for split, entry in framework.dataset_configs(config).items() if split != TEST]
    parts = [part for root in [('model', config.get('model')), *roots] for part in _typed_parts(*root)]
    known = _names_in_any_registry()
    with framework.scope(config):
        parts = [(key, part) for key, part in parts if type_name(part) not in known and not _is_found(part)]
    known = _names_in_any_registry() if parts else known
    return {key: type_name(part) for key, part in parts if type_name(part) not in known}


def _advice(missing: Mapping[str, str], found: Mapping[str, Sequence[Definition]]) -> str:
    """``missing`` has names by config key."""
    keys = {name: key for key, name in reversed(list(missing.items())) if name in found}
    names = [name for name in dict.fromkeys(missing.values()) if name in keys]
    lines = [f'{name} ({keys[name]}) is in {listing((item.path for item in found[name]), 3)}' for name in names]
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f'and {len(lines) - _SHOWN} more']
    modules = list(dict.fromkeys(found[name][0].module for name in names))
    flags = command_line(*(word for module in modules for word in ('--import', module)))
    return '\n'.join(
        [
            'the config uses classes that are not registered, because their files were not imported:',
            *(f'  {line}' for line in lines),
            'Add this to your mmseg-guard command:',
            f'  {flags}',
            f'or add {listing(map(repr, modules))} to the list in custom_imports, in the config.',
        ]
    )


def require_registered(config: Any, heads_needed: bool) -> None:
    """Without the heads and the datasets no label can be checked. The other parts of the model can be done without."""
    missing = _unregistered(config)
    needed = {key: name for key, name in missing.items() if _HEAD_KEY.match(key) or not key.startswith('model')}
    found = find_definitions(set(missing.values()), os.getcwd()) if needed else {}
    if any(name in found for name in needed.values()):
        raise CannotRun(_advice(missing, found))
    for key, name in needed.items():
        if heads_needed and _HEAD_KEY.fullmatch(key):
            raise CannotRun(
                f'{name} ({key}) is not registered, and no Python file in this folder registers it.\n'
                'Check its spelling. If your train script imports it from another place, add: --import MODULE'
            )


def advice_after(error: BaseException, config: Any) -> str:
    """For a run that has crashed. A registry raises KeyError, and spells the name that it lacks."""
    if config is None or not isinstance(error, KeyError):
        return ''
    words = set(re.findall(r'\w+', str(error))) - _names_in_any_registry()
    parts = (part for key, value in config.items() for part in _typed_parts(key, value))
    missing = {key: type_name(part) for key, part in parts if type_name(part) in words}
    if missing and 'mmseg' in sys.modules:
        missing.update(_unregistered(config))
    found = find_definitions(set(missing.values()), os.getcwd())
    return _advice(missing, found) if words & set(found) else ''
