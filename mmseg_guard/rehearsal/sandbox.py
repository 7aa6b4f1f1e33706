"""The one place where `check` and `fix` run custom code for a trial.

It keeps honest code from leaving traces, and is no defence against hostile code. docs/rehearsal.md has the contract.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import os
import pickle
import select
import shutil
import signal
import sys
import tempfile
import warnings
from typing import Any, Callable, Iterator, NoReturn, TypeVar
from unittest import mock

from mmseg_guard.errors import Unknown, debugging, describe_error
from mmseg_guard.rehearsal import kernel, refusals
from mmseg_guard.rehearsal.cpu_only import as_one_process, on_the_cpu
from mmseg_guard.rehearsal.stalls import wait_for_reply

Result = TypeVar('Result')
# macOS can fork too, but its system libraries then crash the child.
CAN_FORK = sys.platform == 'linux'
CHILD_DIED = 'the process that ran it died'
_QUIET_LIBRARIES = {'HF_HUB_OFFLINE': '1', 'WANDB_MODE': 'disabled', 'PYTHONDONTWRITEBYTECODE': '1'}


def in_sandbox(
    work: Callable[[], Result], seconds: float = 120, network: bool = False, programs: bool = True
) -> Result:
    """What ``work`` returns, from a forked copy of this process that has no GPU and writes only to its own folder.

    The result must be picklable, and an exception is raised again here. A refused write, a stall or a dead child
    raises ``Unknown``. ``network`` is for data on a remote store. ``programs`` may be started only where the kernel
    refuses their writes. Where there is no fork, ``work`` runs in this process, and only what Python sees is refused.
    """
    if not programs:
        work = functools.partial(_without_programs, work)
    if refusals.are_on():
        return work()
    if not CAN_FORK:
        with own_folder() as folder, _restricted(folder, network, by_the_kernel=False):
            return _unless_refused(work)
    return result_of(_reply_of_a_fork(work, seconds, network))


@contextlib.contextmanager
def own_folder() -> Iterator[str]:
    folder = _make_folder()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def result_of(reply: bytes) -> Any:
    """What ``confined_reply`` has packed."""
    try:
        result, error = pickle.loads(reply)
    except (EOFError, pickle.UnpicklingError):
        raise Unknown(CHILD_DIED) from None
    if error is not None:
        raise error
    return result


def confined_reply(work: Callable[[], Any], folder: str, network: bool) -> bytes:
    """The outcome of ``work``, pickled. For a child process only, since its confinement cannot be undone."""
    try:
        _become_quiet(folder)
        as_one_process()
        by_the_kernel = kernel.refuse_writes_outside(folder)
        with _restricted(folder, network, by_the_kernel):
            return pickle.dumps((_unless_refused(work), None))
    except Exception as error:
        return _pickled_error(error)


def _without_programs(work: Callable[[], Result]) -> Result:
    refusals.allow_programs(False)
    return work()


def _make_folder() -> str:
    try:
        return os.path.realpath(tempfile.mkdtemp(prefix='mmseg_guard_'))
    except OSError as error:
        raise Unknown(f'no temporary folder can be made ({error.strerror}); set TMPDIR to a folder with room') from None


@contextlib.contextmanager
def _restricted(folder: str, network: bool, by_the_kernel: bool) -> Iterator[None]:
    """The part of the sandbox that is made in Python, and can be undone."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            mock.patch.dict(os.environ, _QUIET_LIBRARIES, TMPDIR=folder, TORCHINDUCTOR_CACHE_DIR=folder)
        )
        stack.enter_context(mock.patch.object(tempfile, 'tempdir', folder))
        stack.enter_context(mock.patch.object(sys, 'dont_write_bytecode', True))
        stack.enter_context(on_the_cpu())
        stack.enter_context(refusals.refusing(folder, network, by_the_kernel))
        yield


