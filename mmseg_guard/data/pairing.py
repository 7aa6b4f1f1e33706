"""Looking round the disk for why a dataset is empty or its files are missing."""

from __future__ import annotations

import bisect
import collections
import difflib
import os
import sys
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from mmseg_guard.common.files import encoding_of, text_of
from mmseg_guard.common.wording import short_path
from mmseg_guard.core.dataset import Layout, Pair
from mmseg_guard.data.polygon_files import Polygons, polygons_near

IMAGE_EXTENSIONS = frozenset(
    '.png .bmp .gif .jpg .jpeg .jpe .jfif .webp .tif .tiff .pgm .ppm .pbm .tga .jp2'.split()  # noqa: SIM905
)
_PAIRS_TRIED = 200
_NEIGHBOURS_LISTED = 5000
_ENCODING_FAULTS = {
    'utf-8-': 'starts with a byte order mark (BOM)',
    'utf-16': 'is saved as UTF-16',
    'utf-32': 'is saved as UTF-32',
}


@dataclass(frozen=True)
class Hints:
    # A folder that does not exist, by layout field, and an existing one with a similar name.
    absent_field: str = ''
    absent_folder: str = ''
    similar_folder: str = ''
    working_folder: str = ''
    # A suffix under which the files do exist, and whether it finds every one.
    image_suffix: str = ''
    mask_suffix: str = ''
    suffix_finds_all: bool = False
    # A file whose name differs from the wanted one in letter case alone.
    other_case: str = ''
    # What is wrong with the split file, and its names as they should read, if each has an image.
    split_faults: tuple[str, ...] = ()
    split_names: tuple[str, ...] = ()
    split_is_empty: bool = False
    # A line of the split file that is not Unicode, and a name in it that has no image.
    split_bad_line: int = 0
    split_unknown_name: str = ''
    # The mask that was meant, where mmseg has replaced the image suffix in more than one place.
    meant_mask: str = ''
    # The labels are polygons, and there are no masks.
    polygons: Polygons | None = None

    @property
    def is_fatal(self) -> bool:
        """Whether mmseg raises while it lists the files."""
        return bool(self.absent_folder or self.split_bad_line or self.split_faults)


