"""A split file as people save it gives the names on disk, or a message that names the cause."""

import pytest

from mmseg_guard.core.dataset import Layout
from mmseg_guard.data.pairing import explain_empty

NAMES = ('裂缝1', 'café', 'a b')
TEXT = '\r\n'.join(NAMES) + '\r\n'


@pytest.fixture
def hints_for(tmp_path):
    def explain(content):
        (tmp_path / 'train.txt').write_bytes(content)
        return explain_empty(Layout(str(tmp_path), str(tmp_path), '.jpg', '.png', str(tmp_path / 'train.txt')))

    for name in NAMES:
        (tmp_path / f'{name}.jpg').touch()
    return explain


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16', 'utf-32'])
def test_unicode_gives_the_names_on_disk(hints_for, encoding):
    hints = hints_for(TEXT.encode(encoding))
    assert hints.split_names == NAMES and len(hints.split_faults) == 1


@pytest.mark.parametrize('name, encoding', [('裂缝1', 'gbk'), ('café', 'cp1252')])
def test_no_other_encoding_is_guessed(hints_for, name, encoding):
    hints = hints_for(f'a b\n{name}\n'.encode(encoding))
    assert (hints.split_bad_line, hints.split_names) == (2, ())


def test_a_repair_counts_only_if_its_names_are_on_disk(hints_for):
    hints = hints_for(f'{TEXT}gone\n'.encode('utf-8-sig'))
    assert (hints.split_unknown_name, hints.split_names) == ('gone', ())


def test_plain_utf8_has_no_fault(hints_for):
    assert hints_for(TEXT.encode()).split_faults == ()