def _unless_refused(work: Callable[[], Result]) -> Result:
    """Code that was refused something did not do what it does in a real run, even if it went on."""
    try:
        result = work()
    except (Exception, SystemExit) as error:
        reason = refusals.take_reason(error)
        if reason:
            raise Unknown(reason) from None
        if isinstance(error, SystemExit):
            raise Unknown('it ends the program') from None
        raise
    reason = refusals.take_reason()
    if reason:
        raise Unknown(reason)
    return result


def _pickled_error(error: Exception) -> bytes:
    try:
        reply = pickle.dumps((None, error))
        pickle.loads(reply)
    except Exception:
        return pickle.dumps((None, RuntimeError(describe_error(error))))
    return reply


def _become_quiet(folder: str) -> None:
    """Write nothing to the console or the log of the parent."""
    warnings.simplefilter('ignore')
    logging.Handler.handle = lambda self, record: False  # type: ignore[method-assign]
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if debugging():
        sys.stdout = sys.stderr = open(2, 'w', buffering=1, closefd=False)  # noqa: SIM115
        os.dup2(2, 1)
        return
    sys.stdout = sys.stderr = open(os.devnull, 'w')  # noqa: SIM115
    os.dup2(sys.stdout.fileno(), 1)
    try:
        os.dup2(os.open(os.path.join(folder, refusals.ERROR_OUTPUT), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    except OSError as error:
        raise Unknown(refusals.NO_ROOM) from error


def _fork() -> int:
    with warnings.catch_warnings():
        # Python warns of forking beside threads. Loader workers are made in the same way.
        warnings.simplefilter('ignore')
        try:
            return os.fork()
        except OSError as error:
            raise Unknown(f'no process can be started for it ({error.strerror})') from None


def _reply_of_a_fork(work: Callable[[], Any], seconds: float, network: bool) -> bytes:
    """A process that is killed cannot clean up. So a keeper stands between this process and the worker."""
    reply_out, reply_in = os.pipe()
    stop_out, stop_in = os.pipe()
    with open(reply_out, 'rb') as replies, open(stop_out, 'rb'), open(stop_in, 'wb', buffering=0) as stop:
        try:
            keeper = _fork()
            if keeper == 0:
                _keep(work, network, reply_in, stop_out, unused=(reply_out, stop_in))
        finally:
            os.close(reply_in)
        try:
            wait_for_reply(reply_out, keeper, seconds, network)
            return pickle.load(replies)
        except (EOFError, pickle.UnpicklingError):
            raise Unknown(CHILD_DIED) from None
        finally:
            stop.write(b'.')
            # The caller may have asked the system to reap its children.
            with contextlib.suppress(ChildProcessError):
                os.waitpid(keeper, 0)


def _keep(work: Callable[[], Any], network: bool, reply_in: int, stop_out: int, unused: tuple[int, int]) -> NoReturn:
    """Start the worker. Once the parent says so, or is gone, end the worker and all that it started."""
    try:
        # Signals for the parent's terminal or group must not keep this process from cleaning up.
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # The parent's objects need no collecting, and a pass over them would copy their pages.
        gc.freeze()
        for descriptor in unused:
            os.close(descriptor)
        with own_folder() as folder:
            worker = _fork()
            if worker == 0:
                _serve(work, folder, network, reply_in)
            # Both sides do this, so that it holds whichever comes first.
            with contextlib.suppress(OSError):
                os.setpgid(worker, worker)
            os.close(reply_in)
            waiting = select.poll()
            waiting.register(stop_out)
            waiting.poll()
            _end(worker)
    except Unknown as error:
        _send(_pickled_error(error), reply_in)
    finally:
        _exit()


def _serve(work: Callable[[], Any], folder: str, network: bool, reply_in: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        kernel.detach_from_the_parents_files(keep=reply_in)
        _send(confined_reply(work, folder, network), reply_in)
    finally:
        _exit()


def _send(reply: bytes, pipe: int) -> None:
    with open(pipe, 'wb') as stream:
        pickle.dump(reply, stream)


def _end(worker: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
    kernel.remove_openmp_mark(worker)
    kernel.remove_openmp_mark(os.getpid())


def _exit() -> NoReturn:
    """No exit handler of the parent may run in a fork, and none of its buffers may be written."""
    os._exit(0)
