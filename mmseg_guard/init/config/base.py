"""Finding the config that --base names."""

from __future__ import annotations

import difflib
import glob
import importlib
import os

from mmseg_guard.common.wording import command_line
from mmseg_guard.errors import CannotRun

_SUGGESTIONS = 6


def _shipped() -> dict[str, str]:
    """By name. They lie inside an installed mmseg, and beside a checkout of it."""
    package = os.path.dirname(str(importlib.import_module('mmseg').__file__))
    folders = (os.path.join(os.path.dirname(package), 'configs'), os.path.join(package, '.mim', 'configs'))
    paths = (path for folder in folders for path in glob.glob(os.path.join(glob.escape(folder), '*', '*.py')))
    return {
        os.path.basename(path)[: -len('.py')]: path
        for path in sorted(paths)
        if os.path.basename(os.path.dirname(path)) != '_base_'
    }


def _suggestions(name: str, shipped: dict[str, str]) -> list[str]:
    """For a model's name, one config per backbone. Otherwise the nearest names, since 0.x and 1.x spell them apart."""
    family = [known for known, path in shipped.items() if os.path.basename(os.path.dirname(path)) == name.lower()]
    by_backbone = {tuple(known.split('_')[:2]): known for known in sorted(family, reverse=True)}
    return sorted(by_backbone.values())[:_SUGGESTIONS] or difflib.get_close_matches(name, shipped, _SUGGESTIONS, 0.4)


def find_base(wanted: str) -> str:
    if os.path.isfile(wanted):
        return wanted
    shipped = _shipped()
    name = os.path.basename(wanted.rpartition('::')[2])
    name = name[: -len('.py')] if name.endswith('.py') else name
    # A mistyped path to the user's own edited copy must not silently become the stock config.
    if name in shipped and shipped[name].replace(os.sep, '/').endswith((wanted.rpartition('::')[2], f'{wanted}.py')):
        return shipped[name]
    lines = [f'--base {command_line(wanted)} is not a file, and not the name of a config that this mmseg ships']
    nearest = _suggestions(name, shipped)
    if nearest:
        lines += ['These are some of its configs:', *(f'  --base {known}' for known in nearest)]
    elif not shipped:
        lines.append('This mmseg was installed without its configs, so give a path.')
    raise CannotRun('\n'.join(lines))
