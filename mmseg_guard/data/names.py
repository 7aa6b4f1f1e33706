"""What the names of folders and files say about what they hold."""

from __future__ import annotations

import enum
import os
import re

from mmseg_guard.core.dataset import Split


class Content(enum.Enum):
    IMAGES = 'images'
    MASKS = 'masks'
    # Pictures of the labels that are made for people, predictions, and masks of single objects.
    EXTRAS = 'extras'


# Where a name has words of several kinds, the first kind here is meant: `label_images` holds masks.
_WORDS = {
    Content.EXTRAS: 'visualization visualizations visualisation viz vis overlay overlays preview previews '
    'pred preds predict predicted prediction predictions thumbnail thumbnails thumbs',
    Content.MASKS: 'mask masks label labels lab lbl ann anns anno annos annot annotation annotations gt gts '
    'groundtruth groundtruths truth truths seg segs segmentation segmentations segmaps semantic manual target targets '
    'trimap trimaps 标签 标注 掩码',
    Content.IMAGES: 'image images img imgs jpegimages photo photos picture pictures input inputs frames sat '
    'leftimg8bit '
    '图片 图像 原图',
}
_CONTENT_OF = {word: content for content, words in _WORDS.items() for word in words.split()}
# Beside a word for masks, these mean one id per object. Alone they may name a category of photos.
_INSTANCE_WORDS = frozenset(('instance', 'instances', 'inst', 'object', 'objects', 'panoptic'))
UNLABELLED = frozenset(('unlabeled', 'unlabelled', 'unannotated'))
# Supervisely's folder of pictures for people.
_FOR_PEOPLE = ['masks', 'human']
_SPLIT_OF = {
    **dict.fromkeys(('train', 'training', 'trn'), Split.TRAIN),
    **dict.fromkeys(('val', 'valid', 'validation', 'validate', 'eval'), Split.VAL),
    **dict.fromkeys(('test', 'testing'), Split.TEST),
}
_WORD = re.compile(r'leftImg8bit|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+')
# CamVid's `trainannot` is two words.
_JOINED = {split + content: (split, content) for split in _SPLIT_OF for content in _CONTENT_OF}


def words_of(name: str) -> list[str]:
    """``JPEGImages_val2017`` gives jpeg, images, val, 2017."""
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        words += _JOINED.get(word, [word])
    return words


def is_for_instances(name: str) -> bool:
    """As VOC's ``SegmentationObject`` is, and Cityscapes' ``_gtFine_instanceIds``."""
    words = words_of(name)
    is_for_masks = Content.MASKS in map(_CONTENT_OF.get, words)
    return is_for_masks and not _INSTANCE_WORDS.isdisjoint(words)


def content_of(name: str) -> Content | None:
    """For one folder's name, or the ending of a file's."""
    words = words_of(name)
    if words == _FOR_PEOPLE or is_for_instances(name):
        return Content.EXTRAS
    named = set(map(_CONTENT_OF.get, words))
    return next((content for content in _WORDS if content in named), None)


def folder_content(folder: str) -> Content | None:
    """The innermost name that says anything decides."""
    for name in reversed(folder.split(os.sep)):
        content = content_of(name)
        if content:
            return content
    return None


def word_content(word: str) -> Content | None:
    """For one of ``words_of``."""
    return _CONTENT_OF.get(word)


def word_split(word: str) -> Split | None:
    """For one of ``words_of``."""
    return _SPLIT_OF.get(word)


def split_of(path: str) -> Split | None:
    """The innermost name that names one split decides. ``train_val`` names two, and so none."""
    for name in reversed(path.split(os.sep)):
        named = {_SPLIT_OF[word] for word in words_of(name) if word in _SPLIT_OF}
        if len(named) == 1:
            return named.pop()
    return None


def stem_of(name: str) -> str:
    return os.path.splitext(name)[0]
