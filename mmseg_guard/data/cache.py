"""A disposable cache of facts per file. Whatever goes wrong with it, the file is simply measured again."""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import zlib
from typing import Any, Iterable, NamedTuple, Sequence

import PIL
import platformdirs

from mmseg_guard.data.decoders import Decoder, decoder_stamp
from mmseg_guard.data.measure import MEASUREMENTS, Problem

# Each measurement has its own version. Pillow's counts for all: it decides which files open, and as what.
_FORMAT = f'facts-5-pillow{PIL.__version__}'
# Every Python from 3.4 on reads this version.
_MARSHAL_VERSION = 4
# Rows per transaction: few commits, and little is lost when a scan is interrupted.
_FLUSH_EVERY = 2000
# How long to wait for another job that is writing.
_BUSY_SECONDS = 2
# Damage can change a column's type.
_LOOK_UP = 'SELECT CAST(file AS BLOB), CAST(sum AS INTEGER), CAST(facts AS BLOB) FROM facts WHERE file IN ({})'


def cache_folder() -> str:
    """The user's cache folder, unless MMSEG_GUARD_CACHE names another."""
    return os.environ.get('MMSEG_GUARD_CACHE') or platformdirs.user_cache_dir('mmseg_guard', appauthor=False)


class FactsCache:
    """Bytes by key. Rows carry a checksum, so damage reads as a miss."""

    def __init__(self, enabled: bool) -> None:
        self._path = os.path.join(cache_folder(), f'{_FORMAT}.sqlite')
        self._pending: list[tuple[bytes, int, bytes]] = []
        self._database: Any = None
        if enabled:
            self._connect()
        if enabled and not self.is_open:
            # The first try has removed a damaged file.
            self._connect()

    def _connect(self) -> None:
        try:
            import sqlite3

            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            self._database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS)
            self._database.execute('PRAGMA synchronous=OFF')
            self._database.execute('CREATE TABLE IF NOT EXISTS facts (file BLOB PRIMARY KEY, sum INTEGER, facts BLOB)')
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        database, self._database = self._database, None
        with contextlib.suppress(Exception):
            database.close()
        # A busy file is another job's. Any other failure may be damage, which would keep the cache off for good.
        if database is not None and 'locked' not in str(error):
            with contextlib.suppress(OSError):
                os.remove(self._path)

    @property
    def is_open(self) -> bool:
        return self._database is not None

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The payloads of those keys that have a sound row."""
        if not self.is_open:
            return {}
        try:
            rows = self._database.execute(_LOOK_UP.format(','.join('?' * len(keys))), keys).fetchall()
        except Exception as error:
            self._give_up(error)
            return {}
        sound = {}
        for key, checksum, payload in rows:
            if key and payload and checksum == zlib.crc32(key + payload):
                sound[key] = payload
        return sound

    def write(self, key: bytes, payload: bytes) -> None:
        self._pending.append((key, zlib.crc32(key + payload), payload))
        if len(self._pending) >= _FLUSH_EVERY:
            self._flush()

    def _flush(self) -> None:
        rows, self._pending = self._pending, []
        if rows and self._database is not None:
            try:
                with self._database:
                    self._database.executemany('INSERT OR REPLACE INTO facts VALUES (?, ?, ?)', rows)
            except Exception as error:
                self._give_up(error)

    def close(self) -> None:
        self._flush()
        if self._database is not None:
            self._database.close()
            self._database = None


def _plain(value: Any) -> Any:
    """marshal takes tuples, and no named ones."""
    if hasattr(value, '_fields'):
        return tuple(map(_plain, value))
    return value


def _encode(text: str) -> bytes:
    """It takes any file name, in any locale."""
    return text.encode('utf-8', 'surrogatepass')


class CacheSlot(NamedTuple):
    """Where facts are kept, and the stamp that their files must have for them to be valid."""

    key: bytes
    # None for files that cannot be trusted to show a change. Their facts are never kept.
    stamp: bytes | None


class CacheSection:
    """The part of the cache that holds one measurement, in its present version and with one decoder.

    An item is the paths that the measurement reads. Each has a row. A block of consecutive items has one more row,
    which answers for all of them at a fraction of the cost as long as none has changed.
    """

    def __init__(self, cache: FactsCache, kind: str, decoder: Decoder | None) -> None:
        self._cache, self._restore = cache, MEASUREMENTS[kind].restore
        self._prefix = f'{kind}{MEASUREMENTS[kind].version}:{zlib.crc32(decoder_stamp(decoder).encode()):x}:'
        self._working_folder = os.getcwd()

    def _key(self, paths: Sequence[str]) -> bytes:
        if not paths[0].startswith('/'):
            paths = (self._working_folder, *paths)
        return _encode(self._prefix + '\0'.join(paths))

    def slot(self, item: Sequence[str], stamp: bytes | None) -> CacheSlot:
        return CacheSlot(self._key(item), stamp)

    def block_slot(self, first_path: str, start: int, paths: Iterable[str], stamps: Sequence[Any]) -> CacheSlot:
        """For the items from ``start`` on, of a list that begins with ``first_path``.

        The key is the block's place and not its files, so a list that has changed overwrites its old blocks.
        """
        key = b'block %d:' % start + self._key([first_path])
        if None in stamps:
            return CacheSlot(key, None)
        names = _encode('\0'.join(paths))
        return CacheSlot(key, hashlib.sha256(b''.join(stamps) + names).digest())

    def _read(self, slots: Sequence[CacheSlot]) -> list[Any]:
        """The plain tuples in each slot. None where it is empty, or its files have changed."""
        keys = [slot.key for slot in slots if slot.stamp]
        payloads = self._cache.read(keys) if keys else {}
        found = []
        for key, stamp in slots:
            payload = payloads.get(key)
            if stamp and payload and payload.startswith(stamp):
                found.append(marshal.loads(payload[len(stamp) :]))
            else:
                found.append(None)
        return found

    def _write(self, slot: CacheSlot, plain: Any) -> None:
        if self._cache.is_open and slot.stamp:
            self._cache.write(slot.key, slot.stamp + marshal.dumps(plain, _MARSHAL_VERSION))

    def get(self, slots: Sequence[CacheSlot]) -> list[Any]:
        """The facts of each item, and None for those that must be measured."""
        return [None if fields is None else self._restore(fields) for fields in self._read(slots)]

    def get_block(self, slot: CacheSlot) -> list[Any] | None:
        """The facts of every item of the block, or None."""
        (block,) = self._read([slot])
        if block is None:
            return None
        return list(map(self._restore, block))

    def put(self, slot: CacheSlot, facts: Any) -> None:
        """A problem may be the machine's (memory, permissions, a missing codec), so it is never remembered."""
        if slot.stamp and not isinstance(facts, Problem):
            self._write(slot, _plain(facts))

    def put_block(self, slot: CacheSlot, all_facts: Sequence[Any]) -> None:
        """As ``put``. One problem keeps the whole block out."""
        if slot.stamp and not any(isinstance(facts, Problem) for facts in all_facts):
            self._write(slot, list(map(_plain, all_facts)))
