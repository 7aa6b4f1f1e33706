"""What the names of folders and files say about what they hold."""

from __future__ import annotations

import enum
import os
import re

from mmseg_guard.core.dataset import Split


class Content(enum.Enum):
    IMAGES = 'images'
    MASKS = 'masks'
    # Pictures of the labels that are made for people, and masks of single objects.
    EXTRAS = 'extras'


_WORDS = {
    Content.EXTRAS: 'visualization visualizations visualisation viz vis overlay overlays preview previews human '
    'instance instances object objects pred preds prediction predictions',
    Content.MASKS: 'mask masks label labels lab lbl ann anns anno annos annot annotation annotations gt gts '
    'groundtruth groundtruths truth truths seg segs segmentation segmentations segmaps manual target targets '
    'trimap trimaps 标签 标注 掩码',
    Content.IMAGES: 'image images img imgs jpegimages photo photos picture pictures input inputs frames sat '
    '图片 图像 原图',
}
_CONTENT_OF = {word: content for content, words in _WORDS.items() for word in words.split()}
_SPLIT_OF = {
    **dict.fromkeys(('train', 'training', 'trn'), Split.TRAIN),
    **dict.fromkeys(('val', 'valid', 'validation', 'validate', 'eval'), Split.VAL),
    **dict.fromkeys(('test', 'testing'), Split.TEST),
}


def words_of(name: str) -> list[str]:
    """``leftImg8bit_val2017`` gives left, img, 8, bit, val, 2017. CamVid's ``trainannot`` gives train, annot."""
    words = []
    for word in re.findall(r'[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+', name):
        word = word.lower()
        start = next((split for split in _SPLIT_OF if word.startswith(split) and word[len(split) :] in _CONTENT_OF), '')
        words += [start, word[len(start) :]] if start else [word]
    return words


def content_of(name: str) -> Content | None:
    """For one folder's name, or the ending of a file's. ``label_images`` holds masks, and ``masks_human`` extras."""
    named = {_CONTENT_OF.get(word) for word in words_of(name)}
    return next((content for content in _WORDS if content in named), None)


def folder_content(folder: str) -> Content | None:
    """The innermost name that says anything decides."""
    return next(filter(None, map(content_of, reversed(folder.split(os.sep)))), None)


def split_of(path: str) -> Split | None:
    """The innermost name that names one split decides. ``train_val`` names two, and so none."""
    for name in reversed(path.split(os.sep)):
        named = {_SPLIT_OF[word] for word in words_of(name) if word in _SPLIT_OF}
        if len(named) == 1:
            return named.pop()
    return None


def likeness(one: str, other: str) -> tuple[bool, int, int]:
    """How well two paths belong together: not in different splits, with many words in common and few that differ."""
    splits = {split_of(one), split_of(other)} - {None}
    ours, theirs = ({word for word in words_of(path) if word not in _CONTENT_OF} for path in (one, other))
    return len(splits) < 2, len(ours & theirs), -len(ours ^ theirs)


def stem_of(name: str) -> str:
    return os.path.splitext(name)[0]
