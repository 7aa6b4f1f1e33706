"""Which mask has the name of which image."""

from __future__ import annotations

import collections
import os
import re
from typing import Iterable, Iterator, Mapping, NamedTuple, Sequence

from mmseg_guard.data.names import Content, content_of, stem_of, word_content, words_of
from mmseg_guard.init.files import by_folder
from mmseg_guard.init.places import FILLERS

# Images of one name are rivals for a mask. The user is shown no more of them than this.
MOST_RIVALS = 8
_SEPARATOR = re.compile(r'[_.\- ]')
_LETTERS = re.compile(r'[^\W\d_]+')
_LAST_WORD = re.compile(r'[_.\- ][^\W\d_][^_.\- ]*$')
_FIRST_WORD = re.compile(r'[^\W\d_]+[_.\- ]')
_LAST_NUMBER = re.compile(r'\d+(?=\D*$)')


class Match(NamedTuple):
    image: str
    mask: str
    # What the mask's name adds to the part that both share: `_mask.png`.
    ending: str
    # False where it may as well be the mask of a missing image, as a_left.png may be beside a.jpg.
    is_sure: bool = True

    @property
    def folders(self) -> tuple[str, str]:
        return os.path.dirname(self.image), os.path.dirname(self.mask)


def file_stem(name: str) -> str:
    return stem_of(os.path.basename(name))


def renumbered(stem: str, step: int) -> list[str]:
    """The stem with ``step`` added to its last number, with and without leading zeros. Empty if it has none."""
    number = _LAST_NUMBER.search(stem)
    if not number:
        return []
    moved = str(int(number.group()) + step)
    spellings = dict.fromkeys([moved.zfill(len(number.group())), moved])
    return [stem[: number.start()] + spelling + stem[number.end() :] for spelling in spellings]


def _cuts(stem: str) -> Iterator[str]:
    """The stem, and then ever less of it: ``a_gt_ids``, ``a_gt``, ``a``."""
    yield stem
    for separator in reversed(list(_SEPARATOR.finditer(stem))):
        yield stem[: separator.start()]


def _longest_start(stem: str, *indexes: Mapping[str, Sequence[str]]) -> tuple[Sequence[str], str]:
    for cut in _cuts(stem):
        for index in indexes:
            if cut in index:
                return index[cut], stem[len(cut) :]
    return (), ''


def _without_words_for(content: Content, stem: str) -> str:
    """``image_01`` and ``mask_01`` are the same without them."""

    def kept(word: re.Match[str]) -> str:
        return '' if word_content(word.group().lower()) is content else word.group()

    return '_'.join(filter(None, _SEPARATOR.split(_LETTERS.sub(kept, stem))))


def _starts_with_number(tail: str) -> bool:
    """Such a tail goes on with the name of some image."""
    return bool(re.match(r'[\W_]*\d', tail))


def _extends_another(tail: str, tails: Iterable[str]) -> bool:
    return any(other not in ('', tail) and tail.endswith(other) for other in tails)


def _says_only_mask(tail: str) -> bool:
    """True for ``_mask``, ``_gt_color``, ``_mask_1`` and no tail at all. In ``_1_mask``, the 1 may be the image's."""
    if _starts_with_number(tail):
        return False
    return all(word.isdigit() or word in FILLERS or word_content(word) for word in words_of(tail))


def _shared_last_word(names: Sequence[str]) -> str:
    """As ``_leftImg8bit``, which most images of a folder may have, and their masks lack."""
    found = (_LAST_WORD.search(file_stem(name)) for name in names)
    counts = collections.Counter(word.group() for word in found if word)
    return next((word for word, times in counts.items() if 2 * times > len(names)), '')


