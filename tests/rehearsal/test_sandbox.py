"""The sandbox alone, with and without the kernel's help. None of this needs torch."""

import contextlib
import ctypes
import errno
import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from mmseg_guard.errors import Unknown
from mmseg_guard.rehearsal import kernel, refusals, sandbox, stalls
from mmseg_guard.rehearsal.sandbox import in_sandbox
from tests.harness.support import child_environment

pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='the fork and the kernel are those of Linux')


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder, with a file and a database of the user's."""
    folder = tmp_path / 'home'
    folder.mkdir()
    monkeypatch.chdir(folder)
    Path('notes.txt').write_text('0123456789')
    with contextlib.closing(sqlite3.connect('runs.db')) as database:
        database.execute('create table runs (name)')
    return folder


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / 'temporary'
    folder.mkdir()
    monkeypatch.setattr(tempfile, 'tempdir', str(folder))
    return folder


@pytest.fixture
def landlock():
    if not in_sandbox(refusals.come_from_the_kernel):
        pytest.skip('this kernel has no Landlock')


@pytest.fixture(params=['Landlock', 'no Landlock', 'no fork'])
def any_system(request, monkeypatch):
    if request.param == 'no Landlock':
        monkeypatch.setattr(kernel, 'refuse_writes_outside', lambda folder: False)
    monkeypatch.setattr(sandbox, 'CAN_FORK', request.param != 'no fork')


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stalls, '_MILLISECONDS_BETWEEN_LOOKS', 50)
    monkeypatch.setattr(stalls, '_SECONDS_ON_LOCKS', 0.2)
    monkeypatch.setattr(stalls, '_SECONDS_IDLE', 1)


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mode) for path in folder.iterdir()}


def fail(error):
    raise error


def swallowing(write):
    with contextlib.suppress(OSError):
        write()


WRITES = {
    'a new file': lambda: Path('cache.npy').write_text('x'),
    'an array': lambda: np.save('cache.npy', np.zeros(3)),
    'a swallowed error': lambda: swallowing(lambda: Path('notes.txt').write_text('x')),
    'a removal': lambda: os.remove('notes.txt'),
    'a move': lambda: os.replace('notes.txt', os.path.join(tempfile.gettempdir(), 'notes.txt')),
    'a folder': lambda: os.makedirs('a/b'),
    'a link': lambda: os.symlink('notes.txt', 'latest'),
    'a hard link': lambda: os.link('notes.txt', 'copy'),
    'a mode': lambda: os.chmod('notes.txt', 0o400),
    'a shell': lambda: os.system('rm notes.txt'),
    'a silent shell': lambda: os.system('rm notes.txt 2>/dev/null'),
    'a shell that goes on': lambda: os.system('rm notes.txt; true'),
    'a program': lambda: subprocess.run(['rm', 'notes.txt'], capture_output=True).returncode,
    'a table': lambda: sqlite3.connect('runs.db').execute('drop table runs').fetchall(),
}


@pytest.mark.parametrize('name', WRITES)
def test_a_write_is_refused_and_is_no_result(home, temporary, any_system, name):
    before = contents(home)
    with pytest.raises(Unknown, match='a trial'):
        in_sandbox(WRITES[name])
    assert contents(home) == before
    assert list(temporary.iterdir()) == []


def test_reading_and_temporary_files_are_allowed(home, temporary, any_system):
    def work():
        os.makedirs(home, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, 'copy').write_text(Path('notes.txt').read_text())
            tables = sqlite3.connect('file:runs.db?mode=ro', uri=True).execute('select * from runs').fetchall()
            return Path(folder, 'copy').read_text(), tables

    assert in_sandbox(work) == ('0123456789', [])
    assert list(temporary.iterdir()) == []
    Path('afterwards').write_text('the caller may write')


def test_a_library_that_tries_a_write_when_it_is_imported_spoils_no_trial(home, tmp_path, monkeypatch):
    for folder, name in (('site-packages', 'eager_library'), ('project', 'eager_plugin')):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f'{name}.py').write_text("try: open('cache', 'w')\nexcept OSError: pass\n")
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert in_sandbox(lambda: __import__('eager_library').__name__) == 'eager_library'
    with pytest.raises(Unknown, match='it writes to cache'):
        in_sandbox(lambda: __import__('eager_plugin').__name__)
    assert not Path('cache').exists()


def test_the_kernel_refuses_what_python_cannot_see(home, landlock):
    before = contents(home)
    library = ctypes.CDLL(None)
    assert in_sandbox(lambda: (library.unlink(b'notes.txt'), library.truncate(b'notes.txt', 0))) == (-1, -1)
    assert contents(home) == before


def test_a_program_that_only_reads_may_run(home, landlock):
    assert in_sandbox(lambda: subprocess.check_output(['cat', 'notes.txt'])) == b'0123456789'


