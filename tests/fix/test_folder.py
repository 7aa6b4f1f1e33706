"""`fix --masks`: every repair, and every way that writing can go wrong."""

import json
import os
import shlex
import signal
import sys

import numpy as np
import pytest
from PIL import Image

from mmseg_guard.fix import run as repair_run
from mmseg_guard.relabel.guesses import RAW_IDS
from tests.data.test_formats import GEO_TAG, encoded, tiff
from tests.harness.folders import blobs, command, hashes, photo, png, save, save_all, scan, stripes, with_palette
from tests.harness.support import run

DISCS = blobs(np.random.RandomState(1), [0, 1])
SOFT = np.array(Image.fromarray(DISCS * 255).resize((150, 100), Image.BILINEAR))
NO_DATA = [GEO_TAG, (42113, 's', 0, '-9999', True)]
RED, GREEN = (128, 0, 0), (0, 128, 0)

# By name: the stored mask, the class count and flags, whether the repair is safe, and the pixels that it must write.
REPAIRS = {
    'white foreground': (stripes(0, 255), '2', True, stripes(0, 1)),
    'white in a palette': (with_palette(stripes(0, 255)), '2', True, stripes(0, 1)),
    'white in RGB': (stripes((0, 0, 0), (255, 255, 255)), '2', True, stripes(0, 1)),
    'white in 16 bits': (stripes(0, 65535, dtype=np.uint16), '2', True, stripes(0, 1)),
    'white in 2 bits': (png(stripes(0, 3), 2), '2', True, stripes(0, 1)),
    'equal channels': (stripes((0,) * 3, (1,) * 3, (2,) * 3, (255,) * 3), '3', True, stripes(0, 1, 2, 255)),
    'equal 16-bit channels': (png(stripes((0,) * 3, (1,) * 3, (2,) * 3), 16, 2), '3', True, stripes(0, 1, 2)),
    'equal channels, zero unlabelled': (
        stripes((0,) * 3, (1,) * 3, (2,) * 3),
        '2 --reduce-zero-label',
        True,
        stripes(0, 1, 2),
    ),
    'grey with alpha': (stripes((0, 255), (1, 255), (2, 255)), '3', True, stripes(0, 1, 2)),
    'ids in 4 bits': (png(stripes(0, 1, 2), 4), '3', True, stripes(0, 1, 2)),
    'Cityscapes ids': (stripes(0, *RAW_IDS, *[7] * 20), '19', True, stripes(255, *range(19), *[0] * 20)),
    'declared no-data': (tiff(stripes(0, 1, -9999, dtype='i2'), extratags=NO_DATA), '2', True, stripes(0, 1, 255)),
    'int64 TIFF': (tiff(stripes(0, 1, dtype='i8')), '2', True, stripes(0, 1)),
    'JPEG': (encoded(DISCS * 255, 'JPEG'), '2', False, DISCS),
    'JPEG in RGB': (encoded(np.dstack([DISCS * 255] * 3), 'JPEG'), '2', False, DISCS),
    'soft edges': (SOFT, '2', False, SOFT > 127),
    'ids from one': (stripes(1, 2, 3), '3', False, stripes(0, 1, 2)),
    'display values': (stripes(0, 15), '2', False, stripes(0, 1)),
    'three display values': (stripes(0, 127, 255), '3', False, stripes(0, 1, 2)),
    'grey levels of colours': (stripes(0, 38, 75, 113), '4', False, stripes(0, 1, 2, 3)),
    'void id': (stripes(0, 1, 2, 99), '3', False, stripes(0, 1, 2, 255)),
    'void id, zero unlabelled': (stripes(0, 1, 2, 3, 99), '3 --reduce-zero-label', False, stripes(0, 1, 2, 3, 255)),
    'another ignore value': (stripes(0, 1, 2, 255), '3 --ignore-index 99', False, stripes(0, 1, 2, 99)),
    'undeclared NaN': (tiff(stripes(0, 1, np.nan, dtype='f4')), '2', False, stripes(0, 1, 255)),
    'probabilities': (tiff(stripes(0, 0.2, 0.9, 1, dtype='f4')), '2', False, stripes(0, 0, 1, 1)),
    'a band per class': (tiff(stripes((0, 0), (1, 0), (0, 1)), planarconfig='contig'), '3', False, stripes(0, 1, 2)),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def white(tmp_path):
    return save_all(tmp_path / 'data', [stripes(0, 255)] * 6)


def fix(settings='2', *more, masks='data', out='fixed'):
    return command('fix', '--masks', masks, '--num-classes', *settings.split(), '--out', out, *more)


def pixels(path):
    with Image.open(path) as image:
        assert (image.format, image.mode) == ('PNG', 'L')
        return np.array(image)


def last_command(text):
    return shlex.split(text[text.rindex('mmseg-guard fix') :].splitlines()[0])[1:]


@pytest.mark.parametrize('name', REPAIRS)
def test_a_repair_writes_the_right_pixels(tmp_path, name):
    stored, settings, safe, expected = REPAIRS[name]
    save_all(tmp_path / 'data' / 'inner', [stored] * 2)
    originals = hashes(tmp_path)
    status, out, _ = fix(settings, '--dry-run', '--unsafe')
    assert status == 0 and 'would fix' in out and hashes(tmp_path) == originals and os.listdir() == ['data']
    status, out, _ = fix(settings)
    if not safe:
        assert status == 1 and 'need --unsafe' in out and os.listdir() == ['data']
        status, out, _ = command(*last_command(out))
    assert status == 0, out
    assert np.array_equal(pixels('fixed/masks/inner/001.png'), expected)
    assert command('scan', 'fixed/masks', '--num-classes', *settings.split())[0] == 0
    written = hashes(tmp_path)
    assert written.items() >= originals.items()
    assert fix(settings, '--unsafe', masks='fixed/masks')[1].startswith('nothing needs fixing')
    assert fix(settings, '--unsafe')[0] == 0
    assert hashes(tmp_path) == written


def test_scaled_ids_do_not_turn_the_ignored_pixels_of_other_masks_into_a_class(tmp_path):
    save_all(tmp_path / 'data', [png(stripes(0, 1, 2, 3), 2), stripes(0, 1, 255)])
    assert fix('4')[0] == 0
    assert np.array_equal(pixels('fixed/masks/000.png'), stripes(0, 1, 2, 3))
    assert np.array_equal(pixels('fixed/masks/001.png'), stripes(0, 1, 255))


@pytest.mark.parametrize('in_a_corner', [False, True])
def test_a_mixed_folder_is_made_uniform(tmp_path, in_a_corner):
    truth = DISCS if in_a_corner else np.pad(DISCS, 8)
    stored = [truth, truth * 255, truth * 255, np.dstack([truth * 255] * 3), truth > 0, encoded(truth * 255, 'JPEG')]
    save_all(tmp_path / 'data', stored)
    status, printed, _ = fix('2', '--unsafe')
    assert status == in_a_corner, printed
    if in_a_corner:
        assert '--map 255=1' in printed and '--map 255=ignore' in printed
        assert fix('2', '--unsafe', '--map', '255=1')[0] == 0
    assert [np.array_equal(pixels(f'fixed/masks/00{index}.png'), truth) for index in range(6)] == [True] * 6


def test_the_record_and_the_count_of_pixels(white, tmp_path):
    assert '\n  0       0       50.0%      6\n  255     1       50.0%      6\n' in fix()[1]
    record = json.loads((tmp_path / 'fixed' / 'fix.json').read_text())
    assert (record['status'], record['applied'][0]['code']) == ('finished', 'binary-mask-255')
    assert {**record['files'], 'fix.json': ''} == {**hashes(tmp_path / 'fixed'), 'fix.json': ''}
    assert record['changes']['the folder'] == {'masks': 6, 'pixels': 1152, 'total_pixels': 2304, 'geo_tagged': 0}
    assert record['mapping']['the folder'][1] == dict(stored='255', class_id=1, name='', pixels=1152, masks=6)
    assert record['originals']['masks/000.png'] == str(white / '000.png')


def test_json_is_alone_on_standard_output(white):
    status, out, err = fix('2', '--format', 'json')
    assert (status, json.loads(out)['findings']) == (0, []) and 'fixed binary-mask-255' in err


def test_dropped_geo_tags_are_mentioned(tmp_path):
    save(tmp_path / 'data' / 'a.b.TIF', tiff(stripes(0, 255), extratags=[GEO_TAG]))
    assert 'drop the geo tags of 1 mask' in fix()[1]
    assert os.listdir('fixed/masks') == ['a.b.png']


@pytest.mark.parametrize('where', ['.', 'data'])
def test_the_command_that_scan_suggests_works(white, monkeypatch, where):
    monkeypatch.chdir(where)
    assert command(*last_command(command('scan', os.path.relpath(white), '--num-classes', 2)[1]))[0] == 0
    assert len(os.listdir(white)) == 6


@pytest.mark.parametrize('more', [(), ('--images', 'data')])
def test_photos_beside_the_masks_are_left_alone(tmp_path, more):
    photo(tmp_path / 'data' / 'a.jpg', (16, 24))
    save(tmp_path / 'data' / 'a_mask.png', stripes(0, 255))
    assert fix('2', *more)[0] == 0
    assert os.listdir('fixed/masks') == ['a_mask.png']


def test_a_colour_table_is_written_then_filled_then_used(tmp_path):
    save_all(tmp_path / 'data', [stripes(GREEN, GREEN, GREEN, RED, RED, (0, 0, 0))])
    status, out, _ = fix('3')
    table = tmp_path / 'fixed' / 'colors.csv'
    assert status == 1 and not os.path.exists('fixed/masks')
    status, _, err = command(*last_command(out))
    assert status == 2 and 'has no id yet' in err
    filled = table.read_text().replace('0,128,0,\n', '0,128,0,2\n').replace('128,0,0,\n', '128,0,0,1\n')
    table.write_text(filled.replace('\n0,0,0,\n', '\n0,0,0,0\n'))
    save(tmp_path / 'fixed' / '.~lock.colors.csv#', b'still open in a spreadsheet')
    before = table.read_text()
    assert fix('3')[0] == 1
    assert command(*last_command(out))[0] == 0 and table.read_text() == before
    assert np.array_equal(pixels('fixed/masks/000.png'), stripes(2, 2, 2, 1, 1, 0))


def test_a_table_that_lacks_a_colour_is_the_one_to_complete(tmp_path):
    save_all(tmp_path / 'data', [stripes((0, 0, 0), RED, GREEN)])
    table = save(tmp_path / 'labelmap.txt', b'background:0,0,0::\ncar:128,0,0::\n')
    status, out, _ = fix('3', '--colors', 'labelmap.txt')
    assert status == 1 and '(0, 128, 0)' in out and 'lacks to labelmap.txt' in out
    table.write_bytes(table.read_bytes() + b'tree:0,128,0::\n')
    assert command(*last_command(out))[0] == 0
    assert np.array_equal(pixels('fixed/masks/000.png'), stripes(0, 1, 2))


def test_an_unreadable_mask_is_not_invented(white):
    save(white / '002.png', b'')
    status, out, _ = fix()
    assert status == 1 and 'unreadable-file' in out and os.path.join('data', '002.png') in out
    assert '002.png' not in os.listdir('fixed/masks')


def test_a_mask_that_vanishes_after_the_plan_is_no_success(white, monkeypatch):
    convert = repair_run.repaired_png
    monkeypatch.setattr(repair_run, 'repaired_png', lambda path, how: convert(path.replace('003', 'gone'), how))
    status, out, _ = fix()
    assert status == 1 and 'missing-mask' in out and '003.png' in out


def test_masks_that_would_share_a_name_are_refused(white):
    save(white / '000.bmp', stripes(0, 255))
    status, _, err = fix()
    assert status == 2 and '000.bmp' in err and not os.path.exists('fixed')


@pytest.mark.parametrize(
    'out', ['data', 'data/fixed', '.', '', 'link', 'link/fixed', 'other', 'config.py', 'config.py/x']
)
def test_an_out_that_overlaps_or_is_foreign_is_refused(white, tmp_path, out):
    (tmp_path / 'link').symlink_to(white)
    save(tmp_path / 'other' / 'masks' / '000.png', stripes(5))
    save(tmp_path / 'config.py', b'mine')
    before = hashes(tmp_path)
    status, _, err = fix(out=out)
    assert status == 2 and 'bug' not in err and hashes(tmp_path) == before


@pytest.mark.parametrize('name', ['masks/000.png', 'masks/new.png', 'config.py'])
def test_what_the_user_changed_in_an_earlier_result_is_kept(white, tmp_path, name):
    fix()
    save(tmp_path / 'fixed' / name, b'an evening of work')
    before = hashes(tmp_path)
    status, _, err = fix()
    assert status == 2 and name in err and hashes(tmp_path) == before


def test_a_second_run_leaves_no_stale_copy(white):
    fix()
    (white / '003.png').unlink()
    assert fix()[0] == 0 and sorted(os.listdir('fixed/masks')) == sorted(os.listdir(white))


KILL_AT = """
import os, signal
step, calls = os.{0}, []
def counted(*paths):
    calls.append(paths)
    if len(calls) == {1}:
        os.kill(os.getpid(), signal.SIGKILL)
    step(*paths)
os.{0} = counted
"""
LIMIT_FILES_TO = 'import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))'


@pytest.mark.skipif(os.name != 'posix', reason='needs signals and resource limits')
@pytest.mark.parametrize(
    'mishap, ran_before',
    [(KILL_AT.format('replace', number), False) for number in (1, 4, 8)]
    + [(KILL_AT.format('remove', 3), True)]
    + [(LIMIT_FILES_TO.format(size), False) for size in (10, 900)],
    ids=['first write', 'midway', 'last mask', 'clearing', 'disk full at once', 'disk full at the end'],
)
def test_a_run_that_dies_looks_unfinished_and_can_be_run_again(white, tmp_path, mishap, ran_before):
    originals = hashes(white)
    if ran_before:
        fix()
    script = f'from mmseg_guard.cli import main\n{mishap}\nmain()'
    words = ['fix', '--masks', 'data', '--num-classes', 2, '--out', 'fixed', '--no-cache']
    done = run(sys.executable, '-B', '-c', script, *words, timeout=60)
    assert done.returncode == -signal.SIGKILL or (done.returncode == 2 and 'could not write' in done.stderr)
    record = tmp_path / 'fixed' / 'fix.json'
    assert not os.path.exists('fixed/masks')
    assert not record.exists() or json.loads(record.read_text())['status'] == 'unfinished'
    assert fix()[0] == 0 and hashes(white) == originals
    assert sorted(os.listdir('fixed')) == ['fix.json', 'masks', 'report.html'] and len(os.listdir('fixed/masks')) == 6
    assert scan('fixed/masks', 2).findings == []
