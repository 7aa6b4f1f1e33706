"""Refusing the writes that Python can see, and remembering them, since custom code may swallow the error."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import io
import os
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import traceback
from dataclasses import dataclass, field
from typing import Any, Callable, Iterator, NoReturn
from unittest import mock

from mmseg_guard.common.wording import short_path
from mmseg_guard.errors import describe_error, exception_chain

# The file in the sandbox's folder that gets what programs and C libraries print as errors.
ERROR_OUTPUT = '.stderr'
NO_ROOM = 'the temporary folder is full; set TMPDIR to a folder with room'
_FORBIDDEN = 'which a trial must not do'
# Less than any trial needs. A folder with more room than this did not cause a failure by being full.
_LEAST_FREE_BYTES = 1 << 16

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each audit event that changes a file, the positions of the paths that it changes.
_CHANGED_PATHS = {
    **dict.fromkeys(('os.mkdir', 'os.remove', 'os.rmdir', 'os.truncate', 'shutil.rmtree'), (0,)),
    **dict.fromkeys(('os.chmod', 'os.chown', 'os.utime', 'os.setxattr', 'os.removexattr'), (0,)),
    'os.rename': (0, 1),
    'os.link': (0, 1),
    'os.symlink': (1,),
}
_PROGRAM_EVENTS = ('os.system', 'subprocess.Popen', 'os.exec', 'os.posix_spawn', 'os.spawn', 'os.startfile')
_NETWORK_EVENTS = ('socket.connect', 'socket.getaddrinfo', 'socket.sendto')
# How the kernel's refusal is worded by the C library, and by sqlite.
_REFUSED_BY_THE_KERNEL = re.compile(
    r'Permission denied|Bad file descriptor|readonly database|unable to open database file|disk I/O error'
)
_OPENMMLAB = ('mmcv', 'mmengine', 'mmseg')
_STARTS_PROGRAMS_FOR_OTHERS = ('mmseg_guard', 'os', 'platform', 'subprocess')
_INSTALLED = re.compile(r'(site|dist)-packages')
# Python reports files and programs to an audit hook from this version on.
_HAS_AUDIT_EVENTS = sys.version_info >= (3, 8, 2)


class Forbidden(PermissionError):
    """Custom code tried something that a trial must not do."""


@dataclass
class _State:
    # Empty outside the sandbox.
    folder: str = ''
    network: bool = False
    by_the_kernel: bool = False
    allows_programs: bool = False
    # Since `take_reason` was last called.
    refused: list[str] = field(default_factory=list)
    latest: str = ''
    # An audit hook cannot be removed, so it is added once.
    audits: bool = False


_state = _State()


def are_on() -> bool:
    """Whether this code runs inside the sandbox."""
    return bool(_state.folder)


def come_from_the_kernel() -> bool:
    """Whether the writes of programs and of C libraries are refused too."""
    return _state.by_the_kernel


def allow_programs(allowed: bool) -> None:
    """For the rest of this trial. Until then they are allowed where the kernel refuses their writes."""
    _state.allows_programs = allowed


def latest_reason() -> str:
    """Why a file may be missing in this trial, such as the last that ``take_reason`` gave."""
    return _state.latest


@contextlib.contextmanager
def refusing(folder: str, network: bool, by_the_kernel: bool) -> Iterator[None]:
    vars(_state).update(folder=folder, network=network, refused=[], latest='')
    _state.by_the_kernel = _state.allows_programs = by_the_kernel
    if _HAS_AUDIT_EVENTS and not _state.audits:
        _state.audits = True
        sys.addaudithook(_audit)
    try:
        with contextlib.ExitStack() as stack:
            for owner, name, check in _calls_without_an_event():
                stack.enter_context(mock.patch.object(owner, name, _checked(getattr(owner, name), check)))
            stack.enter_context(mock.patch.object(os, 'system', _noting_failure(os.system)))
            stack.enter_context(mock.patch.object(subprocess.Popen, 'wait', _noting_failure(subprocess.Popen.wait)))
            yield
    finally:
        _state.folder = ''


def take_reason(error: BaseException | None = None) -> str:
    """What was refused since the last call, or else what ``error`` shows to have been refused. Empty if nothing was."""
    refused, _state.refused = _state.refused, []
    complaint = _take_complaint()
    reason = '' if error is None else reason_in(error)
    if refused and reason != NO_ROOM:
        reason = refused[0]
    reason = reason or complaint
    _state.latest = reason or _state.latest
    return reason


def reason_in(error: BaseException) -> str:
    """Why the sandbox caused ``error``. Empty if it did not."""
    for link in exception_chain(error):
        if isinstance(link, Forbidden):
            return str(link)
        if getattr(link, 'errno', None) in (errno.ENOSPC, errno.EDQUOT):
            return NO_ROOM
        if _REFUSED_BY_THE_KERNEL.search(str(link)) and not _is_about_an_unreadable_file(link):
            return f'it writes outside its folder ({describe_error(link)}), {_FORBIDDEN}'
    # torch.save and others put a full disk in words of their own.
    if are_on() and shutil.disk_usage(_state.folder).free < _LEAST_FREE_BYTES:
        return NO_ROOM
    return ''


def _is_about_an_unreadable_file(error: BaseException) -> bool:
    """The real run would fail on that too."""
    path = getattr(error, 'filename', None)
    return isinstance(path, str) and os.path.exists(path) and not os.access(path, os.R_OK)


def _take_complaint() -> str:
    """A program may say that it was refused, and still exit with 0."""
    if not are_on():
        return ''
    try:
        with open(os.path.join(_state.folder, ERROR_OUTPUT), 'r+', errors='replace') as output:
            lines = [line.strip() for line in output if _REFUSED_BY_THE_KERNEL.search(line)]
            output.truncate(0)
    except OSError:
        return ''
    return f'it writes outside its folder ({lines[0]}), {_FORBIDDEN}' if lines else ''


def _is_importing_a_library() -> bool:
    """An installed library that is being imported may look for updates or fill a cache, and works as well without."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == '<module>' and frame.f_globals.get('__name__') != '__main__':
            return bool(_INSTALLED.search(frame.f_code.co_filename))
    return False


