"""What a checkpoint says of the run that saved it. No weight is loaded, and nothing in the file is run."""

from __future__ import annotations

import pickle
import zipfile
from typing import IO, Any, Mapping, NamedTuple

from mmseg_guard.core.config_tree import ConfigTree
from mmseg_guard.core.dataset import DatasetSpec
from mmseg_guard.errors import Unknown, describe_error

# Before torch 1.6, a file began with a magic number, a version and facts about the machine.
_OLD_PREAMBLE = 3


class Checkpoint(NamedTuple):
    """A checkpoint that the config loads, under this ``key``."""

    key: str
    path: str
    class_names: tuple[str, ...]


class ClassLists(NamedTuple):
    """Everything in a run that lists its classes."""

    datasets: tuple[DatasetSpec, ...]
    checkpoint: Checkpoint | None


class _Anything(dict):
    """Stands in for every class and function that the file names."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()

    def _nothing(self, *arguments: Any) -> None:
        return None

    __call__ = __setstate__ = append = extend = add = _nothing


class _Skeleton(pickle.Unpickler):
    """Keeps the plain dicts, lists and strings of a checkpoint, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        return _Anything

    def persistent_load(self, identity: Any) -> None:
        return None


def _load(stream: IO[bytes]) -> Any:
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            name = next(name for name in archive.namelist() if name.endswith('data.pkl'))
            with archive.open(name) as member:
                return _Skeleton(member).load()
    stream.seek(0)
    for _ in range(_OLD_PREAMBLE):
        _Skeleton(stream).load()
    return _Skeleton(stream).load()


def read_skeleton(path: str) -> Mapping[str, Any]:
    """The plain dicts, lists, numbers and strings of a checkpoint. Raises ``Unknown`` if it cannot be read."""
    try:
        with open(path, 'rb') as stream:
            return dict(_load(stream))
    except Exception as error:
        raise Unknown(f'{path} cannot be read ({describe_error(error)})') from None


def read_class_names(path: str) -> tuple[str, ...]:
    """Empty if the checkpoint lists none. Raises ``Unknown`` if it cannot be read."""
    meta = ConfigTree(read_skeleton(path))
    names = meta.get('meta.dataset_meta.classes') or meta.get('meta.CLASSES') or ()
    return tuple(names) if all(isinstance(name, str) for name in names) else ()
