"""What Linux does for the sandbox: it refuses writes, whichever library or program tries them."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import stat
import sys

# The rights of linux/landlock.h. Older releases of the library have no name for the last two.
_WRITE_FILE = 1 << 1
_MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13))
_MOVE_BETWEEN_FOLDERS, _MOVE_SINCE_VERSION = 1 << 13, 2
_TRUNCATE, _TRUNCATE_SINCE_VERSION = 1 << 14, 3

_SHARED_MEMORY = '/dev/shm'
_OPENMP_MARK = '__KMP_REGISTERED_LIB_'
# What libraries keep there for themselves. Anything else may be the user's data.
_LIBRARY_FILES = (_OPENMP_MARK, 'sem.', 'torch_', 'psm_', 'pym-', 'nccl-', 'cuda.shm', 'pulse-shm')
_MAP_FIXED = 0x10


def refuse_writes_outside(folder: str) -> bool:
    """For good, in this thread and all that it starts. False where the kernel has no Landlock."""
    try:
        import landlock

        # The library takes an old error number for its own.
        ctypes.set_errno(0)
        # It also opens paths with a flag that conda's older Pythons lack. Any open descriptor will do.
        vars(os).setdefault('O_PATH', os.O_RDONLY)
        version = landlock.landlock_abi_version()
        rights = _WRITE_FILE | _MAKE_AND_REMOVE
        if version >= _MOVE_SINCE_VERSION:
            rights |= _MOVE_BETWEEN_FOLDERS
        if version >= _TRUNCATE_SINCE_VERSION:
            rights |= _TRUNCATE
        rules = landlock.Ruleset(rights)
        rules.allow(folder)
        rules.allow(os.devnull, rules=_WRITE_FILE)
        if _shared_memory_holds_no_data():
            # The locks of `multiprocessing` are files there.
            rules.allow(_SHARED_MEMORY)
        rules.apply()
    except Exception:
        return False
    return True


def _shared_memory_holds_no_data() -> bool:
    try:
        return all(name.startswith(_LIBRARY_FILES) for name in os.listdir(_SHARED_MEMORY))
    except OSError:
        return False


def remove_openmp_mark(process: int) -> None:
    """LLVM's OpenMP makes this file in every fork, and removes it only at an ordinary exit."""
    with contextlib.suppress(OSError):
        os.remove(f'{_SHARED_MEMORY}/{_OPENMP_MARK}{process}_{os.getuid()}')


def detach_from_the_parents_files(keep: int) -> None:
    """Landlock judges a file when it is opened. What a fork inherits is open already, and shares its position."""
    for descriptor in map(int, os.listdir('/proc/self/fd')):
        if descriptor > 2 and descriptor != keep:
            # One of them was the listing itself.
            with contextlib.suppress(OSError):
                _detach(descriptor)
    with open('/proc/self/maps', 'rb') as maps:
        mappings = [line.split(maxsplit=5) for line in maps.read().splitlines()]
    for addresses, rights, offset, _, _, *path in mappings:
        if rights == b'rw-s' and path and os.path.isfile(path[0]):
            _map_privately(addresses, int(offset, 16), path[0])


def _detach(descriptor: int) -> None:
    """A file can still be read, from where it was. A pipe or a socket leads nowhere."""
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            replacement = os.open(f'/proc/self/fd/{descriptor}', os.O_RDONLY)
        except OSError:
            replacement = os.open(os.devnull, os.O_RDONLY)
        os.lseek(replacement, position, os.SEEK_SET)
    elif stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        replacement = os.open(os.devnull, os.O_RDONLY)
    else:
        return
    os.dup2(replacement, descriptor, inheritable=False)
    os.close(replacement)


def _map_privately(addresses: bytes, offset: int, path: bytes) -> None:
    """What is written to this memory, as to a ``numpy.memmap``, then stays in this process."""
    assert sys.platform == 'linux'
    start, end = (int(address, 16) for address in addresses.split(b'-'))
    map_file = ctypes.CDLL(None).mmap
    map_file.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    map_file.restype = ctypes.c_void_p
    with open(path, 'rb') as stream:
        rights, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
        if map_file(start, end - start, rights, flags, stream.fileno(), offset) != start:
            raise OSError(f'{os.fsdecode(path)} cannot be mapped again')