def _is_started_by_openmmlab() -> bool:
    """It asks git and gcc for their versions, and goes on without an answer."""
    packages = (frame.f_globals.get('__name__', '').partition('.')[0] for frame, _ in traceback.walk_stack(None))
    return next((name for name in packages if name not in _STARTS_PROGRAMS_FOR_OTHERS), '') in _OPENMMLAB


def _refuse(what: str) -> NoReturn:
    reason = f'{what}, {_FORBIDDEN}'
    if not _is_importing_a_library():
        _state.refused.append(reason)
    raise Forbidden(reason)


def _check_path(path: Any) -> None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return
    path = os.fsdecode(path)
    if path in (os.devnull, '/dev/stdout', '/dev/stderr'):
        return
    # `multiprocessing` makes these for its shared values, and removes them at once.
    if path.startswith('/dev/shm/pym-'):
        return
    if not (os.path.realpath(path) + os.sep).startswith(_state.folder + os.sep):
        _refuse(f'it writes to {short_path(path)}')


def _check_change(event: str, arguments: tuple[Any, ...]) -> None:
    if event == 'os.mkdir' and os.path.isdir(arguments[0]):
        return
    # A name that is relative to an open folder comes from rmtree, whose start was checked.
    if event in ('os.remove', 'os.rmdir') and arguments[-1] not in (None, -1):
        return
    for position in _CHANGED_PATHS[event]:
        _check_path(arguments[position])


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _state.folder:
        return
    if event == 'open':
        if arguments[2] & _WRITE_FLAGS:
            _check_path(arguments[0])
    elif event in _CHANGED_PATHS:
        _check_change(event, arguments)
    elif event in _PROGRAM_EVENTS and not _state.allows_programs:
        _refuse('it starts a program')
    elif event in _NETWORK_EVENTS and not _state.network:
        _refuse('it uses the network')
    elif event == 'sqlite3.connect' and not _state.by_the_kernel:
        _check_database(os.fsdecode(arguments[0]))


def _check_database(name: str) -> None:
    """sqlite writes from C, so without the kernel a database must be opened for reading only."""
    if name not in ('', ':memory:') and not re.search('mode=(ro|memory)|immutable=1', name):
        _check_path(name)


def _checked(function: Callable[..., Any], check: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        # With wrong arguments the function itself raises.
        with contextlib.suppress(TypeError):
            check(*arguments, **keywords)
        return function(*arguments, **keywords)

    return checked


def _noting_failure(run: Callable[..., int]) -> Callable[..., int]:
    """``run`` gives the exit status of a program. One that fails here may have been refused a write."""

    @functools.wraps(run)
    def noted(command: Any, *arguments: Any, **keywords: Any) -> int:
        status = run(command, *arguments, **keywords)
        if _is_importing_a_library() or _is_started_by_openmmlab():
            return status
        words = getattr(command, 'args', command)
        if status > 0:
            _state.refused.append(f'it runs {words!r}, which fails in a trial, where it may write nothing')
        else:
            # It may have been refused in silence, which shows only if a file is missed later.
            _state.latest = _state.latest or f'it runs {words!r}, which may write nothing in a trial'
        return status

    return noted


def _calls_without_an_event() -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    """Functions that no audit hook sees, each with a check that takes the same arguments."""
    if 'torch' in sys.modules:
        yield sys.modules['torch'], 'save', lambda obj, f, *_, **__: _check_path(f)
    if 'cv2' in sys.modules:
        yield sys.modules['cv2'], 'imwrite', lambda filename, *_, **__: _check_path(filename)
    if not _HAS_AUDIT_EVENTS:
        yield from _calls_of_python_37()


def _calls_of_python_37() -> Iterator[tuple[Any, str, Callable[..., Any]]]:
    def event(name: str) -> Callable[..., None]:
        return lambda *arguments, dir_fd=None, **_: _audit(name, (*arguments, dir_fd))

    def check_open(file: Any, mode: str = 'r', *_: Any, **__: Any) -> None:
        if set(mode) & set('wax+'):
            _check_path(file)

    yield builtins, 'open', check_open
    yield io, 'open', check_open
    yield os, 'open', lambda path, flags, *_, **__: _audit('open', (path, None, flags))
    for name in ('mkdir', 'remove', 'rmdir', 'truncate', 'chmod', 'utime', 'rename', 'link', 'symlink', 'system'):
        yield os, name, event(f'os.{name}')
    yield os, 'unlink', event('os.remove')
    yield os, 'replace', event('os.rename')
    yield shutil, 'rmtree', event('shutil.rmtree')
    yield subprocess.Popen, '__init__', event('subprocess.Popen')
    yield socket.socket, 'connect', event('socket.connect')
    yield socket, 'getaddrinfo', event('socket.getaddrinfo')
    # pathlib has kept the functions of `os` since it was imported.
    for name in ('mkdir', 'unlink', 'rmdir', 'chmod', 'touch', 'symlink_to', 'rename', 'replace'):
        yield pathlib.Path, name, event('os.mkdir' if name == 'mkdir' else 'os.truncate')
    if 'sqlite3' in sys.modules:
        yield sys.modules['sqlite3'], 'connect', event('sqlite3.connect')
