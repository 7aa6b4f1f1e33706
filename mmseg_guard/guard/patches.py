"""Changing a framework's functions for the length of one launch, whenever the user's script imports them."""

from __future__ import annotations

import contextlib
import functools
from types import ModuleType
from typing import Any, Callable

import wrapt


class Patches(contextlib.ExitStack):
    """All is undone on leaving."""

    def __init__(self) -> None:
        super().__init__()
        self._open = True
        self.callback(setattr, self, '_open', False)

    def around(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """From now on, ``owner.name(...)`` calls ``wrapper(original, ...)``. A name that it lacks is left alone."""
        stored = getattr(owner, '__dict__', {}).get(name)
        if stored is None:
            return
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        setattr(owner, name, staticmethod(wrapped) if isinstance(stored, staticmethod) else wrapped)
        self.callback(setattr, owner, name, stored)

    def when_imported(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """A script may choose its GPUs or its mmseg before it imports them, so we must not import them first."""
        wrapt.register_post_import_hook(lambda module: patch(module) if self._open else None, name)
