"""Reading the small text files that users save, and writing files safely."""

from __future__ import annotations

import contextlib
import json
import os

PARTIAL_SUFFIX = '.mmseg_guard_partial'


def encoding_of(start: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return json.detect_encoding(start)


def text_of(content: bytes) -> str:
    """Raises ``UnicodeDecodeError`` for what is not Unicode."""
    return content.decode(encoding_of(content))


def write_atomically(path: str, content: str | bytes) -> None:
    """The file is either whole or absent. Its folder is made if need be."""
    data = content.encode('utf-8', 'backslashreplace') if isinstance(content, str) else content
    folder = os.path.dirname(os.path.abspath(path))
    os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f'.{os.urandom(6).hex()}{PARTIAL_SUFFIX}')
    try:
        with open(partial, 'wb') as stream:
            stream.write(data)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(partial)
        raise
