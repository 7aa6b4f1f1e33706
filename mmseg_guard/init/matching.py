"""Which mask belongs to which image, by their names alone."""

from __future__ import annotations

import collections
import os
import re
from typing import Callable, Iterator, NamedTuple, Sequence

from mmseg_guard.data.names import Content, content_of, stem_of

_JPEG = ('.jpg', '.jpeg')


class Match(NamedTuple):
    image: str
    mask: str
    # What the mask's name adds to the part that both share: `_mask.png`.
    ending: str


def _cuts(stem: str) -> Iterator[str]:
    """The stem, and then ever less of it: ``a_gt_ids``, ``a_gt``, ``a``. Numbers are part of the name, and stay."""
    yield stem
    for separator in reversed(list(re.finditer(r'[_.\- ]', stem))):
        if not re.search(r'[^\W\d_]', stem[separator.end() :].split(separator.group())[0]):
            return
        yield stem[: separator.start()]


def _without_last_word(name: str) -> str:
    """``21_training`` and ``a_leftImg8bit`` lose a word that their masks do not have."""
    return re.sub(r'[_.\- ][^\W\d_][^_.\- ]*$', '', stem_of(name))


def _without_first_word(name: str) -> str:
    """``image_01`` and ``mask_01`` are the same after it."""
    stem = stem_of(name)
    word = re.match(r'[^\W\d_]+[_.\- ]?', stem)
    return stem[word.end() :] if word and content_of(word.group()) else stem


def _matches(
    images: Sequence[str], masks: Sequence[str], image_key: Callable[[str], str], mask_key: Callable[[str], str]
) -> list[Match]:
    owners: dict[str, list[str]] = {}
    for image in images:
        owners.setdefault(image_key(image), []).append(image)
    found = []
    for mask in masks:
        stem = mask_key(mask)
        key = next((cut for cut in _cuts(stem) if cut in owners), None)
        # x.jpg and x.tif may both be the image of x.png.
        if key is not None and len(owners[key]) == 1:
            found.append(Match(owners[key][0], mask, stem[len(key) :] + os.path.splitext(mask)[1]))
    found = [match for match in found if content_of(match.ending) is not Content.EXTRAS]
    # Where most masks are x.png, a_left.png is the mask of an a_left.jpg that is missing, and not of a.jpg.
    tails = collections.Counter(stem_of('x' + match.ending) for match in found)
    usual = {tail for tail, times in tails.items() if 2 * times >= max(tails.values()) or content_of(tail)}
    return [match for match in found if stem_of('x' + match.ending) in usual]


def match_names(images: Sequence[str], masks: Sequence[str]) -> list[Match]:
    """For the files of two folders, under the strictest naming that fits. An image may get several masks."""
    namings: list[tuple[Callable[[str], str], Callable[[str], str]]] = [(stem_of, stem_of), (str, stem_of)]
    if len({stem_of(image)[len(_without_last_word(image)) :] for image in images}) == 1:
        namings.append((_without_last_word, stem_of))
    namings.append((_without_first_word, _without_first_word))
    best: list[Match] = []
    for naming in namings:
        if 2 * len(best) < min(len(images), len(masks)):
            best = max(best, _matches(images, masks, *naming), key=len)
    return best


def _file_content(name: str) -> Content | None:
    """By the last words of its name, or the first: ``a_mask``, ``a_gtFine_color``, ``mask_01``."""
    words = re.split(r'[_.\- ]', stem_of(name))
    return next(filter(None, map(content_of, [words[-1], *words[-2:-1], words[0]])), None)


def match_in_one_folder(names: Sequence[str]) -> list[Match]:
    """``x.jpg`` beside ``x_mask.png``, or beside ``x.png``."""
    stems = set(map(stem_of, names))
    extended = [
        name
        for name in names
        if any(cut in stems and content_of(stem_of(name)[len(cut) :]) for cut in _cuts(stem_of(name)))
    ]
    by_word = [name for name in names if _file_content(name) in (Content.MASKS, Content.EXTRAS)]
    by_format = [name for name in names if not name.lower().endswith(_JPEG)]
    readings = []
    for masks in (extended, by_word, by_format):
        taken = set(masks)
        readings.append(match_names([name for name in names if name not in taken], masks))
    return max(readings, key=len)
