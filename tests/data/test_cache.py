"""The cache saves decodes, and never changes a result."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mmseg_guard.core.dataset import Pair
from mmseg_guard.data import cache, measure, stamps
from mmseg_guard.data.scan import PairRequest, ScanRequest, scan_files
from tests.harness.folders import command, photo, save, save_all, scan, stripes, with_palette
from tests.harness.scenes import save_scenes, scene
from tests.harness.support import child_environment, codes


@pytest.fixture(autouse=True)
def fine_clock(monkeypatch):
    monkeypatch.setattr(stamps, '_COARSE_CLOCK_SECONDS', 0)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the masks that were decoded."""
    seen, read_mask = [], measure.read_mask
    monkeypatch.setattr(measure, 'read_mask', lambda path, *_: seen.append(os.path.basename(path)) or read_mask(path))
    return seen


@pytest.fixture
def masks(tmp_path):
    folder = save_all(
        tmp_path / 'masks', [stripes(0, 1, 2), with_palette(stripes(0, 7)), stripes((0, 0, 0), (9, 0, 0))]
    )
    for name in ('a.tif', 'b.tif'):
        save(folder / name, stripes(0, 1, np.nan, dtype=np.float32))
    return folder


def result(masks, **settings):
    return scan(masks, 3, **{'use_cache': True, **settings}).to_dict()


def test_cached_facts_give_the_same_report(masks, tmp_path, decoded):
    for stem in ('000', '001', '002', 'a', 'b'):
        photo(tmp_path / 'photos' / f'{stem}.jpg', (30, 20), 6)
    cold = result(masks, images=tmp_path / 'photos')
    assert result(masks, images=tmp_path / 'photos') == cold
    assert len(decoded) == 5


def test_other_settings_need_no_decode(tmp_path, decoded):
    save_all(tmp_path, [stripes(0, 1, 2)])
    assert codes(scan(tmp_path, 2, use_cache=True)) == ['label-out-of-range']
    assert codes(scan(tmp_path, 3, use_cache=True)) == []
    assert codes(scan(tmp_path, 2, use_cache=True, reduce_zero_label=True)) == []
    assert decoded == ['000.png']


def test_an_edit_costs_one_decode_even_with_the_old_size_and_date(tmp_path, decoded):
    path = save_all(tmp_path, [stripes(0, 1)] * 3, '.bmp') / '001.bmp'
    before = path.stat()
    assert codes(scan(tmp_path, 2, use_cache=True)) == []
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        save(path, stripes(0, 9))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert codes(scan(tmp_path, 2, use_cache=True)) == ['label-out-of-range']
    assert decoded[3:] == ['001.bmp']


def test_a_fresh_file_is_not_trusted_where_the_clock_keeps_whole_seconds(monkeypatch):
    status = SimpleNamespace(st_ino=1, st_size=1, st_mtime_ns=10**11, st_ctime_ns=10**11, st_ctime=100)
    monkeypatch.setattr(stamps, '_COARSE_CLOCK_SECONDS', 2)
    monkeypatch.setattr(stamps, 'os', SimpleNamespace(stat=lambda path: status))
    for now, trusted in ((101, False), (103, True)):
        monkeypatch.setattr(stamps, 'time', SimpleNamespace(time=lambda now=now: now))
        assert (stamps.stamp_of('a.png') is not None) == trusted


def test_no_cache_neither_reads_nor_writes(masks, private_cache, decoded):
    command('scan', masks, '--num-classes', 3, '--no-cache', '--jobs', 1)
    assert list(private_cache.iterdir()) == []
    result(masks)
    command('scan', masks, '--num-classes', 3, '--no-cache', '--jobs', 1)
    assert len(decoded) == 15


@pytest.mark.parametrize(
    'damage', [lambda old: b'junk' * 999, lambda old: old[:5000], lambda old: old[:100] + bytes(9000)]
)
def test_a_corrupt_cache_changes_nothing_and_heals(masks, private_cache, decoded, damage):
    expected = result(masks)
    (path,) = private_cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert result(masks) == result(masks) == expected
    decoded.clear()
    assert result(masks) == expected and decoded == []


def test_flipped_bits_change_nothing(masks, private_cache):
    expected = result(masks)
    (path,) = private_cache.iterdir()
    good, dice = path.read_bytes(), random.Random(0)
    used = [position for position, byte in enumerate(good) if byte]
    for position in dice.sample(used, 200):
        path.write_bytes(good[:position] + bytes([good[position] ^ 1 << dice.randrange(8)]) + good[position + 1 :])
        assert result(masks) == expected, position


def test_an_unwritable_cache_changes_nothing(masks, tmp_path, monkeypatch):
    expected = result(masks)
    monkeypatch.setenv('MMSEG_GUARD_CACHE', str(save(tmp_path / 'a file', b'x') / 'cache'))
    assert result(masks) == expected


