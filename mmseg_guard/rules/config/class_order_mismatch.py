"""The splits, or the config and a checkpoint, list the same classes in another order.

## What goes wrong

A class's id is its place in the list. If validation lists the classes in another order than training, each score is
printed under another class's name. If the dataset's class has a list of its own, mmseg also renumbers the masks to
follow the config's list, and the model is scored against the wrong ids. A checkpoint's output channels keep the order
that it was trained with.

## How it is detected

The class lists of the built datasets are compared with each other, and with the names stored in the checkpoint that
`load_from` or `resume_from` names. No weight is loaded for that. Lists with different names are not compared.

It is an error where mmseg renumbers the masks of two splits in different ways. Otherwise it is a warning.

## How to fix it

Define the list once, in the order of the ids in the masks, and give it to every dataset. To evaluate a checkpoint, list
the classes in its order. To fine-tune one in a new order, silence the code.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

from mmseg_guard.core.dataset import TRAIN, DatasetSpec, splits_text
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.checkpoint import ClassLists
from mmseg_guard.rules.catalog import check


def _are_reordered(one: Sequence[str], other: Sequence[str]) -> bool:
    return tuple(one) != tuple(other) and sorted(one) == sorted(other)


def _first_difference(one: Sequence[str], where: str, other: Sequence[str], elsewhere: str) -> str:
    label = next(label for label in range(len(one)) if one[label] != other[label])
    return f'class {label} is {one[label]!r} in {where}, and {other[label]!r} in {elsewhere}'


def _changes_labels(dataset: DatasetSpec) -> bool:
    return bool(dataset.custom_code) or any(step.op for step in dataset.steps)


def _label_maps(dataset: DatasetSpec) -> list[tuple[Any, ...]]:
    return [op.arguments for op in dataset.path.ops if op.operation == OpKind.REMAP]


def _is_renumbered(dataset: DatasetSpec, first: DatasetSpec) -> bool:
    """Whether mmseg alone gives the same stored value other ids in the two."""
    if _changes_labels(dataset) or _changes_labels(first):
        return False
    return dataset.name == first.name and _label_maps(dataset) != _label_maps(first)


def _advice(dataset: DatasetSpec, names: Sequence[str]) -> str:
    key = dataset.class_names_key
    if key.startswith(dataset.key):
        return f'set {key} to {tuple(names)!r}'
    return f'list the classes in {key} as {tuple(names)!r}'


def _against_dataset(first: DatasetSpec, dataset: DatasetSpec) -> Iterator[Finding]:
    names, other_names = first.class_names or (), dataset.class_names or ()
    if not _are_reordered(names, other_names):
        return
    if first.split == dataset.split:
        where, elsewhere = first.key, dataset.key
    else:
        where, elsewhere = splits_text([first]), splits_text([dataset])
    if _is_renumbered(dataset, first):
        severity, effect = ERROR, 'one class has two ids, so the model is trained or scored against the wrong ones'
    else:
        severity, effect = WARNING, "scores are printed under other classes' names"
    yield Finding(
        'class-order-mismatch',
        severity,
        'the datasets list the same classes in different orders',
        _advice(dataset, names),
        config_keys=(dataset.class_names_key, first.class_names_key),
        found=_first_difference(names, where, other_names, elsewhere),
        effect=effect,
        cause='datasets',
    )


def _against_checkpoint(first: DatasetSpec, lists: ClassLists) -> Iterator[Finding]:
    names, checkpoint = first.class_names or (), lists.checkpoint
    if not checkpoint or not _are_reordered(names, checkpoint.class_names):
        return
    if any(dataset.split == TRAIN for dataset in lists.datasets):
        otherwise = 'if you fine-tune it in the new order, silence this code'
    else:
        otherwise = 'if not, remap the masks to them'
    yield Finding(
        'class-order-mismatch',
        WARNING,
        'the checkpoint was trained with the classes in another order',
        f'if your masks use the ids of the checkpoint, list the classes as {checkpoint.class_names!r}\n{otherwise}',
        (checkpoint.path,),
        (checkpoint.key, first.class_names_key),
        found=_first_difference(names, 'the config', checkpoint.class_names, 'the checkpoint'),
        effect="its predictions are scored and drawn under other classes' names",
        cause='checkpoint',
    )


@check(ClassLists, 'the order of the classes')
def find_other_orders(lists: ClassLists) -> Iterator[Finding]:
    named = [dataset for dataset in lists.datasets if dataset.class_names]
    if not named:
        return
    first, *others = named
    for dataset in others:
        yield from _against_dataset(first, dataset)
    yield from _against_checkpoint(first, lists)