def walk_files(folder: str, unlisted: list[str] | None = None) -> Iterator[str]:
    """Paths below ``folder``, relative to it, without hidden entries. Links are followed, unless they lead back up.

    Folders that cannot be listed are added to ``unlisted``.
    """
    pending: list[tuple[str, tuple[str, ...]]] = [('', ())]
    while pending:
        prefix, above = pending.pop()
        real = os.path.join(os.path.realpath(os.path.join(folder, prefix)), '')
        if any(parent.startswith(real) for parent in above):
            continue
        try:
            with os.scandir(os.path.join(folder, prefix)) as found:
                entries = sorted((entry.name, _is_folder(entry)) for entry in found if not entry.name.startswith('.'))
        except OSError:
            # Every ext4 volume has this folder, which only root may list.
            if unlisted is not None and prefix != f'lost+found{os.sep}':
                unlisted.append(os.path.join(folder, prefix))
            continue
        yield from (prefix + name for name, is_folder in entries if not is_folder)
        pending += [(prefix + name + os.sep, (*above, real)) for name, is_folder in reversed(entries) if is_folder]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def has_image_extension(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_EXTENSIONS


def _absent(layout: Layout, field: str) -> Hints | None:
    folder = getattr(layout, field)
    if not folder or os.path.isdir(folder):
        return None
    return Hints(field, folder, _similar_folder(folder), '' if os.path.isabs(folder) else os.getcwd())


def _similar_folder(folder: str) -> str:
    found = os.sep if os.path.isabs(folder) else ''
    for part in filter(None, os.path.normpath(folder).split(os.sep)):
        if not os.path.isdir(os.path.join(found, part)):
            try:
                names = {name.lower(): name for name in os.listdir(found or '.')[:_NEIGHBOURS_LISTED]}
            except OSError:
                return ''
            part = names.get(next(iter(difflib.get_close_matches(part.lower(), names, n=1)), ''), part)
        found = os.path.join(found, part)
    return found if os.path.isdir(found) else ''


def _read_split(layout: Layout) -> Hints | None:
    """None if the file is plain enough for mmseg, which only strips white space from each line."""
    try:
        with open(layout.split_file, 'rb') as stream:
            content = stream.read()
    except OSError:
        return None
    try:
        text = text_of(content)
    except UnicodeDecodeError as error:
        return Hints(split_bad_line=error.object.count(b'\n', 0, error.start) + 1)
    faults = [_ENCODING_FAULTS[encoding_of(content)[:6]]] if encoding_of(content) != 'utf-8' else []
    lines = [line.strip() for line in text.splitlines()]
    names = [line for line in lines if line]
    if not names:
        return Hints(split_is_empty=True)
    if len(names) < len(lines):
        faults.append('has blank lines')
    if os.sep == '/' and any('\\' in name for name in names):
        faults.append('has backslashes in its paths')
        names = [name.replace('\\', '/') for name in names]
    suffix = layout.image_suffix
    if suffix and all(name.endswith(suffix) for name in names):
        faults.append(f'lists names with their {suffix!r}')
        names = [name[: -len(suffix)] for name in names]
    if not faults:
        return None
    unknown = next((name for name in names if not os.path.isfile(os.path.join(layout.image_folder, name + suffix))), '')
    return Hints(split_faults=tuple(faults), split_names=() if unknown else tuple(names), split_unknown_name=unknown)


def _suffix_replaced_twice(layout: Layout, pairs: Sequence[Pair], masks: Sequence[str]) -> Hints | None:
    """Without a split file, mmseg 0.x turns x.jpg.jpg into x.png.png."""
    suffix, missing = layout.image_suffix, set(masks)
    if layout.split_file or not suffix or not all(pair.image for pair in pairs):
        return None
    names = [short_path(pair.image or '', layout.image_folder or os.curdir)[: -len(suffix)] for pair in pairs]
    meant = [
        os.path.join(layout.mask_folder, name + layout.mask_suffix)
        for name, pair in zip(names, pairs)
        if pair.mask in missing and suffix in name
    ]
    found = list(filter(os.path.isfile, meant))
    return Hints(meant_mask=found[0], split_names=tuple(names) if len(found) == len(masks) else ()) if found else None


def _folded_names(folder: str) -> list[tuple[str, str]]:
    try:
        return sorted((name.lower(), name) for name in os.listdir(folder or '.'))
    except OSError:
        return []


def _other_suffix(paths: Sequence[str], suffix: str, others: set[str]) -> tuple[str, bool, str]:
    """A suffix under which ``paths`` exist, whether all do, and a file that differs only in case."""
    votes: collections.Counter[str] = collections.Counter()
    listings: dict[str, list[tuple[str, str]]] = {}
    other_case = ''
    for path in paths[:_PAIRS_TRIED]:
        folder, name = os.path.split(path)
        if folder not in listings:
            listings[folder] = _folded_names(folder)
        stem = name[: len(name) - len(suffix)]
        first, last = (bisect.bisect(listings[folder], (stem.lower() + end, '')) for end in ('', chr(sys.maxunicode)))
        # A link to nowhere is missing, and still listed under its own name.
        for found in (found for _, found in listings[folder][first:last] if found != name):
            tail = found[len(stem) :]
            if found.startswith(stem) and has_image_extension(found) and tail and not tail[0].isalnum():
                if os.path.join(folder, found) not in others:
                    votes[tail] += 1
            elif not other_case and found.lower() == name.lower():
                other_case = os.path.join(folder, found)
    if not votes:
        return '', False, other_case
    # Cityscapes keeps colour and instance maps beside its labels.
    best = max(votes, key=lambda found: (votes[found], 'trainid' in found.lower(), 'label' in found.lower()))
    finds_all = all(os.path.isfile(path[: len(path) - len(suffix)] + best) for path in paths)
    return best, finds_all, other_case


def explain_missing(layout: Layout, pairs: Sequence[Pair], masks: Sequence[str], images: Sequence[str]) -> Hints:
    """``masks`` and ``images`` are the paths, out of ``pairs``, that do not exist."""
    hints = _explain_missing(layout, pairs, masks, images)
    if len(masks) == len(pairs) and not (hints.mask_suffix or hints.split_faults or hints.meant_mask):
        return replace(hints, polygons=polygons_near(layout.mask_folder, layout.image_folder))
    return hints


def _explain_missing(layout: Layout, pairs: Sequence[Pair], masks: Sequence[str], images: Sequence[str]) -> Hints:
    settled = (
        (_absent(layout, 'mask_folder') if masks else None)
        or (_absent(layout, 'image_folder') if images else None)
        or (_read_split(layout) if layout.split_file else None)
        or (_suffix_replaced_twice(layout, pairs, masks) if masks else None)
    )
    if settled:
        return settled
    if masks:
        suffix, finds_all, case = _other_suffix(masks, layout.mask_suffix, {pair.image or '' for pair in pairs})
        return Hints(mask_suffix=suffix, suffix_finds_all=finds_all and len(masks) == len(pairs), other_case=case)
    suffix, finds_all, case = _other_suffix(images, layout.image_suffix, {pair.mask for pair in pairs})
    return Hints(image_suffix=suffix, suffix_finds_all=finds_all and len(images) == len(pairs), other_case=case)


def explain_empty(layout: Layout) -> Hints:
    if layout.split_file and not os.path.isfile(layout.split_file):
        return Hints('split_file', layout.split_file, '', '' if os.path.isabs(layout.split_file) else os.getcwd())
    settled = _read_split(layout) if layout.split_file else _absent(layout, 'image_folder')
    if settled or not layout.image_folder:
        return settled or Hints()
    names = [name for name in walk_files(layout.image_folder) if has_image_extension(name)]
    if os.path.normpath(layout.image_folder) == os.path.normpath(layout.mask_folder):
        names = [name for name in names if not name.endswith(layout.mask_suffix)]
    extensions = collections.Counter(os.path.splitext(name)[1] for name in names)
    if not extensions:
        return Hints()
    return Hints(image_suffix=extensions.most_common(1)[0][0], suffix_finds_all=len(extensions) == 1)
