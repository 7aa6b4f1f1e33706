"""Seeing which files of weights a run reads. However their keys are renamed, the values show where they went."""

from __future__ import annotations

import collections
import contextlib
import os
from typing import Any, Callable

import torch

from mmseg_guard.core.weights import WeightFile
from mmseg_guard.guard.patches import PERMANENT
from mmseg_guard.pytorch.weights import describe_file

# No run starts from more files. Only their names, shapes and two numbers per tensor are kept.
_FILES_REMEMBERED = 16

_files: collections.deque[WeightFile] = collections.deque(maxlen=_FILES_REMEMBERED)


def _path_of(source: Any) -> str:
    path = source if isinstance(source, (str, os.PathLike)) else getattr(source, 'name', '')
    return str(path)


def _note_file(load: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    content = load(*arguments, **keywords)
    # A file that we cannot describe must still be loaded.
    with contextlib.suppress(Exception):
        source = arguments[0] if arguments else keywords.get('f', keywords.get('filename'))
        file = describe_file(_path_of(source), content)
        if file:
            _files.append(file)
    return content


def files_read() -> list[WeightFile]:
    """Oldest first."""
    return list(_files)


def forget_files() -> None:
    """For a trial, whose look at a download is no part of the run."""
    _files.clear()


# From our import on, since mmseg 0.x loads all its weights before any hook runs.
PERMANENT.weight_readers(torch, _note_file)
