"""From a planned mapping to the pipeline step that gives its labels, where one can."""

from __future__ import annotations

import itertools
from typing import Any, Iterator, Mapping, Sequence

from mmseg_guard.core.pipeline import LabelOp, LabelPath, OpKind
from mmseg_guard.core.stored import MaskFacts
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.labels.predict import MaskState, predict
from mmseg_guard.relabel.dataset import DatasetMasks

_LONGEST_COLOR_TABLE = 32
# Soft edges give each file a set of values of its own.
_MOST_SETS = 256
NO_CHANGE = LabelOp(OpKind.REMAP, (), 'RemapLabels')


def step_config(op: LabelOp, decoder: str = 'pillow') -> dict[str, Any]:
    """The config of our transform that makes this change."""
    if op.operation == OpKind.BINARIZE:
        return {'type': 'BinarizeMask', **({'invert': True} if op.arguments[1] else {})}
    if op.operation == OpKind.REMAP:
        return {'type': 'RemapLabels', 'mapping': dict(op.arguments)}
    return {
        'type': 'RemapLabels',
        'colors': dict(op.arguments),
        **({'channel_order': 'rgb'} if decoder == 'tifffile' else {}),
    }


def _predicted(group: MaskGroup, keys: Sequence[Stored], path: LabelPath) -> tuple[int, ...] | None:
    values, ones = tuple(key.value for key in keys), (1,) * len(keys)
    facts = MaskFacts(group.storage, 1, 1, values, ones, ones, 1, tuple(key.color for key in keys if key.color))
    predicted = predict(facts, path)
    return predicted.labels if predicted.state == MaskState.LABELS else None


def _gives(view: DatasetMasks, label_map: LabelMap, op: LabelOp) -> bool:
    path = LabelPath(view.loader.decoder, (*view.loader.ops, *([op] if op.arguments else [])))
    return all(
        _predicted(group, keys, path) == tuple(label_map.labels_of(keys, False) or ())
        for group in view.groups
        for keys in itertools.islice(group.value_sets(), _MOST_SETS)
    )


def _can_take_a_step(group: MaskGroup) -> bool:
    storage = group.storage
    loads = group.state in (MaskState.LABELS, MaskState.CHANNELS, MaskState.REFUSED) and storage.mode != 'bands'
    keeps_values = not group.wrapped and (storage.channels == 1 or storage.bits == 8)
    return loads and keeps_values and not storage.lossy and storage.pages == 1


def _candidates(views: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> Iterator[LabelOp]:
    yield NO_CHANGE
    numbers: dict[int, int] = {}
    colors: dict[tuple[float, ...], int] = {}
    for view in views:
        table = maps[view.dataset.key].table
        for group in view.groups:
            keys = [key for key in group.tallies() if key in table]
            loaded = _predicted(group, keys, view.loader) if keys else ()
            numbers.update(zip(loaded or (), (table[key] for key in keys)))
            colors.update({key.rgb: table[key] for key in keys if loaded is None})
    white = 255 in numbers or (255,) * 3 in colors or any(maps[view.dataset.key].anchors for view in views)
    if white and all(view.num_classes == 2 and not view.loader.ops for view in views):
        yield from (LabelOp(OpKind.BINARIZE, (127, invert), 'BinarizeMask') for invert in (False, True))
    if not colors:
        yield LabelOp(
            OpKind.REMAP, tuple(sorted(item for item in numbers.items() if item[0] != item[1])), 'RemapLabels'
        )
    elif len(colors) <= _LONGEST_COLOR_TABLE:
        yield LabelOp(OpKind.RECOLOR, tuple(sorted(colors.items(), key=lambda item: item[::-1])), 'RemapLabels')


def steps_for(views: Sequence[DatasetMasks], maps: Mapping[str, LabelMap]) -> dict[DatasetMasks, LabelOp | None]:
    """The one step that each dataset needs after its loader. None where only new masks will do.

    Datasets share a step where they can, though one of them may lack some of the values.
    """
    steps: dict[DatasetMasks, LabelOp | None] = dict.fromkeys(views)
    able = [view for view in views if all(map(_can_take_a_step, view.groups))]
    shared = list(_candidates(able, maps))
    for view in able:
        tried = itertools.chain(shared, _candidates([view], maps))
        steps[view] = next((op for op in tried if _gives(view, maps[view.dataset.key], op)), None)
    return steps