def test_a_cache_that_another_job_holds_changes_nothing_and_is_kept(masks, private_cache, decoded, monkeypatch):
    monkeypatch.setattr(cache, '_BUSY_SECONDS', 0.01)
    expected = result(masks)
    other = sqlite3.connect(str(next(private_cache.iterdir())))
    other.execute('BEGIN EXCLUSIVE')
    assert result(masks) == expected
    other.close()
    decoded.clear()
    assert result(masks) == expected and decoded == []


def test_two_jobs_on_one_cache(masks):
    save_all(masks / 'more', [stripes(0, 1, index % 5) for index in range(200)])
    expected = result(masks, use_cache=False)
    words = [sys.executable, '-m', 'mmseg_guard', 'scan', str(masks), '--num-classes', '3', '--format', 'json']
    jobs = [subprocess.Popen(words, stdout=subprocess.PIPE, env=child_environment()) for _ in range(2)]
    assert [json.loads(job.communicate(timeout=120)[0]) for job in jobs] == [expected] * 2
    assert result(masks) == expected


def test_a_new_version_of_one_measurement_leaves_the_others_cached(tmp_path, decoded, monkeypatch):
    save_scenes(tmp_path / 'img', tmp_path / 'ann', range(3))
    measured, pixels = [], measure.MEASUREMENTS['pixels']
    counting = pixels._replace(measure=lambda files, decoder: measured.append(files) or pixels.measure(files, decoder))
    monkeypatch.setitem(measure.MEASUREMENTS, 'pixels', counting)
    expected = result(tmp_path / 'ann', images=tmp_path / 'img')
    assert result(tmp_path / 'ann', images=tmp_path / 'img') == expected and len(measured) == 3
    monkeypatch.setitem(measure.MEASUREMENTS, 'pixels', counting._replace(version=pixels.version + 1))
    assert result(tmp_path / 'ann', images=tmp_path / 'img') == expected
    assert (len(measured), len(decoded)) == (6, 3)


def test_a_pair_is_measured_again_when_any_of_its_files_changes(tmp_path):
    save_scenes(tmp_path / 'img', tmp_path / 'ann', range(2))
    request = PairRequest(
        [(str(tmp_path / 'img/00.png'), str(tmp_path / 'ann/00.png'), '', str(tmp_path / 'ann/01.png'))]
    )
    (cold,), (cached,) = scan_files(request, jobs=1), scan_files(request, jobs=1)
    assert repr(cached) == repr(cold)
    save(tmp_path / 'ann/01.png', scene(0)[1], compress_level=0)
    (changed,) = scan_files(request, jobs=1)
    assert cold.fit.neighbours[1] < changed.fit.neighbours[1] == pytest.approx(cold.fit.as_it_is)


def test_slow_stats_overlap_and_keep_their_order(monkeypatch):
    threads = set()

    def slow(path):
        threads.add(threading.get_ident())
        time.sleep(0.002)
        return path.encode()

    monkeypatch.setattr(stamps, 'stamp_of', slow)
    paths = list(map(str, range(1100)))
    assert list(stamps.stamps_of(paths)) == [path.encode() for path in paths]
    assert len(threads) > 4


def many_pairs(folder, total=300):
    """Enough for the cache to keep whole blocks. No two neighbours have the same facts."""
    save_all(folder, [stripes(0, 1 + index % 7) for index in range(total)], '.bmp')
    return [Pair(str(path), str(path)) for path in sorted(folder.iterdir())]


def scanned(pairs, **settings):
    return list(scan_files(ScanRequest(pairs), jobs=1, **settings))


def test_unchanged_files_are_answered_by_the_block(tmp_path, monkeypatch):
    pairs = many_pairs(tmp_path / 'masks')
    cold, asked, read = scanned(pairs), [], cache.FactsCache.read
    monkeypatch.setattr(cache.FactsCache, 'read', lambda self, keys: asked.extend(keys) or read(self, keys))
    assert scanned(pairs) == cold
    assert len(asked) < len(pairs) / 2


@pytest.mark.parametrize('change', ['edit', 'delete', 'swap names', 'reorder', 'insert'])
def test_a_block_follows_any_change_to_its_files(tmp_path, decoded, change):
    pairs = many_pairs(tmp_path / 'masks')
    before, one, other = scanned(pairs), pairs[70].mask, pairs[71].mask
    if change == 'edit':
        status = os.stat(one)
        while os.stat(one).st_ctime_ns == status.st_ctime_ns:
            save(Path(one), stripes(0, 99))
            os.utime(one, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif change == 'delete':
        os.remove(one)
    elif change == 'swap names':
        for old, new in ((one, one + '.old'), (other, one), (one + '.old', other)):
            os.rename(old, new)
    elif change == 'reorder':
        pairs[70], pairs[71] = pairs[71], pairs[70]
    else:
        pairs.insert(70, Pair(str(save(tmp_path / 'new.bmp', stripes(0, 99)))))
    decoded.clear()
    after = scanned(pairs)
    assert len(decoded) <= 2
    assert after != before
    assert after == scanned(pairs) == scanned(pairs, use_cache=False)
