"""Write the fingerprints by which an edited mmseg function is told from a released one.

Usage: python tools/fingerprint_releases.py FOLDER, where FOLDER holds the wheel or source archive of every release
of mmsegmentation and onedl-mmsegmentation (`pip download --no-deps`).
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path
from typing import Iterator

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from mmseg_guard.openmmlab.read.built_in import FINGERPRINTS_FILE, fingerprint


def fingerprints_in(source: str) -> Iterator[str]:
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef):
            first_line = min(part.lineno for part in (node, *node.decorator_list))
            yield fingerprint(''.join(inspect.getblock(lines[first_line - 1 :])))


def _is_module(name: str) -> bool:
    """A source archive has one folder above the package."""
    return bool(re.fullmatch(r'([^/]+/)?mmseg/[\w/]+\.py', name))


def modules_in(path: Path) -> list[bytes]:
    if path.suffix == '.whl':
        with zipfile.ZipFile(path) as wheel:
            return [wheel.read(name) for name in wheel.namelist() if _is_module(name)]
    with tarfile.open(path) as archive:
        return [archive.extractfile(member).read() for member in archive if _is_module(member.name)]


def main(folder: str) -> None:
    versions, sources = set(), set()
    for path in Path(folder).iterdir():
        versions.add(path.name.replace('.tar.gz', '').split('-')[1])
        sources.update(module.decode('utf-8') for module in modules_in(path))
    found = sorted({entry for source in sources for entry in fingerprints_in(source)})
    lines = [' '.join(sorted(versions)), *textwrap.wrap(' '.join(found), 120)]
    Path(FINGERPRINTS_FILE).write_text('\n'.join(lines) + '\n', encoding='ascii')
    print(f'{len(found):,} functions of {len(versions)} releases')


if __name__ == '__main__':
    main(*sys.argv[1:])
