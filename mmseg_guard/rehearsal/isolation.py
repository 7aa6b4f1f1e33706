"""What a child process does to itself first: no GPU, no other ranks, no download, no write outside its folder.

This keeps honest code from leaving traces. It is no defence against hostile code.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import stat
import sys
import tempfile
import warnings
from typing import Any, Callable, NoReturn

import cv2
import torch

from mmseg_guard.errors import debugging

_WRITING = os.O_WRONLY | os.O_RDWR
_PATH_EVENTS = ('os.mkdir', 'os.remove', 'os.rmdir', 'os.rename', 'os.truncate', 'shutil.rmtree')
_NETWORK_EVENTS = ('socket.connect', 'socket.getaddrinfo')

# Audit hooks came with Python 3.8.
CAN_REFUSE_WRITES = hasattr(sys, 'addaudithook')


# What this child has refused so far.
refusals: list[str] = []


class Forbidden(PermissionError):
    """The run's code tried something that a rehearsal must not do."""


def _refuse(what: str) -> NoReturn:
    refusals.append(what)
    raise Forbidden(what)


def _no_cuda() -> NoReturn:
    raise RuntimeError('a rehearsal does not use CUDA')


def _no_ranks(group: Any) -> NoReturn:
    raise RuntimeError('a rehearsal has no process group')


def _hide_devices() -> None:
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    vars(torch.cuda).update(is_available=lambda: False, device_count=lambda: 0, _lazy_init=_no_cuda)
    if 'mmengine.device.utils' in sys.modules:
        vars(sys.modules['mmengine.device.utils'])['DEVICE'] = 'cpu'
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        # The sockets are shared with the parent. Every collective starts by calling one of the last two.
        vars(torch.distributed)['is_initialized'] = lambda: False
        vars(torch.distributed.distributed_c10d).update(is_initialized=lambda: False, _rank_not_in_group=_no_ranks)


def _check_path(folder: str, path: Any) -> None:
    if isinstance(path, (str, bytes, os.PathLike)):
        real = os.path.realpath(os.fsdecode(path))
        if not (real + os.sep).startswith((folder + os.sep, '/dev/', '/proc/')) and os.fsdecode(path) != os.devnull:
            _refuse(f'it writes to {os.fsdecode(path)}')


def _audit(folder: str, network: bool, event: str, arguments: tuple[Any, ...]) -> None:
    if event == 'open' and arguments[2] & _WRITING:
        _check_path(folder, arguments[0])
    elif event in _PATH_EVENTS:
        # A name that is relative to an open folder comes from rmtree, whose start was checked.
        by_descriptor = event in ('os.remove', 'os.rmdir') and arguments[-1] not in (None, -1)
        exists = event == 'os.mkdir' and os.path.isdir(arguments[0])
        if not (by_descriptor or exists):
            _check_path(folder, arguments[0])
        if event == 'os.rename':
            _check_path(folder, arguments[1])
    elif event in _NETWORK_EVENTS and not network:
        _refuse('it uses the network')


def _checking_path(write: Callable[..., Any], position: int, name: str, folder: str) -> Callable[..., Any]:
    @functools.wraps(write)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        _check_path(folder, arguments[position] if len(arguments) > position else keywords.get(name))
        return write(*arguments, **keywords)

    return checked


def _refuse_writes(folder: str, network: bool) -> None:
    # These two open their files in C++, where Python's audit does not see it.
    vars(torch)['save'] = _checking_path(torch.save, 1, 'f', folder)
    vars(cv2)['imwrite'] = _checking_path(cv2.imwrite, 0, 'filename', folder)
    if CAN_REFUSE_WRITES:
        sys.addaudithook(functools.partial(_audit, folder, network))


def _reopen_files() -> None:
    """A fork shares the position in each open file with its parent. A dataset may keep an archive open."""
    if sys.platform != 'linux':
        return
    import fcntl

    for descriptor in map(int, os.listdir('/proc/self/fd')):
        with contextlib.suppress(OSError):
            mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
            if mode == os.O_RDONLY and stat.S_ISREG(os.fstat(descriptor).st_mode):
                own = os.open(f'/proc/self/fd/{descriptor}', os.O_RDONLY)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor)
                os.close(own)


def isolate(folder: str, network: bool = False) -> None:
    """For a child process only, since none of this can be undone. ``network`` is for data on a remote store."""
    folder = os.path.realpath(folder)
    warnings.simplefilter('ignore')
    # The parent's handlers, and so its log file, came with the fork.
    logging.Handler.handle = lambda self, record: False  # type: ignore[method-assign]
    if not debugging():
        # For what libraries print from C++.
        sink = os.open(os.devnull, os.O_WRONLY)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
    sys.dont_write_bytecode = True
    tempfile.tempdir = os.environ['TMPDIR'] = folder
    os.environ.update(HF_HUB_OFFLINE='1', TORCHINDUCTOR_CACHE_DIR=folder, WANDB_MODE='disabled')
    _reopen_files()
    _hide_devices()
    _refuse_writes(folder, network)
