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
# Bounds on the search for a hint, which must stay quick in a folder of a million files.
_PAIRS_TRIED = 200
_NEIGHBOURS_LISTED = 5000
# By the start of the encoding's name.
_ENCODING_FAULTS = {
    'utf-8-': 'starts with a byte order mark (BOM)',
    'utf-16': 'is saved as UTF-16',
    'utf-32': 'is saved as UTF-32',
}


@dataclass(frozen=True)
class Hints:
    """What the disk shows of why files are not found. Whatever does not apply is empty."""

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
    # Each folder that is still to be listed, with the real paths of those above it.
    pending: list[tuple[str, tuple[str, ...]]] = [('', ())]
    while pending:
        prefix, above = pending.pop()
        real = os.path.join(os.path.realpath(os.path.join(folder, prefix)), '')
        if any(parent.startswith(real) for parent in above):
            continue
        try:
            with os.scandir(os.path.join(folder, prefix)) as found:
                entries = [entry for entry in found if not entry.name.startswith('.')]
        except OSError:
            # Every ext4 volume has this folder, which only root may list.
            if unlisted is not None and prefix != f'lost+found{os.sep}':
                unlisted.append(os.path.join(folder, prefix))
            continue
        files, folders = [], []
        for entry in entries:
            if _is_folder(entry):
                folders.append(entry.name)
            else:
                files.append(prefix + entry.name)
        yield from sorted(files)
        for name in sorted(folders, reverse=True):
            pending.append((prefix + name + os.sep, (*above, real)))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def has_image_extension(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in IMAGE_EXTENSIONS


def _relative_to(path: str) -> str:
    """The folder that a relative path starts from. Empty for an absolute one."""
    return '' if os.path.isabs(path) else os.getcwd()


def _absent(layout: Layout, field: str) -> Hints | None:
    folder = getattr(layout, field)
    if not folder or os.path.isdir(folder):
        return None
    return Hints(field, folder, _similar_folder(folder), _relative_to(folder))


def _similar_folder(folder: str) -> str:
    """The path with each name that does not exist replaced by its nearest. Empty if that gives no folder."""
    found = os.sep if os.path.isabs(folder) else ''
    for part in filter(None, os.path.normpath(folder).split(os.sep)):
        if not os.path.isdir(os.path.join(found, part)):
            try:
                names = {name.lower(): name for name in os.listdir(found or '.')[:_NEIGHBOURS_LISTED]}
            except OSError:
                return ''
            nearest = difflib.get_close_matches(part.lower(), names, n=1)
            if not nearest:
                return ''
            part = names[nearest[0]]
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
    encoding = encoding_of(content)
    faults = [fault for start, fault in _ENCODING_FAULTS.items() if encoding.startswith(start)]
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
    for name in names:
        if not os.path.isfile(os.path.join(layout.image_folder, name + suffix)):
            return Hints(split_faults=tuple(faults), split_unknown_name=name)
    return Hints(split_faults=tuple(faults), split_names=tuple(names))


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
    if not found:
        return None
    explains_all = len(found) == len(masks)
    return Hints(meant_mask=found[0], split_names=tuple(names) if explains_all else ())


def _folded_names(folder: str) -> list[tuple[str, str]]:
    """Each name in the folder after its lower-case form, sorted."""
    try:
        return sorted((name.lower(), name) for name in os.listdir(folder or '.'))
    except OSError:
        return []


def _starting_with(stem: str, folded_names: list[tuple[str, str]]) -> list[str]:
    """The names that start with ``stem``, in any letter case."""
    first = bisect.bisect(folded_names, (stem.lower(), ''))
    last = bisect.bisect(folded_names, (stem.lower() + chr(sys.maxunicode), ''))
    return [name for _, name in folded_names[first:last]]


def _other_suffix(paths: Sequence[str], suffix: str, others: set[str]) -> tuple[str, bool, str]:
    """A suffix under which ``paths`` exist, whether all do, and a file that differs only in case.

    ``others`` are the files that the dataset uses for something else.
    """
    votes: collections.Counter[str] = collections.Counter()
    listings: dict[str, list[tuple[str, str]]] = {}
    other_case = ''
    for path in paths[:_PAIRS_TRIED]:
        folder, name = os.path.split(path)
        if folder not in listings:
            listings[folder] = _folded_names(folder)
        stem = name[: len(name) - len(suffix)]
        for found in _starting_with(stem, listings[folder]):
            # A link to nowhere is missing, and still listed under its own name.
            if found == name:
                continue
            tail = found[len(stem) :]
            is_stem_and_suffix = found.startswith(stem) and tail and not tail[0].isalnum()
            if is_stem_and_suffix and has_image_extension(found):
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
    settled = None
    if masks:
        settled = _absent(layout, 'mask_folder')
    if images and not settled:
        settled = _absent(layout, 'image_folder')
    if layout.split_file and not settled:
        settled = _read_split(layout)
    if masks and not settled:
        settled = _suffix_replaced_twice(layout, pairs, masks)
    if settled:
        return settled
    if masks:
        suffix, finds_all, case = _other_suffix(masks, layout.mask_suffix, {pair.image or '' for pair in pairs})
        return Hints(mask_suffix=suffix, suffix_finds_all=finds_all and len(masks) == len(pairs), other_case=case)
    suffix, finds_all, case = _other_suffix(images, layout.image_suffix, {pair.mask for pair in pairs})
    return Hints(image_suffix=suffix, suffix_finds_all=finds_all and len(images) == len(pairs), other_case=case)


def explain_empty(layout: Layout) -> Hints:
    """For a dataset that lists no sample."""
    if layout.split_file and not os.path.isfile(layout.split_file):
        return Hints('split_file', layout.split_file, '', _relative_to(layout.split_file))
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
