"""Running real scripts in real processes, without paying for the import of torch and mmseg each time.

Each run is forked from a server that has imported mmseg and has never imported mmseg_guard.
"""

import contextlib
import functools
import gc
import importlib.util
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
import time
import traceback
from multiprocessing import forkserver
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jinja2

from tests.harness.support import SIMULATED_GPU, child_environment, run

TOOLS = Path(importlib.util.find_spec('mmseg').origin).parent / '.mim' / 'tools'

_PRELOADED = [
    *('mmseg.apis', 'mmseg.datasets', 'mmseg.models', 'torch._dynamo', 'torch.utils.cpp_extension'),
    *('matplotlib.figure', 'yapf', 'jinja2', 'click', 'rich.progress', 'tifffile', 'wrapt', 'pytest'),
    *('prettytable', 'wcwidth', 'sqlite3', 'statistics', 'PIL.ImageDraw', 'PIL.ImageFont'),
]


@functools.lru_cache(maxsize=None)
def _server(simulated_gpu):
    """mmengine and mmcv choose their device when they are imported, so the simulated GPU needs its own server."""
    server = forkserver.ForkServer()
    server.set_forkserver_preload(_PRELOADED)
    with mock.patch.dict(os.environ, child_environment(**(SIMULATED_GPU if simulated_gpu else {}))):
        server.ensure_running()
    return server


def _fork(server, *arguments):
    process = multiprocessing.get_context('forkserver').Process(target=_child, args=arguments)
    # multiprocessing itself knows only one server.
    with mock.patch.object(forkserver, 'connect_to_new_process', server.connect_to_new_process):
        process.start()
    return process


class Finished(NamedTuple):
    status: int
    output: str


def _leave_configs_unformatted():
    """A run has yapf prettify its config five times, which takes longer than its training."""
    for name in ('yapf.yapflib.yapf_api', 'mmengine.config.config', 'mmcv.utils.config'):
        if name in sys.modules:
            sys.modules[name].FormatCode = lambda text, **style: (text, False)


@functools.lru_cache(maxsize=None)
def _templates():
    return tempfile.TemporaryDirectory()


def _share_compiled_templates(folder):
    """Compiling the HTML report's templates would be a seventh of each run."""
    jinja2.Environment.__init__ = functools.partialmethod(
        jinja2.Environment.__init__, bytecode_cache=_TemplateCache(folder)
    )


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket):
        # Some tests fill the disk, or forbid writing.
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def _child(script, arguments, cwd, environment, log, templates):
    # mmengine collects garbage for each dataset, which would walk all that was imported.
    gc.freeze()
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.chdir(cwd)
    os.environ.update(environment)
    sys.path.insert(0, cwd)
    sys.argv = [script, *arguments]
    multiprocessing.set_start_method(None, force=True)
    if 'simcuda' in sys.modules:
        # This fork stands for a new process, whose own children may copy its import path.
        sys.path += SIMULATED_GPU['PYTHONPATH'].split(os.pathsep)
        sys.modules['simcuda'].state.bad_fork = False
    # mmcv 1.x rests for seconds between epochs.
    sleep = time.sleep
    time.sleep = lambda seconds: sleep(min(seconds, 0.01))
    _share_compiled_templates(templates)
    if not environment.get('FORMAT_CONFIGS'):
        _leave_configs_unformatted()
    try:
        (runpy.run_path if script.endswith('.py') else runpy.run_module)(script, run_name='__main__')
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def _run_together(script, arguments, cwd, timeout, environments):
    """One process for each environment. The status is the first that is not 0."""
    server = _server(SIMULATED_GPU.items() <= environments[0].items())
    words = [str(word) for word in arguments]
    with tempfile.NamedTemporaryFile() as log:
        processes = [
            _fork(server, str(script), words, str(cwd), child_environment(**environment), log.name, _templates().name)
            for environment in environments
        ]
        for process in processes:
            process.join(timeout)
        hung = [process for process in processes if process.is_alive()]
        for process in hung:
            process.kill()
        output = Path(log.name).read_text(encoding='utf-8', errors='replace')
    assert not hung, output
    failures = [process.exitcode for process in processes if process.exitcode]
    return Finished(failures[0] if failures else 0, output)


def run_script(script, *arguments, cwd, timeout=240, **environment):
    """``script`` is a path or a module's name. Standard output and error arrive together.

    With ``**SIMULATED_GPU`` among the variables, the script has the simulated GPU.
    """
    return _run_together(script, arguments, cwd, timeout, [environment])


def run_in_new_process(script, *arguments, cwd, **environment):
    """Like ``run_script``, with no shim."""
    target = [script] if str(script).endswith('.py') else ['-m', script]
    finished = run(sys.executable, *target, *arguments, cwd=cwd, **environment)
    return Finished(finished.returncode, finished.stdout + finished.stderr)


def run_ranks(count, script, *arguments, cwd, timeout=240, **environment):
    """The script as torchrun would start it, at a tenth of the cost."""
    group = dict(WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count), MASTER_ADDR='127.0.0.1', MASTER_PORT=free_port())
    ranks = [dict(environment, **group, RANK=str(rank), LOCAL_RANK=str(rank)) for rank in range(count)]
    return _run_together(script, arguments, cwd, timeout, ranks)


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return str(probe.getsockname()[1])
