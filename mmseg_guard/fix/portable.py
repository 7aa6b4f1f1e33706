"""What lets a written config move with its project, and predict where we are not installed."""

from __future__ import annotations

import os
from typing import Any, Callable, Iterable, Mapping

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.fix.config_text import Code, comment, literal
from mmseg_guard.fix.settings import with_value
from mmseg_guard.openmmlab.read.components import is_list
from mmseg_guard.rules.shared.custom_imports import PLUGIN, imported_modules, imports_plugin, our_parts

_ROOT, _HAS_GUARD = 'project_root', 'has_guard'
# mmseg joins these to the data_root of their dataset, unless they are absolute.
_BELOW_DATA_ROOT = ('img_dir', 'ann_dir', 'split', 'ann_file', 'img_path', 'seg_map_path')
_OTHER_PATHS = ('data_root', 'classes', 'class_weight', 'load_from', 'resume_from', 'pretrained', 'checkpoint')
_OUR_LOSS, _STOCK_LOSS = 'IgnoreAwareCrossEntropyLoss', 'CrossEntropyLoss'
_ASK_FOR_THE_GUARD = f"""try:
    {_HAS_GUARD} = bool(__import__('{PLUGIN}'))
except ImportError:
    {_HAS_GUARD} = False"""


def is_in_an_environment(path: str) -> bool:
    """Such a file is somewhere else on every machine, and changes with each upgrade."""
    return not {'site-packages', 'dist-packages'}.isdisjoint(os.path.realpath(path).split(os.sep))


def _above(folder: str) -> Iterable[str]:
    """The folder itself, and then each that holds it."""
    while True:
        yield folder
        if os.path.dirname(folder) == folder:
            return
        folder = os.path.dirname(folder)


def _is_a_project(folder: str) -> bool:
    """The home folder, and those such as /mnt or /data, hold many."""
    return len(list(_above(folder))) > 2 and folder != os.path.realpath(os.path.expanduser('~'))


class Project:
    """The folder that holds a written config and its data. Paths inside it are written from the config's own place."""

    def __init__(self, out: str, given: Iterable[str]) -> None:
        """``given`` are the paths that the user has named, as they were typed."""
        self._out = os.path.realpath(out)
        above = list(_above(self._out))
        # A repository is the project. Failing that, it is the working folder.
        named = [folder for folder in above if os.path.exists(os.path.join(folder, '.git'))][:1]
        named = named or [folder for folder in above[1:] if folder == os.getcwd()]
        shared = [self._shared_with(path) for path in given if not (named and os.path.isabs(path))]
        candidates = [above[1], *named, *filter(_is_a_project, filter(None, shared))]
        self._limit = min((folder for folder in candidates if folder != above[-1]), key=len, default=self._out)
        # The smallest folder that holds all paths that were written.
        self._root = self._out

    def _shared_with(self, path: str) -> str:
        """The nearest folder that holds both it and the config. Empty on another drive."""
        path = os.path.abspath(path)
        return next((folder for folder in _above(self._out) if folder in _above(path)), '')

    def _inside(self, path: str) -> str:
        """The absolute path, if it lies in the project. A link in the project stays a link."""
        spellings = (os.path.abspath(path), os.path.realpath(path))
        return next((one for one in spellings if self._limit in _above(one)), '')

    def holds(self, path: str) -> bool:
        return bool(self._inside(path)) and not is_in_an_environment(path)

    def path_from_the_config(self, path: str) -> str:
        """For ``_base_``, which mmseg itself reads from the config's place."""
        return os.path.relpath(self._inside(path), self._out).replace(os.sep, '/')

    def anchored(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings with each path of the project as code. Other relative paths become absolute."""
        # Those of an earlier config of ours are values by now, and would undo the new ones.
        settings = {name: value for name, value in settings.items() if name not in (_ROOT, _HAS_GUARD)}
        found: list[str] = []
        _with_paths(settings, found.append)
        inside = [self._shared_with(self._inside(path)) for path in found if self.holds(path)]
        self._root = min([self._out, *inside], key=len)
        return _with_paths(settings, self._code_for)

    def inherited(self, base: Mapping[str, Any]) -> Mapping[str, Any]:
        """``base`` in the words of ``anchored``, as far as a config of ours has made it portable already."""
        if _HAS_GUARD in base:
            base = without_lock_in(base)
        if _ROOT in base:
            base = _with_paths(base, lambda path: self._code_for(path) if os.path.isabs(path) else None)
        return base

    def _code_for(self, path: str) -> str:
        if not self.holds(path):
            return os.path.abspath(path)
        below = os.path.relpath(self._inside(path), self._root).replace(os.sep, '/')
        return Code(_ROOT if below == os.curdir else f'{_ROOT} + {literal("/" + below)}')

    def preamble(self, body: str) -> list[str]:
        """The lines that define the names which ``body``, the rest of the config, uses."""
        lines = []
        if _ROOT in body:
            up = os.path.relpath(self._root, self._out).replace(os.sep, '/')
            # mmseg pastes the folder's name into the text, and the name may hold quotes.
            place = f'"""{{{{ fileDirname }}}}/{up}"""'
            lines += ['', comment('Paths start from the place of this file, so the project can move as a whole.')]
            lines.append(f"{_ROOT} = __import__('os').path.realpath({place})")
        if _HAS_GUARD in body:
            lines += ['', comment('Predicting works without mmseg_guard. Training needs it.'), _ASK_FOR_THE_GUARD]
        return lines


def _with_paths(value: Any, change: Callable[[str], str | None], key: str = '', has_data_root: bool = False) -> Any:
    """A copy in which ``change`` has been given each path that exists. Where it gives None, the path stays."""
    if isinstance(value, Mapping):
        # In 1.x the folders stand one level below their data_root.
        has_data_root = bool(value.get('data_root')) or (has_data_root and key == 'data_prefix')
        return {name: _with_paths(item, change, name, has_data_root) for name, item in value.items()}
    # A list of class names is no list of files.
    if is_list(value) and key != 'classes':
        return type(value)(_with_paths(item, change, key, has_data_root) for item in value)
    if not isinstance(value, str) or key not in (*_BELOW_DATA_ROOT, *_OTHER_PATHS) or not os.path.exists(value):
        return value
    follows_its_root = key in _BELOW_DATA_ROOT and has_data_root and not os.path.isabs(value)
    return value if follows_its_root else change(value) or value


def without_lock_in(settings: Any) -> Any:
    """The settings such that the model is built without us. What trains it still names our classes, and so fails."""
    if not imports_plugin(settings):
        return settings
    if not settings['custom_imports'].get('allow_failed_imports'):
        # The failed import of another module must not pass unseen where the config trains.
        is_ours_alone = imported_modules(settings) == [PLUGIN]
        settings = with_value(
            settings, 'custom_imports.allow_failed_imports', is_ours_alone or Code(f'not {_HAS_GUARD}')
        )
    losses = [part for part in ConfigTree(settings).parts('model') if part.name == _OUR_LOSS]
    for loss in losses:
        settings = with_value(settings, f'{loss.key}.type', Code(f'{_OUR_LOSS!r} if {_HAS_GUARD} else {_STOCK_LOSS!r}'))
    if losses and not any(part.name == 'SegGuardHook' for part in our_parts(settings)):
        # Without us the stock loss would train, and crash. The hook's name makes that run stop at its start.
        settings = with_value(
            settings, 'custom_hooks', [*(settings.get('custom_hooks') or ()), {'type': 'SegGuardHook'}]
        )
    return settings
