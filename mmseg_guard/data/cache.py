"""A disposable cache of facts per file. Whatever goes wrong with it, the file is simply measured again."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import zlib
from typing import Any, Sequence

import PIL
import platformdirs

from mmseg_guard.data.decoders import Decoder, decoder_stamp
from mmseg_guard.data.measure import MEASUREMENTS, Problem

# Each measurement has its own version. Pillow's counts for all: it decides which files open, and as what.
_FORMAT = f'facts-5-pillow{PIL.__version__}'
# Every Python from 3.4 on reads this version.
_MARSHAL_VERSION = 4
_FLUSH_EVERY = 2000
_BUSY_SECONDS = 2
# Damage can change a column's type.
_LOOK_UP = 'SELECT CAST(file AS BLOB), CAST(sum AS INTEGER), CAST(facts AS BLOB) FROM facts WHERE file IN ({})'


def cache_folder() -> str:
    return os.environ.get('MMSEG_GUARD_CACHE') or platformdirs.user_cache_dir('mmseg_guard', appauthor=False)


class FactsCache:
    """Bytes by key. Rows carry a checksum, so damage reads as a miss."""

    def __init__(self, enabled: bool) -> None:
        self._path = os.path.join(cache_folder(), f'{_FORMAT}.sqlite')
        self._pending: list[tuple[bytes, int, bytes]] = []
        self._database: Any = None
        for _ in range(2 if enabled else 0):
            if self._database is None:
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
        try:
            rows = self._database.execute(_LOOK_UP.format(','.join('?' * len(keys))), keys).fetchall()
        except Exception as error:
            self._give_up(error)
            return {}
        return {
            key: payload for key, checksum, payload in rows if key and payload and checksum == zlib.crc32(key + payload)
        }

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
    """marshal takes tuples, and no subclass of them."""
    if not isinstance(value, tuple):
        return value
    return tuple(map(_plain, value)) if hasattr(value, '_fields') else value


class CacheSection:
    """The part of the cache that holds one measurement, in its present version and with one decoder."""

    def __init__(self, cache: FactsCache, kind: str, decoder: Decoder | None) -> None:
        self._cache, self._restore = cache, MEASUREMENTS[kind].restore
        self._prefix = f'{kind}{MEASUREMENTS[kind].version}:{zlib.crc32(decoder_stamp(decoder).encode()):x}:'
        self._folder = os.getcwd()

    def keys(self, items: Sequence[Sequence[str]]) -> list[bytes]:
        """One for each item, which is the paths that the measurement reads."""
        prefix, relative = self._prefix, f'{self._prefix}{self._folder}\0'
        encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
        return [
            ((prefix if paths[0][:1] == '/' else relative) + '\0'.join(paths)).encode(encoding, errors)
            for paths in items
        ]

    def get(self, keys: Sequence[bytes], stamps: Sequence[bytes | None]) -> list[Any]:
        """The facts of each key whose files still have this stamp, and None for the others."""
        stored, restore = self._cache.read(keys) if self._cache.is_open and any(stamps) else {}, self._restore
        return [
            restore(marshal.loads(payload[len(stamp) :])) if stamp and payload and payload.startswith(stamp) else None
            for payload, stamp in zip(map(stored.get, keys), stamps)
        ]

    def put(self, key: bytes, stamp: bytes | None, facts: Any) -> None:
        # A problem may be the machine's (memory, permissions, a missing codec), so it is never remembered.
        if self._cache.is_open and stamp and not isinstance(facts, Problem):
            self._cache.write(key, stamp + marshal.dumps(_plain(facts), _MARSHAL_VERSION))
