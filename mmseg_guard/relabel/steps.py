"""From a planned mapping to the pipeline step that gives its labels, where one can."""

from __future__ import annotations

import itertools
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.labels.ops import MIDDLE_GREY
from mmseg_guard.labels.predict import MaskState, predict
from mmseg_guard.relabel.dataset import DatasetMasks

# A longer table makes the config unreadable, so the masks are converted.
_LONGEST_COLOR_TABLE = 32
# Soft edges give each file a set of values of its own.
_MOST_SETS = 256


def remap_step(pairs: Sequence[tuple[int, int]]) -> LabelOp:
    return LabelOp(OpKind.REMAP, tuple(pairs), 'RemapLabels')


NO_CHANGE = remap_step(())


def step_config(op: LabelOp, decoder: str = 'pillow') -> dict[str, Any]:
    """The config of our transform that makes this change."""
    if op.operation == OpKind.REMAP:
        return {'type': 'RemapLabels', 'mapping': dict(op.arguments)}
    if op.operation == OpKind.BINARIZE:
        _, invert = op.arguments
        return {'type': 'BinarizeMask', 'invert': True} if invert else {'type': 'BinarizeMask'}
    config = {'type': 'RemapLabels', 'colors': dict(op.arguments)}
    if decoder == 'tifffile':
        config['channel_order'] = 'rgb'
    return config


def steps_for(datasets: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> dict[DatasetMasks, LabelOp | None]:
    """The one step that each dataset needs after its loader. None where only new masks will do.

    Datasets share a step where they can, though one of them may lack some of the values.
    """
    steps: dict[DatasetMasks, LabelOp | None] = dict.fromkeys(datasets)
    able = [dataset for dataset in datasets if all(map(_can_take_a_step, dataset.groups))]
    shared = list(_candidates(able, maps))
    for dataset in able:
        for op in itertools.chain(shared, _candidates([dataset], maps)):
            if _gives(op, maps[dataset.key], dataset):
                steps[dataset] = op
                break
    return steps


def _can_take_a_step(group: MaskGroup) -> bool:
    storage = group.storage
    loads = group.state in (MaskState.LABELS, MaskState.CHANNELS, MaskState.REFUSED) and storage.mode != 'bands'
    keeps_values = not group.wrapped and (storage.channels == 1 or storage.bits == 8)
    return loads and keeps_values and not storage.lossy and storage.pages == 1


def _predicted(group: MaskGroup, keys: Sequence[Stored], path: LabelPath) -> tuple[int, ...] | None:
    """The labels of a file of this group that holds these values. None if it gives no label map."""
    ones = (1,) * len(keys)
    values = tuple(key.value for key in keys)
    colors = tuple(key.color for key in keys if key.color)
    facts = MaskFacts(group.storage, width=1, height=1, values=values, counts=ones, between=ones, runs=1, colors=colors)
    predicted = predict(facts, path)
    return predicted.labels if predicted.state == MaskState.LABELS else None


def _gives(op: LabelOp, label_map: LabelMap, dataset: DatasetMasks) -> bool:
    """Whether the loader and this step give each file the planned labels."""
    path = dataset.loader
    if op != NO_CHANGE:
        path = LabelPath(path.decoder, (*path.ops, op))
    for group in dataset.groups:
        for keys in itertools.islice(group.value_sets(), _MOST_SETS):
            planned = label_map.labels_of(keys, lossy=False) or ()
            if _predicted(group, keys, path) != tuple(planned):
                return False
    return True


def _candidates(datasets: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> Iterator[LabelOp]:
    """Steps that may serve all these datasets, the simplest first."""
    numbers: dict[int, int] = {}
    colors: dict[tuple[float, ...], int] = {}
    for dataset in datasets:
        table = maps[dataset.key].table
        for group in dataset.groups:
            keys = [key for key in group.tallies() if key in table]
            loaded = _predicted(group, keys, dataset.loader) if keys else ()
            if loaded is None:
                colors.update({key.rgb: table[key] for key in keys})
            else:
                numbers.update({number: table[key] for number, key in zip(loaded, keys)})

    yield NO_CHANGE
    is_noisy = any(maps[dataset.key].anchors for dataset in datasets)
    has_white = 255 in numbers or (255, 255, 255) in colors
    are_binary = all(dataset.num_classes == 2 and not dataset.loader.ops for dataset in datasets)
    if are_binary and (has_white or is_noisy):
        for invert in (False, True):
            yield LabelOp(OpKind.BINARIZE, (MIDDLE_GREY, invert), 'BinarizeMask')
    if not colors:
        yield remap_step([(number, label) for number, label in sorted(numbers.items()) if number != label])
    elif len(colors) <= _LONGEST_COLOR_TABLE:
        by_class = sorted(colors, key=lambda color: (colors[color], color))
        yield LabelOp(OpKind.RECOLOR, tuple((color, colors[color]) for color in by_class), 'RemapLabels')
