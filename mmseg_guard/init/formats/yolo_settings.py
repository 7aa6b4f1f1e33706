"""YOLO's data.yaml: the names of its class ids, and the images of each split."""

from __future__ import annotations

import os
from typing import Any, Container, Iterator, Mapping, NamedTuple, Sequence

import yaml

from mmseg_guard.common.files import text_of
from mmseg_guard.common.wording import listing
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Split
from mmseg_guard.core.questions import Assumptions
from mmseg_guard.init.files import DataFolder, by_folder, path_parts
from mmseg_guard.init.formats.finder import as_path
from mmseg_guard.init.formats.shapes import reading
from mmseg_guard.init.lists import read_lines

_MOST_BYTES = 4 * 2**20
# A folder that serves two splits is that of the first.
_SPLIT_KEYS = {'train': TRAIN, 'val': VAL, 'valid': VAL, 'test': TEST}


class YoloSettings(NamedTuple):
    # From the dataset's folder.
    file: str
    names: list[str]
    content: Mapping[str, Any]


def _names(content: Mapping[str, Any]) -> list[str]:
    names = content['names']
    if isinstance(names, dict):
        by_id = {int(key): name for key, name in names.items()}
        if sorted(by_id) != list(range(len(names))):
            raise ValueError(f'the ids of its names are {listing(sorted(by_id))}; they must count up from 0')
        names = [by_id[label] for label in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError('its names must be a list of names')
    if content.get('nc') and int(content['nc']) != len(names):
        raise ValueError(f'it has nc: {content["nc"]}, and lists {len(names)} names')
    return [name.strip() for name in names]


def _read(data: DataFolder, name: str) -> YoloSettings | None:
    """None for a YAML file that is about something else."""
    with open(data.path(name), 'rb') as stream:
        text = stream.read(_MOST_BYTES + 1)
    if b'names' not in text.replace(b'\0', b''):
        return None
    if len(text) > _MOST_BYTES:
        raise ValueError(f'it is larger than {_MOST_BYTES // 2**20} MB')
    try:
        # This loader keeps every value as text, so a class may be named "no" or "1".
        content = yaml.load(text_of(text), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f'it is not valid YAML: {" ".join(str(error).split())[:200]}') from None
    if not isinstance(content, dict) or 'names' not in content:
        return None
    if 'kpt_shape' in content:
        raise ValueError('its labels are the key points of poses, and no polygons')
    return YoloSettings(name, _names(content), content)


def find_settings(data: DataFolder, assumed: Assumptions) -> YoloSettings | None:
    """Raises ``Question`` where several files list different names."""
    found: list[YoloSettings] = []
    for name in sorted(data.ending_with('.yaml', '.yml'), key=len):
        with reading(data.path(name)):
            found += filter(None, [_read(data, name)])
    if all(settings.names == found[0].names for settings in found):
        return next(iter(found), None)
    lines = [f'  {data.path(settings.file)}: {listing(settings.names)}' for settings in found]
    problem = '\n'.join(['the YAML files give the ids different names. For several exports, run init on each', *lines])
    chosen = assumed.choose('yaml', problem, {one.file: f'{data.path(one.file)} is right for all' for one in found})
    return next(settings for settings in found if settings.file == chosen)


def _located(written: str, starts: Sequence[str], known: Container[str]) -> str | None:
    """The path may be one of another machine, so more and more of its first folders are dropped."""
    parts = path_parts(as_path(written))
    for depth in range(len(parts)):
        for start in starts:
            name = os.path.normpath(os.path.join(start, *parts[depth:]))
            if name in known:
                return name
    return None


def _written_paths(settings: YoloSettings) -> Iterator[tuple[Split, str]]:
    for key, split in _SPLIT_KEYS.items():
        entry = settings.content.get(key) or []
        paths = entry if isinstance(entry, list) else [entry]
        yield from ((split, path) for path in paths if isinstance(path, str))


def split_of_images(data: DataFolder, settings: YoloSettings) -> dict[str, Split]:
    """For the pictures in the folders and lists that the file names. What it names and is absent is passed over."""
    below: dict[str, list[str]] = {}
    for folder, held in by_folder(data.pictures).items():
        parts = path_parts(folder)
        for end in range(1, len(parts) + 1):
            below.setdefault(os.sep.join(parts[:end]), []).extend(held)
    home, lists, pictures = os.path.dirname(settings.file), set(data.ending_with('.txt')), set(data.pictures)
    splits: dict[str, Split] = {}
    for split, written in _written_paths(settings):
        images = below.get(_located(written, [home], below) or '', [])
        list_file = _located(written, [home], lists)
        if list_file:
            data.lists.add(list_file)
            with reading(data.path(list_file)):
                lines = read_lines(data.path(list_file))
            images = list(
                filter(None, (_located(line, [os.path.dirname(list_file), home], pictures) for line in lines))
            )
        for image in images:
            splits.setdefault(image, split)
    return splits