def test_data_in_shared_memory_is_the_users_too(home, landlock, monkeypatch):
    monkeypatch.setattr(kernel, '_SHARED_MEMORY', str(home))
    with pytest.raises(Unknown):
        in_sandbox(WRITES['a shell'])
    assert Path('notes.txt').exists()


def test_a_shared_value_can_be_made(landlock, monkeypatch):
    monkeypatch.setattr(kernel, '_shared_memory_holds_no_data', lambda: True)
    assert in_sandbox(lambda: multiprocessing.Value('i', 3).value) == 3


def test_what_is_open_already_cannot_be_written(home, landlock):
    with open('notes.txt', 'ab', buffering=0) as log, contextlib.closing(sqlite3.connect('runs.db')) as database:
        array = np.memmap('notes.txt', np.uint8, 'r+')
        before = contents(home)
        for write in (lambda: log.write(b'x'), lambda: database.execute('drop table runs')):
            with pytest.raises(Unknown, match='writes outside its folder'):
                in_sandbox(write)
        assert in_sandbox(lambda: array.fill(7) or int(array[0])) == 7
        assert in_sandbox(lambda: database.execute('select * from runs').fetchall()) == []
        assert contents(home) == before


@pytest.mark.parametrize('mode', ['rb', 'r+b'])
def test_an_open_file_keeps_its_position(home, mode):
    with open('notes.txt', mode, buffering=0) as archive:
        archive.read(2)
        assert in_sandbox(lambda: archive.read(3)) == b'234'
        assert archive.read(3) == b'234'


def test_the_child_changes_nothing_here():
    generator, calls = random.Random(0), []
    drawn = in_sandbox(lambda: calls.append(1) or generator.random())
    assert (calls, generator.random()) == ([], drawn)


def test_an_error_comes_back_even_if_it_cannot_be_pickled():
    class Local(Exception):
        pass

    with pytest.raises(KeyError):
        in_sandbox(lambda: fail(KeyError('a')))
    with pytest.raises(RuntimeError, match='Local: b'):
        in_sandbox(lambda: fail(Local('b')))


@pytest.mark.parametrize('work, reason', [(lambda: os._exit(3), 'died'), (sys.exit, 'ends the program')])
def test_a_child_that_gives_no_answer_is_unknown(work, reason):
    with pytest.raises(Unknown, match=reason):
        in_sandbox(work)


def test_a_full_temporary_folder_is_named(monkeypatch):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with pytest.raises(Unknown, match='temporary folder is full; set TMPDIR'):
        in_sandbox(lambda: fail(full))
    monkeypatch.setattr(tempfile, 'mkdtemp', lambda **_: fail(full))
    with pytest.raises(Unknown, match=r'no temporary folder can be made \(No space left on device\); set TMPDIR'):
        in_sandbox(int)


def test_a_dead_thread_pool_and_a_held_lock_are_given_up(impatient):
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lock.acquire).result()
        for work in (lambda: pool.submit(int).result(), lock.acquire):
            with pytest.raises(Unknown, match='waits for a lock or a thread'):
                in_sandbox(work, network=True)


def test_waiting_for_a_store_is_no_stall(impatient):
    def fetch():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(time.sleep, 1.5).result()

    assert in_sandbox(fetch, network=True) is None
    with pytest.raises(Unknown, match='did nothing'):
        in_sandbox(lambda: time.sleep(60))
    with pytest.raises(Unknown, match='did not end'):
        in_sandbox(lambda: time.sleep(60), seconds=0.1)


_WAITING_CHILD = """
import os, subprocess, sys, tempfile
from mmseg_guard.rehearsal import refusals
from mmseg_guard.rehearsal.sandbox import in_sandbox

def work():
    refusals.allow_programs(True)
    program = subprocess.Popen(['sleep', '60'])
    with open(os.path.join(tempfile.gettempdir(), 'processes'), 'w') as file:
        file.write(f'{os.getppid()} {os.getpid()} {program.pid}')
    program.wait()

in_sandbox(work)
"""


def soon(condition):
    end = time.monotonic() + 30
    while not condition() and time.monotonic() < end:
        time.sleep(0.05)
    return condition()


def is_running(process):
    try:
        return Path(f'/proc/{process}/stat').read_text().split()[2] != 'Z'
    except OSError:
        return False


@pytest.mark.parametrize('number', [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_the_child_ends_with_its_parent_and_leaves_no_folder(temporary, number):
    environment = child_environment(TMPDIR=str(temporary))
    with subprocess.Popen([sys.executable, '-c', _WAITING_CHILD], env=environment, stderr=subprocess.DEVNULL) as parent:
        processes = soon(lambda: [word for path in temporary.glob('*/processes') for word in path.read_text().split()])
        assert len(processes) == 3 and all(map(is_running, processes))
        parent.send_signal(number)
    assert soon(lambda: not any(map(is_running, processes)))
    assert list(temporary.iterdir()) == []
