"""The folder that `fix` writes, and the record that says what in it is ours.

The record lists each file before it is written, masks/ gets its name once it is whole, and config.py appears last. So
a run that dies leaves nothing that looks finished, and the next run knows what it may replace.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from typing import Any, Iterable, Mapping

from mmseg_guard.common.files import PARTIAL_SUFFIX, write_atomically
from mmseg_guard.common.wording import listing, short_path
from mmseg_guard.errors import CannotRun

RECORD_FORMAT = 1
RECORD, CONFIG, UNFINISHED_CONFIG, COLOR_TABLE = 'fix.json', 'config.py', 'unfinished_config.py', 'colors.csv'
REPORT = 'report.html'
MASKS, UNFINISHED_MASKS = 'masks', 'unfinished_masks'
# What file managers leave, and what editors keep beside the colour table while it is filled in.
_LITTER = re.compile(r'\.DS_Store|Thumbs\.db|desktop\.ini|\._.*|(\.|\.~lock\.|~\$)colors\.csv.*|colors\.csv~')


def is_inside(path: str, folder: str) -> bool:
    """Whether ``path`` is ``folder`` or lies below it, once links are followed."""
    inner, outer = (os.path.normcase(os.path.realpath(item)) for item in (path, folder))
    return inner == outer or inner.startswith(outer.rstrip(os.sep) + os.sep)


def _digest(path: str) -> str:
    with open(path, 'rb') as stream:
        return hashlib.sha256(stream.read()).hexdigest()


def _final_name(name: str) -> str:
    """What a file will be called once the masks are whole."""
    return re.sub(f'^{UNFINISHED_MASKS}/', f'{MASKS}/', name)


def read_record(folder: str) -> dict[str, Any] | None:
    """None if there is no file that is a record of ours."""
    try:
        with open(os.path.join(folder, RECORD), encoding='utf-8') as stream:
            record = json.load(stream)
        version, _ = record['mmseg_guard_fix_format'], record['files'].items()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    if version != RECORD_FORMAT:
        raise CannotRun(f'{folder} was written by a newer mmseg_guard (record format {version}); choose another --out')
    return record


class OutputFolder:
    """The folder of ``--out``. ``out / name`` is a path in it."""

    def __init__(self, path: str) -> None:
        if not path:
            raise CannotRun('--out is empty; name a new folder')
        self.path = path
        self.is_begun = False
        self._masks_pending = False
        self._written: dict[str, str] = {}

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)

    def _contents(self) -> list[str]:
        names = []
        for parent, folders, files in os.walk(self.path):
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            if os.path.basename(parent) != '__pycache__':
                names += [os.path.relpath(os.path.join(parent, name), self.path) for name in files + links]
        return [name.replace(os.sep, '/') for name in names if not _LITTER.fullmatch(os.path.basename(name))]

    def refuse_if_unsafe(self, folders: Iterable[str], files: Iterable[str], table: str | None) -> None:
        """``folders`` and ``files`` are the originals. ``table`` is the user's colour table, which may live here."""
        for folder in folders:
            if is_inside(self.path, folder) or is_inside(folder, self.path):
                raise CannotRun(f'--out {self.path} overlaps the data in {folder}; choose a folder outside it')
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise CannotRun(f'--out {self.path} exists and is not a folder')
        contents = self._contents()
        if not contents:
            return
        for path in files:
            if is_inside(path, self.path):
                raise CannotRun(f'--out {self.path} holds {path}, which this run reads; choose another folder')
        record = read_record(self.path)
        ours: Mapping[str, str | None] = {**record['files'], RECORD: None, COLOR_TABLE: None} if record else {}
        foreign = []
        for name in contents:
            is_the_table = table and os.path.realpath(self / name) == os.path.realpath(table)
            if not (name.endswith(PARTIAL_SUFFIX) or is_the_table or self._is_ours(name, ours)):
                foreign.append(name)
        if foreign:
            raise CannotRun(
                f'--out {self.path} holds files that fix did not write, or that were edited since: '
                f'{listing(sorted(foreign), 3)}\nChoose a new or empty folder.'
            )

    def refuse_other_data(self, source: str, masks: Iterable[str]) -> None:
        """The repair of other data is not ours to replace: a run may depend on it."""
        record = read_record(self.path) or {}
        earlier = record.get('source')
        originals = [place for path in record.get('originals', {}).values() for place in self._places(path, record)]
        if earlier and not self._is_the_same(earlier, source, record):
            raise CannotRun(
                f'--out {self.path} holds the repair of {earlier}\nChoose another folder, or delete this one.'
            )
        # Masks that no longer exist were made for the earlier run alone.
        kept = [path for path in originals if os.path.exists(path)]
        if kept and set(kept).isdisjoint(map(os.path.abspath, masks)):
            raise CannotRun(
                f'--out {self.path} holds the repair of other masks, such as {kept[0]}\n'
                'Choose another folder, or delete this one.'
            )

    def _places(self, path: str, record: Mapping[str, Any]) -> list[str]:
        """Where a path of the record is now: where it was, or where it has moved to along with this folder."""
        if 'folder' not in record:
            return [path]
        return [path, os.path.abspath(self / short_path(path, record['folder']))]

    def _is_the_same(self, earlier: str, source: str, record: Mapping[str, Any]) -> bool:
        if os.path.realpath(source) in map(os.path.realpath, self._places(earlier, record)):
            return True
        # A record that does not say where its folder was.
        is_gone = 'folder' not in record and not os.path.exists(earlier)
        return is_gone and os.path.basename(earlier) == os.path.basename(os.path.abspath(source))

    def _is_ours(self, name: str, digests: Mapping[str, str | None]) -> bool:
        """A file that was claimed and not yet finished has no digest."""
        if _final_name(name) not in digests or os.path.islink(self / name):
            return False
        digest = digests[_final_name(name)]
        return digest is None or digest == _digest(self / name)

    def _write_record(self, status: str, files: Mapping[str, str | None], details: Mapping[str, Any]) -> None:
        folder = os.path.abspath(self.path)
        record = {
            'mmseg_guard_fix_format': RECORD_FORMAT,
            'status': status,
            'folder': folder,
            **details,
            'files': files,
        }
        write_atomically(self / RECORD, json.dumps(record, indent=1) + '\n')

    def reserve(self, source: str) -> None:
        """Make the folder ours, if it is not yet."""
        if read_record(self.path) is None:
            self._write_record('unfinished', {}, {'source': source})

    def begin(self, names: Iterable[str], source: str) -> None:
        """Claim ``names``, and clear what an earlier run wrote."""
        earlier = (read_record(self.path) or {}).get('files', {})
        self._write_record(
            'unfinished', dict.fromkeys([*earlier, *names, CONFIG, UNFINISHED_CONFIG, REPORT]), {'source': source}
        )
        self.is_begun = True
        if CONFIG in earlier and os.path.exists(self / CONFIG):
            os.remove(self / CONFIG)
        if os.path.isdir(self / MASKS) and not os.path.exists(self / UNFINISHED_MASKS):
            os.replace(self / MASKS, self / UNFINISHED_MASKS)
        for name in self._contents():
            if _final_name(name) in earlier or name.endswith(PARTIAL_SUFFIX):
                os.remove(self / name)
        for parent, _, _ in os.walk(self.path, topdown=False):
            if parent != self.path:
                with contextlib.suppress(OSError):
                    os.rmdir(parent)

    def write(self, name: str, content: str | bytes) -> None:
        """The masks come first. Any other file may point at them, so it ends their writing."""
        if name.startswith(f'{MASKS}/'):
            path = self / name.replace(MASKS, UNFINISHED_MASKS, 1)
            self._masks_pending = True
        else:
            path = self / name
            self.publish_masks()
        write_atomically(path, content)
        self._written[name] = _digest(path)

    def publish_masks(self) -> None:
        """Give the folder of masks its final name."""
        if self._masks_pending:
            os.replace(self / UNFINISHED_MASKS, self / MASKS)
            self._masks_pending = False

    def has(self, name: str) -> bool:
        """Whether this run wrote it."""
        return name in self._written

    def discard(self, name: str) -> None:
        if self._written.pop(name, None):
            os.remove(self / name)

    def withdraw_masks(self) -> None:
        """So that a result that must not be used does not look finished."""
        with contextlib.suppress(OSError):
            os.replace(self / MASKS, self / UNFINISHED_MASKS)

    def finish(self, details: Mapping[str, Any]) -> None:
        """Give every file its final name, and write the record. If that fails, nothing looks finished."""
        self.publish_masks()
        has_config = UNFINISHED_CONFIG in self._written
        if has_config:
            self._written[CONFIG] = self._written.pop(UNFINISHED_CONFIG)
            os.replace(self / UNFINISHED_CONFIG, self / CONFIG)
        try:
            self._write_record('finished', self._written, details)
        except BaseException:
            if has_config:
                os.remove(self / CONFIG)
            self.withdraw_masks()
            raise
