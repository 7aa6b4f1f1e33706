"""True labels, stored in random combinations of the ways that we know.

Every case holds enough to tell: an order that only a person could know comes with a palette or a table, training
has every class, and a split with a code of its own has every class too.
"""

import shutil
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image

from mmseg_guard.relabel.guesses import voc_color
from tests.harness.project import FILES, MAJOR, SIDE, TRAIN

VOID = 255
_NUMBER_CODES = ('ids', 'from one', 'zero is void', 'display', 'stride', 'uneven', 'brightness', 'inverted')
_COLOR_CODES = ('rgb', 'rgba', 'palette', 'own palettes')
_NO_DATA_TAG = 42113


class Code(NamedTuple):
    """How one split stores its labels."""

    name: str
    # The stored value of each class, and last that of unlabelled pixels.
    values: list
    file: str


class Case(NamedTuple):
    words: str
    # By split: the labels that the loader must give.
    truth: dict
    # The flags of every run, and those that are the true answers.
    flags: list
    answers: list
    lossy: bool


def _pick(random, items):
    return items[random.randint(len(items))]


def _true_labels(random, classes, masks, void, rare):
    """Blocks of 8 x 8 pixels. Every class is somewhere, and ``rare`` has only four pixels."""
    common = [label for label in classes if label != rare]
    weights = random.dirichlet([1.0] * len(common)) + [random.choice([0, 1.5]) * (at == 0) for at in range(len(common))]
    blocks = random.choice(common, (masks, 16), p=weights / weights.sum())
    places = random.permutation(masks * 16)
    blocks.flat[places[: len(common)]] = common
    blocks.flat[places[len(common) : len(common) + void * random.randint(1, 3 * masks)]] = VOID
    labels = np.kron(blocks.reshape(masks, 4, 4), np.ones((SIDE // 4, SIDE // 4), int))
    if rare in classes:
        labels[random.randint(masks), 3:5, 3:5] = rare
    return labels


def _levels(random, name, count, colors):
    if name in ('display', 'inverted'):
        levels = [index * 255 // (count - 1) for index in range(count)]
        return levels[::-1] if name == 'inverted' else levels
    if name == 'stride':
        stride = random.randint(10, 250 // (count - 1))
        return [index * stride for index in range(count)]
    if name == 'uneven':
        return [0, *sorted(random.choice(range(20, 250), count - 1, replace=False).tolist())]
    if name == 'brightness':
        return np.array(Image.fromarray(np.array([colors], np.uint8)).convert('L'))[0].tolist()
    return [index + (name != 'ids') for index in range(count)]


def _code(random, name, colors, void):
    count = len(colors)
    if name in _COLOR_CODES:
        unlabelled = _pick(random, [(224, 224, 192), (9, 99, 199)])
        return Code(name, [*colors, 'transparent' if name == 'rgba' else unlabelled], name)
    levels = _levels(random, name, count, colors)
    file = _pick(random, ['L', 'L', 'L', 'grey rgb', 'LA', 'uint16', 'int16', 'float32'])
    if count == 2 and not void and name in ('display', 'inverted') and random.rand() < 0.5:
        file = 'jpeg'
    voids = [255, 255, 253, count + 1 if name == 'from one' else count]
    voids = {'uint16': [65535, 1000], 'int16': [-9999, -1, 255], 'float32': [float('nan'), -9999]}.get(file, voids)
    voids = [value for value in voids if value not in levels] or [253]
    return Code(name, [*levels, 0 if name == 'zero is void' else _pick(random, voids)], file)


def _save(random, path, labels, code, tagged):
    slots = np.where(labels == VOID, len(code.values) - 1, labels)
    if code.file in ('palette', 'own palettes'):
        indexes = np.array([*range(len(code.values) - 1), 255])
        if code.file == 'own palettes':
            indexes = random.permutation(len(code.values))
        image, palette = Image.fromarray(indexes[slots].astype(np.uint8)).convert('P'), np.zeros((256, 3), np.uint8)
        palette[indexes] = code.values
        image.putpalette(palette.ravel().tolist())
        image.save(path, 'PNG')
    elif code.file == 'rgba':
        table = [*((*color, 255) for color in code.values[:-1]), (0, 0, 0, 0)]
        Image.fromarray(np.array(table, np.uint8)[slots]).save(path, 'PNG')
    elif code.file in ('int16', 'float32'):
        tags = [(_NO_DATA_TAG, 's', 0, str(code.values[-1]), True)] if tagged else []
        tifffile.imwrite(path, np.array(code.values, code.file)[slots], extratags=tags)
    else:
        image = Image.fromarray(np.array(code.values, np.uint16 if code.file == 'uint16' else np.uint8)[slots])
        image = image.convert({'grey rgb': 'RGB', 'LA': 'LA'}.get(code.file, image.mode))
        image.save(path, **(dict(format='JPEG', quality=85) if code.file == 'jpeg' else dict(format='PNG')))


def _answers(split, code, labels, targets):
    words = []
    for label in np.unique(labels).tolist():
        value = code.values[-1 if label == VOID else label]
        value = ','.join(map(str, value)) if isinstance(value, tuple) else value
        words += ['--map', f'{split}:{value}={targets.get(label, "ignore")}']
    return words


def _colors(random, count):
    """Of different brightness, since some codes keep only that."""
    while True:
        colors = [tuple(color) for color in random.randint(0, 256, (count, 3)).tolist()]
        colors = _pick(random, [colors, [(0, 0, 0), *colors[1:]], [voc_color(index) for index in range(count)]])
        if np.diff(sorted(_levels(random, 'brightness', count, colors))).min() > 2:
            return colors


def make_case(project, seed):
    """Stores one case in ``project``."""
    random = np.random.RandomState(seed)
    count = _pick(random, [2, 2, 2, 3, 3, 4, 5, 7])
    names = [_pick(random, ['background', 'sky']), *(f'thing{index}' for index in range(1, count))]
    colors, void = _colors(random, count), random.rand() < 0.5
    first, second = (_pick(random, _NUMBER_CODES + _COLOR_CODES) for _ in FILES)
    same = random.rand() < 0.7 or 'inverted' in (first, second)
    codes = {'train': _code(random, first, colors, void)}
    codes['val'] = codes['train'] if same else _code(random, second, colors, void)
    kinds = {code.name for code in codes.values()}
    told = _pick(random, ['palette', 'table'] if 'inverted' in kinds else ['palette', 'table', 'nothing'])
    told = 'palette' if told == 'table' and not kinds & {'inverted', *_COLOR_CODES} else told
    # With no palette, the brightness of unknown colours cannot be told from display values in another order.
    told = 'palette' if 'brightness' in kinds and told != 'table' else told
    listed = [(level,) * 3 for level in codes['train'].values[:-1]] if 'inverted' in kinds else colors
    mistake = _pick(random, ['none'] * 5 + ['subset', 'no background', 'flag in one place'])
    kept = list(range(count))
    if mistake == 'subset' and count > 2:
        kept = sorted(random.choice(count, random.randint(2, count), replace=False).tolist())
        project.dataset_class(tuple(names))
    shown = kept[1:] if mistake == 'no background' and count > 2 and names[0] == 'background' else kept
    palette = [list(listed[label]) for label in shown] if told == 'palette' or 'brightness' in kinds else None
    project.classes(tuple(names[label] for label in shown), palette)
    if mistake == 'flag in one place':
        project.get(TRAIN)['reduce_zero_label'] = True
        project.step('LoadAnnotations').update({} if MAJOR else dict(reduce_zero_label=True))
    flags = []
    if told == 'table' and shown == kept:
        rows = [f'{name}:{",".join(map(str, color))}::' for name, color in zip(names, listed)]
        (project.root / 'labelmap.txt').write_text('\n'.join(random.permutation(rows)))
        flags = ['--colors', 'labelmap.txt']
    elif 'inverted' in kinds:
        project.classes(tuple(names[label] for label in shown), [list(listed[label]) for label in shown])
    targets = {label: index for index, label in enumerate(kept)}
    # A last class that is this rare cannot be told from a stray id.
    may_be_rare = not (kinds & {'zero is void'} or shown != kept or codes['train'].file == 'jpeg')
    rare = random.randint(1, count) if count > 2 and may_be_rare and random.rand() < 0.3 else None
    truth, answers, tagged = {}, [], random.rand() < 0.5
    for split, masks in FILES.items():
        classes = list(range(count))
        if split == 'val' and same and count > 2 and random.rand() < 0.5:
            classes.remove(random.randint(count))
        labels = _true_labels(random, classes, masks, void, rare if len(classes) > 2 else None)
        folder = project.root / 'data/ann' / split
        shutil.rmtree(folder)
        folder.mkdir()
        for index, mask in enumerate(labels):
            _save(random, folder / f'{index}.png', mask, codes[split], tagged)
        truth[split] = np.vectorize(lambda label: targets.get(label, VOID))(labels)
        answers += _answers(split, codes[split], labels, targets)
    answers += ['--no-reduce-zero-label', *(['--num-classes', str(count)] if shown != kept else [])]
    lossy = any(code.file == 'jpeg' for code in codes.values())
    words = f'seed {seed}: {count} classes, {codes}, told by {told}, mistake {mistake}, kept {kept}, rare {rare}'
    return Case(words, truth, flags, answers + ['--unsafe'] * lossy, lossy)
