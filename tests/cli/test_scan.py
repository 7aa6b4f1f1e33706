"""The command line, and a scan that things happen to."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from mmseg_guard.core.dataset import Pair
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data import workers
from mmseg_guard.data.measure import measure_file
from mmseg_guard.data.scan import ScanRequest, scan_files
from mmseg_guard.render import progress
from mmseg_guard.rules.catalog import rules
from tests.harness.folders import command, hashes, photo, save, save_all, scan, stripes
from tests.harness.support import REPO, child_environment, guard, run

posix = pytest.mark.skipif(os.name != 'posix', reason='needs signals, pipes and terminals')


@pytest.fixture
def white(tmp_path):
    return save_all(tmp_path / 'masks', [stripes(0, 255)] * 2)


@pytest.fixture
def pairs(tmp_path):
    folder = save_all(tmp_path / 'many', [stripes(0, index) for index in range(120)])
    return [Pair(str(path)) for path in sorted(folder.iterdir())]


@pytest.fixture
def started(monkeypatch):
    """The worker processes that a scan starts."""
    processes, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, 'Popen', lambda *a, **k: processes.append(start(*a, **k)) or processes[-1])
    return processes


def launch(*words, also_on_path='', **streams):
    arguments = [sys.executable, '-m', 'mmseg_guard', *map(str, words)]
    return subprocess.Popen(
        arguments,
        env=child_environment(PYTHONPATH=os.pathsep.join([str(REPO), str(also_on_path)])),
        start_new_session=True,
        **streams,
    )


def test_exit_statuses(white, tmp_path):
    assert command('scan', white, '--num-classes', 2)[0] == 1
    assert command('scan', white, '--num-classes', 2, '--ignore', 'binary-mask-255')[0] == 0
    for words, reason in [
        ([tmp_path / 'absent', '--num-classes', 2], 'does not exist'),
        ([white / '000.png', '--num-classes', 2], 'is not a folder'),
        (['', '--num-classes', 2], 'does not exist'),
        ([white, '--num-classes', 2, '--images', tmp_path / 'absent'], 'does not exist'),
        ([white, '--num-classes', 0], '--num-classes'),
        ([white, '--num-classes', 2, '--ignore', 'binary-mask'], "did you mean 'binary-mask-255'"),
    ]:
        status, out, err = command('scan', *words)
        assert (status, out) == (2, '') and reason in err and 'bug' not in err


def test_a_folder_that_cannot_be_listed_is_not_called_clean(white, monkeypatch):
    (white / 'locked').mkdir()
    scandir = os.scandir
    monkeypatch.setattr(os, 'scandir', lambda path: scandir(white / '000.png' if 'locked' in str(path) else path))
    status, _, err = command('scan', white, '--num-classes', 2)
    assert status == 2 and 'locked' in err


def test_json_is_alone_on_standard_output_and_no_framework_is_imported(white, tmp_path):
    words = ['scan', white, '--num-classes', 2, '--format', 'json', '--html', tmp_path / 'new' / 'report.html']
    before = hashes(white)
    done = guard(*words, PYTHONPROFILEIMPORTTIME='1')
    report = json.loads(done.stdout)
    assert (done.returncode, report['schema_version']) == (1, 1)
    assert report['findings'][0]['files'] == [str(white / '000.png'), str(white / '001.png')]
    imported = {line.rpartition('|')[2].strip() for line in done.stderr.splitlines()}
    assert 'numpy' in imported and not imported & {'torch', 'mmseg', 'mmcv', 'mmengine', 'cv2'}
    assert 'binary-mask-255' in (tmp_path / 'new' / 'report.html').read_text(encoding='utf-8')
    assert hashes(white) == before


def test_html_replaces_only_a_web_page(white, tmp_path):
    config, image = save(tmp_path / 'config.py', b'model = {}'), photo(tmp_path / 'a.jpg')
    before = hashes(tmp_path)
    for target in (white / '000.png', image, config, white):
        for words in (['scan', white, '--num-classes', 2], ['check', config]):
            status, _, err = command(*words, '--html', target)
            assert status == 2 and '--html' in err
    assert hashes(tmp_path) == before
    page = save(tmp_path / 'report.html', b'an earlier report')
    assert command('scan', white, '--num-classes', 2, '--html', page)[0] == 1
    assert b'binary-mask-255' in page.read_bytes()


def test_an_unwritable_html_file_does_not_hide_the_diagnosis(white):
    status, out, err = command('scan', white, '--num-classes', 2, '--html', white / '000.png' / 'report.html')
    assert status == 2 and 'binary-mask-255' in out and 'could not write' in err


def test_explain():
    assert [line.split()[0] for line in command('explain')[1].splitlines()] == list(rules())
    for spelling in ('lossy-mask', 'error[lossy-mask]:', 'LOSSY_MASK'):
        status, out, _ = command('explain', spelling)
        assert status == 0 and out.startswith('# lossy-mask')
    status, _, err = command('explain', 'colour-mask')
    assert status == 2 and "did you mean 'color-mask'" in err


@pytest.mark.skipif(importlib.util.find_spec('mmseg') is not None, reason='mmseg is installed')
@pytest.mark.parametrize('words', ['check c.py', 'train c.py', 'fix c.py --out o', 'demo'], ids=lambda w: w.split()[0])
def test_commands_that_need_mmseg_say_what_to_install(tmp_path, words):
    save(tmp_path / 'c.py', b'model = {}')
    done = guard(*words.split(), cwd=tmp_path)
    assert done.returncode == 2 and 'mmsegmentation' in done.stderr and 'Traceback' not in done.stderr
    assert os.listdir(tmp_path) == ['c.py']


def test_an_ascii_terminal_gets_escaped_names(tmp_path):
    save(tmp_path / os.fsdecode('裂缝.png'.encode()), stripes(0, 255))
    done = guard('scan', tmp_path, '--num-classes', 2, PYTHONIOENCODING='ascii', PYTHONUTF8='1')
    assert (done.returncode, done.stderr) == (1, '') and '\\u88c2\\u7f1d.png' in done.stdout


@posix
@pytest.mark.parametrize('output_format', ['text', 'json'])
def test_a_closed_pipe_leaves_the_verdict(tmp_path, output_format):
    reader, writer = os.pipe()
    os.close(reader)
    words = ['scan', save_all(tmp_path, [stripes(0, 1)]), '--num-classes', 2, '--format', output_format]
    job = launch(*words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (job.communicate(timeout=60)[1], job.returncode) == (b'', 0)


def test_workers_give_the_same_report_as_one_process(tmp_path, started):
    save_all(tmp_path, [stripes(0, 1, np.nan, dtype=np.float32)] * 40 + [stripes(0, 7), b''], '.tif')
    assert scan(tmp_path, 2, jobs=2).to_dict() == scan(tmp_path, 2).to_dict()
    assert started and all(process.returncode is not None for process in started)


def test_a_file_that_vanishes_mid_scan_is_missing(pairs):
    results = scan_files(ScanRequest(pairs), jobs=1)
    next(results)
    os.remove(pairs[-2].mask)
    *_, vanished, last = results
    assert vanished.mask.kind == 'missing' and isinstance(last.mask, MaskFacts)


def test_killed_workers_change_no_result(pairs, started):
    found, killed = [], []
    for result in scan_files(ScanRequest(pairs * 4), jobs=2, use_cache=False):
        found.append(result.mask)
        if not killed:
            killed = [process.kill() for process in list(started)]
    assert found == [measure_file('mask', pair.mask) for pair in pairs] * 4
    assert len(started) > len(killed) > 0 and all(process.returncode is not None for process in started)


def test_a_file_that_kills_its_decoder_is_the_only_one_lost(pairs, monkeypatch):
    crash = 'import os, mmseg_guard.data.workers as w; m = w.measure_file; '
    crash += (
        "w.measure_file = lambda kind, path, *_: os._exit(9) if path.endswith('100.png') else m(kind, path); serve()"
    )
    monkeypatch.setattr(workers, '_BOOT', workers._BOOT.replace('serve()', crash))
    found = [result.mask for result in scan_files(ScanRequest(pairs), jobs=2)]
    assert [index for index, facts in enumerate(found) if not isinstance(facts, MaskFacts)] == [100]
    assert 'died' in found[100].detail


def test_the_scan_runs_alone_where_no_worker_starts(pairs, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, 'executable', str(tmp_path / 'no python'))
    found = [result.mask for result in scan_files(ScanRequest(pairs), jobs=2)]
    assert found == [measure_file('mask', pair.mask) for pair in pairs]


def open_once_read(fifo):
    """Wait for a reader. It then blocks, as on a stalled network disk."""
    for _ in range(6000):
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), 'wb')
        time.sleep(0.01)
    raise AssertionError('the scan never came to the file')


STALL_ON_ONE_MASK = """
import os
real_open = os.open
def stalling_open(path, *arguments, **keywords):
    if str(path).endswith('100.png'):
        open(os.path.join(os.path.dirname(__file__), 'pipe')).read()
    return real_open(path, *arguments, **keywords)
