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

from typing import Iterator, Sequence

from mmseg_guard.core.dataset import TRAIN, DatasetSpec, splits_text
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import OpKind
from mmseg_guard.data.checkpoint import ClassLists
from mmseg_guard.rules.catalog import check


def _are_reordered(one: Sequence[str], other: Sequence[str]) -> bool:
    return tuple(one) != tuple(other) and sorted(one) == sorted(other)


def _first_difference(one: Sequence[str], where: str, other: Sequence[str], elsewhere: str) -> str:
    label = next(label for label, names in enumerate(zip(one, other)) if names[0] != names[1])
    return f'class {label} is {one[label]!r} in {where}, and {other[label]!r} in {elsewhere}'


def _is_renumbered(dataset: DatasetSpec, first: DatasetSpec) -> bool:
    """Whether mmseg alone gives the same stored value other ids in the two."""
    if any(each.custom_code or any(step.op for step in each.steps) for each in (dataset, first)):
        return False
    maps = [[op.arguments for op in each.path.ops if op.operation == OpKind.REMAP] for each in (dataset, first)]
    return dataset.name == first.name and maps[0] != maps[1]


def _advice(dataset: DatasetSpec, names: Sequence[str]) -> str:
    key = dataset.class_names_key
    if key.startswith(dataset.key):
        return f'set {key} to {tuple(names)!r}'
    return f'list the classes in {key} as {tuple(names)!r}'


@check(ClassLists, 'the order of the classes')
def find_other_orders(lists: ClassLists) -> Iterator[Finding]:
    first, *others = [dataset for dataset in lists.datasets if dataset.class_names] or [None]  # type: ignore[list-item]
    if first is None:
        return
    names = first.class_names or ()
    for dataset in others:
        if _are_reordered(names, dataset.class_names or ()):
            renumbered = _is_renumbered(dataset, first)
            places = (
                (first.key, dataset.key) if first.split == dataset.split else map(splits_text, ([first], [dataset]))
            )
            where, elsewhere = places
            yield Finding(
                'class-order-mismatch',
                ERROR if renumbered else WARNING,
                'the datasets list the same classes in different orders',
                _advice(dataset, names),
                config_keys=(dataset.class_names_key, first.class_names_key),
                found=_first_difference(names, where, dataset.class_names or (), elsewhere),
                effect='one class has two ids, so the model is trained or scored against the wrong ones'
                if renumbered
                else "scores are printed under other classes' names",
                cause='datasets',
            )
    checkpoint = lists.checkpoint
    if checkpoint and _are_reordered(names, checkpoint.class_names):
        trains = any(dataset.split == TRAIN for dataset in lists.datasets)
        yield Finding(
            'class-order-mismatch',
            WARNING,
            'the checkpoint was trained with the classes in another order',
            f'if your masks use the ids of the checkpoint, list the classes as {checkpoint.class_names!r}\n'
            + (
                'if you fine-tune it in the new order, silence this code'
                if trains
                else 'if not, remap the masks to them'
            ),
            (checkpoint.path,),
            (checkpoint.key, first.class_names_key),
            found=_first_difference(names, 'the config', checkpoint.class_names, 'the checkpoint'),
            effect="its predictions are scored and drawn under other classes' names",
            cause='checkpoint',
        )
