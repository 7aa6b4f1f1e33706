import gzip
import io
import json
import random
import re

import pytest

from mmseg_guard.checks.log import rank_causes
from mmseg_guard.doctor import log_file
from mmseg_guard.doctor.log_file import read_log
from mmseg_guard.render.text import render_report
from mmseg_guard.rules.catalog import checks_for, rules
from mmseg_guard.system.log import LogFacts, parse_log
from tests.harness import doctor_logs as logs
from tests.harness.support import codes, guard

TEXTS = [text for _, text in logs.CASES.values()] + list(logs.NO_EVIDENCE.values())
WINDOWS_LOG = logs.CASES['windows'][1]


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16', 'utf-16-le', 'utf-16-be', 'utf-32', 'gbk'])
def test_encodings(encoding):
    log = read_log(io.BytesIO(WINDOWS_LOG.replace('\n', '\r\n').encode(encoding)))
    assert log.crashes[0].frames[-1].function == 'accuracy'
    assert codes(rank_causes(log), 'error') == ['labels-suspected']


def test_a_log_that_starts_with_a_hole():
    assert read_log(io.BytesIO(bytes(2**20 + 9) + WINDOWS_LOG.encode())) == parse_log(WINDOWS_LOG)


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16'])
@pytest.mark.parametrize('chunk_bytes', [257, 300, 301])
def test_chunk_borders_change_nothing(monkeypatch, encoding, chunk_bytes):
    monkeypatch.setattr(log_file, 'CHUNK_BYTES', chunk_bytes)
    for text in TEXTS:
        assert read_log(io.BytesIO(text.encode(encoding))) == parse_log(text)


def test_an_overlong_log_keeps_its_start_and_its_end(monkeypatch):
    monkeypatch.setattr(log_file, 'CHUNK_BYTES', 200)
    text = logs.collect_env(cuda='11.1') + 'Iter [50/80000] loss: 0.91\n' * 4000 + logs.BACKWARD + logs.BAD_SORT
    log = read_log(io.BytesIO(text.encode()))
    report = rank_causes(log)
    assert len(log.text) < len(text) / 2
    assert codes(report, 'error') == ['cuda-thrust-clash']
    assert report.skipped[-1].startswith('the middle of the log')


def mutate(generator):
    data = bytearray(generator.choice(TEXTS).encode())
    for _ in range(generator.randint(1, 8)):
        start = generator.randrange(len(data) + 1)
        other = generator.choice(TEXTS).encode()
        cut = generator.randrange(len(other))
        data[start : start + generator.choice([0, 1, 5, 200])] = generator.choice(
            [
                b'',
                other[cut : cut + generator.randint(1, 400)],
                bytes(generator.randrange(256) for _ in range(generator.randint(1, 30))),
                data[start : start + 20] * generator.randint(2, 50),
                b'0',
                b'9' * 5000,
                b'\x1b]0;title\x07',
            ]
        )
    return bytes(data)


@pytest.mark.parametrize('seed', range(4))
def test_fuzzed_logs_break_no_check(seed):
    generator = random.Random(seed)
    seen = set()
    for _ in range(400):
        data = mutate(generator)
        report = rank_causes(read_log(io.BytesIO(data)))
        text = render_report(report)
        assert 'check failed' not in text, data
        assert not re.search('[\x00-\x09\x0b-\x1f]', text), data
        assert len(text) < 6000, data
        assert len(set(codes(report))) == len(report.findings), data
        json.dumps(report.to_dict())
        seen.update(codes(report))
    assert {entry.code for entry in checks_for(LogFacts)} <= seen <= set(rules())


def test_every_pattern_that_a_rule_searches_for_is_bounded(monkeypatch):
    patterns = set()
    find_all = LogFacts.find_all

    def record(self, literal, then=''):
        patterns.add(then)
        return find_all(self, literal, then)

    monkeypatch.setattr(LogFacts, 'find_all', record)
    for text in TEXTS:
        rank_causes(parse_log(text))
    operators = [re.sub(r'\\.|\[(?:\\.|[^\]\\])+\]', 'x', pattern) for pattern in patterns]
    assert len(patterns) > 20
    assert [pattern for pattern in operators if re.search(r'[*+]|,\}', pattern)] == []


def test_command_reads_a_file_and_standard_input(tmp_path):
    text = logs.CASES['gpu_ids_option'][1]
    (tmp_path / 'run.log').write_text(text, encoding='utf-16')
    from_file = guard('doctor', tmp_path / 'run.log')
    piped = guard('doctor', '-', '--format', 'json', stdin=text)
    assert (from_file.returncode, piped.returncode) == (1, 1)
    assert 'CUDA_VISIBLE_DEVICES=5 python' in from_file.stdout
    assert json.loads(piped.stdout)['findings'][0]['code'] == 'device-not-current'


def test_command_does_not_run_a_pasted_config(tmp_path):
    (tmp_path / 'config.py').write_text("open('ran', 'w').close()\ncrop_size = (open('ran', 'w'), 512)\n")
    result = guard('doctor', 'config.py', cwd=tmp_path)
    assert result.returncode == 0
    assert 'no evidence' in result.stdout
    assert 'no error found' not in result.stdout
    assert not (tmp_path / 'ran').exists()


@pytest.mark.parametrize(
    ('content', 'complaint'),
    [(None, 'cannot read'), (b' \n', 'is empty'), (gzip.compress(b'log'), 'Unpack'), (b'\x89PNG\r\n', 'is an image')],
    ids=['missing', 'empty', 'archive', 'screenshot'],
)
def test_command_refuses_what_is_no_log(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / 'run.log').write_bytes(content)
    result = guard('doctor', 'run.log', cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, '')
    assert 'run.log' in result.stderr
    assert complaint in result.stderr