os.open = stalling_open
"""


@posix
@pytest.mark.parametrize('send', ['killpg', 'kill'])
def test_ctrl_c_ends_the_scan_and_its_workers(pairs, tmp_path, send):
    os.mkfifo(tmp_path / 'pipe')
    (tmp_path / 'sitecustomize.py').write_text(STALL_ON_ONE_MASK)
    # A test run in the background inherits an ignored SIGINT.
    streams = {'stdout': subprocess.PIPE, 'stderr': subprocess.PIPE}
    streams['preexec_fn'] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    job = launch('scan', tmp_path / 'many', '--num-classes', 2, '--jobs', 2, also_on_path=tmp_path, **streams)
    try:
        with open_once_read(tmp_path / 'pipe'):
            getattr(os, send)(job.pid, signal.SIGINT)
            out, err = job.communicate(timeout=60)
        assert (job.returncode, out, err.strip()) == (130, b'', b'mmseg-guard: interrupted')
        with pytest.raises(ProcessLookupError):
            os.killpg(job.pid, 0)
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)


def test_progress_is_sparse_lines_off_a_terminal(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(progress, 'time', type('Clock', (), {'monotonic': lambda: clock[0]}))
    for _ in progress.show_progress(range(40), 40, 'masks'):
        clock[0] += 1
    assert capsys.readouterr() == ('', 'mmseg_guard: masks: 15 of 40\nmmseg_guard: masks: 30 of 40\n')


@posix
@pytest.mark.parametrize('encoding', ['utf-8', 'ascii'])
def test_progress_is_a_bar_on_a_terminal(encoding):
    script = (
        'import os, sys; from mmseg_guard.render import progress; progress._QUIET_SECONDS = 0\n'
        'screen, terminal = os.openpty(); os.dup2(terminal, 2)\n'
        "print(sum(progress.show_progress(range(50), 50, '[b] masks')))\n"
        "os.write(2, b'END'); shown = b''\n"
        "while b'END' not in shown: shown += os.read(screen, 9999)\n"
        'print(shown)'
    )
    total, shown = run(
        sys.executable, '-c', script, timeout=60, TERM='xterm', PYTHONIOENCODING=encoding
    ).stdout.splitlines()
    assert total == '1225' and '[b] masks' in shown and '100%' in shown
    assert ('\\xe2' in shown) == (encoding == 'utf-8')
