"""The user's modules that register classes: importing them, and naming those that a config still needs."""

from __future__ import annotations

import importlib
import os
import re
import sys
from types import ModuleType
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.common.wording import command_line, listing, short_path
from mmseg_guard.core.config_tree import type_name, walk_dicts
from mmseg_guard.core.dataset import TEST
from mmseg_guard.errors import CannotRun, describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.registries import find_class
from mmseg_guard.system.definitions import Definition, choose_modules, find_definitions, modules_that_run

_HEAD_KEY = re.compile(r'model\.(decode|auxiliary)_head(\.\d+)?')
# A module that makes a registry has imported one of these. Looking through all others would take 0.2 seconds.
_NEEDED_TO_MAKE_A_REGISTRY = ('Registry', 'mmcv', 'mmengine')
_MOST_CLASSES_SHOWN = 5
_MOST_FILES_SHOWN = 3
# What `--import` has named in this process.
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
            if _is_path(name):
                _import_path(name)
            else:
                importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise CannotRun(f'--import {name} failed: {describe_error(error)}') from error
        if name not in _imported:
            _imported.append(name)


def imported_modules() -> list[str]:
    """Those that ``--import`` has named, as it named them."""
    return list(_imported)


def custom_imports(config: Any) -> list[str]:
    """The modules that the config itself imports."""
    listed = (config.get('custom_imports') or {}).get('imports') or ()
    return [listed] if isinstance(listed, str) else list(listed)


def import_flags(config: Any = None) -> list[str]:
    """For the commands that we print, so that they know the same classes as this process."""
    modules = imported_modules()
    if config:
        modules += _imported_by_script(config)
    return _as_flags(modules)


def _as_flags(modules: Sequence[str]) -> list[str]:
    return [word for module in modules for word in ('--import', module)]


def registering_modules(config: Any) -> list[str]:
    """The modules that define the classes which this config names."""
    names = {type_name(part) for _, part in _parts_of(config)}
    names |= {part['constructor'] for _, part in walk_dicts(dict(config.items())) if _names_a_constructor(part)}
    classes = [table[name] for table in _registry_tables() for name in names if name in table]
    return sorted({str(getattr(found, '__module__', '')) for found in classes} - {''})


def _names_a_constructor(part: Mapping[str, Any]) -> bool:
    """As an optimizer's config may."""
    return isinstance(part.get('constructor'), str)


def _imported_by_script(config: Any) -> list[str]:
    """The working folder's modules that have registered a class of this config, though nothing that we know asked."""
    asked = [*custom_imports(config), *_imported, 'mmseg', 'mmseg_guard', '__main__']
    packages = {re.split(r'[./\\]', name)[0] for name in asked}
    paths = []
    for module in registering_modules(config):
        stem = os.path.join(*module.split('.'))
        used = getattr(sys.modules.get(module), '__file__', None)
        if used and module.split('.')[0] not in packages:
            files = (f'{stem}.py', os.path.join(stem, '__init__.py'))
            paths += [path for path in files if os.path.realpath(path) == os.path.realpath(used)]
    return modules_that_run(paths, os.getcwd())


