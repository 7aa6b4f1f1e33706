"""Starting the sandbox in a new Python, where there is no fork, or where torch allows no backward pass in one."""

from __future__ import annotations

import functools
import os
import pickle
import shutil
import subprocess
import sys
import threading
from typing import Any, Callable, Sequence

from mmseg_guard.errors import Unknown, debugging
from mmseg_guard.openmmlab.config import require_mmseg
from mmseg_guard.openmmlab.user_modules import import_modules
from mmseg_guard.rehearsal import refusals, sandbox

_REQUEST = 'request.pickle'
_REPLY = 'reply.pickle'
_START = (
    'import sys; sys.path[:] = sys.argv[2:]; from mmseg_guard.rehearsal.new_python import serve; serve(sys.argv[1])'
)


def in_new_python(work: Callable[[], sandbox.Result], imports: Sequence[str], seconds: float, network: bool) -> Any:
    """As ``in_sandbox``. ``work`` must be picklable, and the modules in ``imports`` register the custom classes."""
    try:
        request = pickle.dumps((list(imports), pickle.dumps(work), network))
    except (pickle.PicklingError, TypeError, AttributeError):
        raise Unknown('the config cannot be handed to another process') from None
    run = functools.partial(_run_python, request, seconds)
    # A fork that starts it also watches it, and ends it with this process.
    reply = sandbox.in_sandbox(run, seconds, network) if sandbox.CAN_FORK else run()
    return sandbox.result_of(reply)


def _run_python(request: bytes, seconds: float) -> bytes:
    # This program confines itself.
    refusals.allow_programs(True)
    environment = {**os.environ, 'CUDA_VISIBLE_DEVICES': '', 'OMP_NUM_THREADS': '1'}
    output = None if debugging() else subprocess.DEVNULL
    with sandbox.own_folder() as folder:
        with open(os.path.join(folder, _REQUEST), 'wb') as stream:
            stream.write(request)
        command = [sys.executable, '-c', _START, folder, *map(str, sys.path)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment) as child:
            try:
                child.wait(seconds)
            except subprocess.TimeoutExpired:
                raise Unknown(f'it did not end within {seconds:.0f} seconds') from None
            finally:
                child.kill()
        # Its exit status is no sign of a refused write. Its reply tells of those.
        refusals.take_reason()
        try:
            with open(os.path.join(folder, _REPLY), 'rb') as reply:
                return reply.read()
        except FileNotFoundError:
            raise Unknown(sandbox.CHILD_DIED) from None


def serve(folder: str) -> None:
    """What the new Python runs."""
    # On Windows, a thread that reads the standard input keeps libraries from loading.
    if sys.platform != 'win32':
        threading.Thread(target=_end_with_the_parent, args=(os.dup(0), folder), daemon=True).start()
    with open(os.path.join(folder, _REQUEST), 'rb') as stream:
        imports, work, network = pickle.load(stream)
    require_mmseg()
    reply = sandbox.confined_reply(functools.partial(_import_and_run, imports, work), folder, network)
    with open(os.path.join(folder, _REPLY), 'wb') as stream:
        stream.write(reply)
    # No exit handler of custom code may run.
    os._exit(0)


def _end_with_the_parent(pipe: int, folder: str) -> None:
    """The parent writes nothing, so the read ends when the parent does."""
    os.read(pipe, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _import_and_run(imports: Sequence[str], work: bytes) -> Any:
    import_modules(imports)
    # The parent has imported these modules too, and has seen what that writes.
    refusals.take_reason()
    return pickle.loads(work)()
