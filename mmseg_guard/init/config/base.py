"""Finding the config that --base names."""

from __future__ import annotations

import difflib
import glob
import importlib
import os
import re

from mmseg_guard.common.wording import command_line
from mmseg_guard.errors import CannotRun

_SUGGESTIONS = 6
# Below difflib's default, since 0.x and 1.x order the parts of a name differently.
_LEAST_LIKENESS = 0.4


def _config_name(path: str) -> str:
    return re.sub(r'\.py$', '', os.path.basename(path))


def _family(path: str) -> str:
    """The model that a config's folder is named for."""
    return os.path.basename(os.path.dirname(path))


def _shipped() -> dict[str, str]:
    """By name. They lie inside an installed mmseg, and beside a checkout of it."""
    package = os.path.dirname(str(importlib.import_module('mmseg').__file__))
    folders = (os.path.join(os.path.dirname(package), 'configs'), os.path.join(package, '.mim', 'configs'))
    paths = []
    for folder in folders:
        paths += glob.glob(os.path.join(glob.escape(folder), '*', '*.py'))
    return {_config_name(path): path for path in sorted(paths) if _family(path) != '_base_'}


def _suggestions(name: str, shipped: dict[str, str]) -> list[str]:
    """For a model's name, one config per backbone. Otherwise the nearest names, since 0.x and 1.x spell them apart."""
    family = [known for known, path in shipped.items() if _family(path) == name.lower()]
    by_backbone = {tuple(known.split('_')[:2]): known for known in sorted(family, reverse=True)}
    if by_backbone:
        return sorted(by_backbone.values())[:_SUGGESTIONS]
    return difflib.get_close_matches(name, shipped, _SUGGESTIONS, _LEAST_LIKENESS)


def find_base(wanted: str) -> str:
    """The path for a path, a shipped config's name, or mmengine's ``mmseg::folder/name.py``."""
    if os.path.isfile(wanted):
        return wanted
    shipped = _shipped()
    without_package = wanted.rpartition('::')[2]
    name = _config_name(without_package)
    # A mistyped path to the user's own edited copy must not silently become the built-in config.
    if name in shipped and shipped[name].replace(os.sep, '/').endswith((without_package, f'{wanted}.py')):
        return shipped[name]
    lines = [f'--base {command_line(wanted)} is not a file, and not the name of a config that this mmseg ships']
    nearest = _suggestions(name, shipped)
    if nearest:
        lines += ['These are some of its configs:', *(f'  --base {known}' for known in nearest)]
    elif not shipped:
        lines.append('This mmseg was installed without its configs, so give a path.')
    raise CannotRun('\n'.join(lines))