class ImageIndex:
    """Finds images by the names of their masks. A mask's number is its image's plus ``step``."""

    def __init__(self, images: Iterable[str], step: int = 0) -> None:
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_short_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_lower_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_bare_name: dict[str, list[str]] = collections.defaultdict(list)
        for names in by_folder(images).values():
            last_word = _shared_last_word(names)
            for name in names:
                stems = renumbered(file_stem(name), step) if step else [file_stem(name)]
                for stem in stems:
                    self._add(name, stem, last_word)

    def _add(self, name: str, stem: str, last_word: str) -> None:
        self._by_name[stem].append(name)
        self._by_name[stem + os.path.splitext(name)[1]].append(name)
        self._by_lower_name[stem.lower()].append(name)
        self._by_bare_name[_without_words_for(Content.IMAGES, stem)].append(name)
        if last_word and stem.endswith(last_word):
            self._by_short_name[stem[: -len(last_word)]].append(name)

    def _look_up(self, stem: str) -> tuple[Sequence[str], str]:
        """The images whose name is the longest start of the stem, and the tail that is left."""
        images, tail = _longest_start(stem, self._by_name, self._by_short_name)
        if images and not re.search(r'\d', tail):
            return images, tail
        bare_images, bare_tail = _longest_start(_without_words_for(Content.MASKS, stem), self._by_bare_name)
        # a_mask_1 is the mask of an a_1 before it is the second mask of a.
        if bare_images and not (images and bare_tail):
            return bare_images, bare_tail
        return images or self._by_lower_name.get(stem.lower(), ()), tail

    def _after_a_word(self, mask: str) -> list[Match]:
        """road_a.png may hold more labels of a.jpg. It has no ending of its own."""
        first_word = _FIRST_WORD.match(file_stem(mask))
        if not first_word or content_of(first_word.group()) is Content.EXTRAS:
            return []
        images = self._by_name.get(file_stem(mask)[first_word.end() :], [])
        return [Match(image, mask, '', is_sure=False) for image in images[:MOST_RIVALS]]

    def match(self, masks: Iterable[str], suffix: str = '') -> list[Match]:
        """For the masks of one folder. An image may get several masks, and a mask several images."""
        found, matches = [], []
        for mask in masks:
            images, tail = self._look_up(file_stem(mask))
            if not (images or suffix):
                matches += self._after_a_word(mask)
            is_wanted = mask.endswith(suffix) if suffix else content_of(tail) is not Content.EXTRAS
            if is_wanted:
                found += [(image, mask, tail) for image in images[:MOST_RIVALS] if image != mask]
        sure_tails = _sure_tails([tail for _, _, tail in found])
        for image, mask, tail in found:
            ending = tail + os.path.splitext(mask)[1]
            matches.append(Match(image, mask, ending, tail in sure_tails or ending == suffix))
        return matches


def _sure_tails(tails: Sequence[str]) -> set[str]:
    """Those that only say "mask", and any other that is the folder's usual one, as CamVid's ``_L`` is."""
    counts = collections.Counter(tails)
    sure = set(filter(_says_only_mask, counts))
    plain_masks = sum(counts[tail] for tail in sure)
    most = max(counts.values(), default=0)
    for tail, times in counts.items():
        is_usual = times > plain_masks and 2 * times >= most
        if is_usual and not _starts_with_number(tail) and not _extends_another(tail, counts):
            sure.add(tail)
    return sure


def named_as_masks(names: Sequence[str]) -> list[str]:
    """In a folder that holds both kinds. ``face_mask_1`` is an image beside ``face_mask_1_mask``."""

    def mask_words(name: str) -> int:
        contents = map(word_content, words_of(file_stem(name)))
        return sum(content in (Content.MASKS, Content.EXTRAS) for content in contents)

    counts = {name: mask_words(name) for name in names}
    fewest = min(counts.values(), default=0)
    stems = set(map(file_stem, names))

    masks, with_own_mask = set(), set()
    for name in names:
        stem = file_stem(name)
        for cut in stems.intersection(_cuts(stem)):
            content = content_of(stem[len(cut) :])
            if content in (Content.MASKS, Content.EXTRAS):
                masks.add(name)
            if content is Content.MASKS:
                with_own_mask.add(cut)
    masks.update(name for name in names if counts[name] > fewest and file_stem(name) not in with_own_mask)
    return [name for name in names if name in masks]