def _typed_parts(key: str, value: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The dicts whose ``type`` is a name to look up, with their keys."""
    return ((at, part) for at, part in walk_dicts(value, key) if isinstance(part.get('type'), str))


def _parts_of(config: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for key, value in config.items():
        yield from _typed_parts(key, value)


def _registry_tables() -> list[Mapping[str, Any]]:
    """A model's parts come from a dozen registries, of mmcv, mmdet and the repository itself."""
    registries: list[Any] = []
    for module in list(sys.modules.values()):
        # A lazy module would import what it is asked for.
        if type(module) is not ModuleType or vars(module).keys().isdisjoint(_NEEDED_TO_MAKE_A_REGISTRY):
            continue
        for value in list(vars(module).values()):
            if type(value).__name__ == 'Registry' and not any(value is known for known in registries):
                registries.append(value)
    return [getattr(registry, 'module_dict', {}) for registry in registries]


def _names_in_any_registry() -> set[str]:
    return {name for table in _registry_tables() for name in table}


def _is_found(part: Mapping[str, Any]) -> bool:
    """Looking for it also imports what a registry loads only when asked."""
    return any(find_class(kind, part['type'], part.get('_scope_')) for kind in ('MODELS', 'DATASETS', 'TRANSFORMS'))


def _unregistered(config: Any) -> dict[str, str]:
    """By config key, the names in the model and in the training and validation sets that no registry has."""
    framework = installed()
    parts = list(_typed_parts('model', config.get('model')))
    for split, (key, dataset) in framework.dataset_configs(config).items():
        if split != TEST:
            parts += _typed_parts(key, dataset)
    known = _names_in_any_registry()
    with framework.scope(config):
        parts = [(key, part) for key, part in parts if type_name(part) not in known and not _is_found(part)]
    if parts:
        known = _names_in_any_registry()
    return {key: type_name(part) for key, part in parts if type_name(part) not in known}


def _advice(missing: Mapping[str, str], found: Mapping[str, Sequence[Definition]]) -> str:
    """``missing`` has names by config key."""
    first_keys: dict[str, str] = {}
    for key, name in missing.items():
        if name in found:
            first_keys.setdefault(name, key)
    lines = []
    for name, key in first_keys.items():
        files = listing((definition.path for definition in found[name]), _MOST_FILES_SHOWN)
        lines.append(f'{name} ({key}) is in {files}')
    if len(lines) > _MOST_CLASSES_SHOWN:
        lines[_MOST_CLASSES_SHOWN:] = [f'and {len(lines) - _MOST_CLASSES_SHOWN} more']
    if any(len(found[name]) > 1 for name in first_keys):
        lines.append('Only one file may register a name. If your train script imports another one, name that instead.')
    modules = choose_modules({name: found[name] for name in first_keys}, _names_in_any_registry())
    return '\n'.join(
        [
            'the config uses classes that are not registered, because their files were not imported:',
            *(f'  {line}' for line in lines),
            'Add this to your mmseg-guard command:',
            f'  {command_line(*_as_flags(modules))}',
            f'or add {listing(map(repr, modules))} to the list in custom_imports, in the config.',
        ]
    )


def require_registered(config: Any, heads_needed: bool) -> None:
    """Without the heads and the datasets no label can be checked. The other parts of the model can be done without."""
    missing = _unregistered(config)
    needed = {key: name for key, name in missing.items() if _HEAD_KEY.match(key) or not key.startswith('model')}
    if not needed:
        return
    found = find_definitions(set(missing.values()), os.getcwd())
    if any(name in found for name in needed.values()):
        raise CannotRun(_advice(missing, found))
    for key, name in needed.items():
        if heads_needed and _HEAD_KEY.fullmatch(key):
            raise CannotRun(
                f'{name} ({key}) is not registered, and no Python file in this folder registers it.\n'
                'Check its spelling. If your train script imports it from another place, add: --import MODULE'
            )


def missing_import(name: str) -> str:
    """Where the working folder registers this class, and the flag that imports it. Empty if it does not."""
    found = find_definitions([name], os.getcwd())
    if not found:
        return ''
    (module,) = choose_modules(found, _names_in_any_registry())
    path = next(definition.path for definition in found[name] if definition.module == module)
    return f'{name} is in {path}, which was not imported; add {command_line("--import", module)} to the command'


def advice_after(error: BaseException, config: Any) -> str:
    """For a run that has crashed. A registry raises KeyError, and spells the name that it lacks."""
    if config is None or not isinstance(error, KeyError):
        return ''
    words = set(re.findall(r'\w+', str(error))) - _names_in_any_registry()
    missing = {key: type_name(part) for key, part in _parts_of(config) if type_name(part) in words}
    if missing and 'mmseg' in sys.modules:
        missing.update(_unregistered(config))
    found = find_definitions(set(missing.values()), os.getcwd())
    return _advice(missing, found) if words & set(found) else ''
