"""Heads, class list or guard transforms disagree on the class count.

## What goes wrong

Every head gets the same labels. A head with too few classes crashes on the others, and it is often the auxiliary head
of a reused config. The metric takes its count from the dataset's class list, so labels beyond that list are not scored.

A head with too many classes still trains, and many published configs have one. That is a warning.

Two mistakes break the class list itself: `classes=('crack')` without a comma is a string, and a 1.x dataset does not
read upper-case `CLASSES`.

## How it is detected

The heads that take the class map are compared with each dataset's class list, and with `num_classes` of `LabelCheck`
and `SafePad`. STDC's boundary head and depth heads are left alone. A head with one output channel counts as two
classes. It is an error where the masks hold a label that one of the counts lacks or, with no data read, where a head is
too small and no step of your own comes before it.

Behind your own segmentor, head or loss, the counts are not compared: the labels are judged where the loss gets them.
Where your own step is seen to map a long class list to the head's classes, nothing is reported.

## How to fix it

List every class, the background included, and set `num_classes` to the length of that list on every head.
`mmseg-guard fix` sets the heads.
"""

from __future__ import annotations

from typing import Collection, Iterator

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN, VAL, ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'num-classes-mismatch'


def _mistake(dataset: DatasetSpec) -> Finding:
    if dataset.class_list_mistake is ClassListMistake.STRING:
        message = 'the class list is a string, not a tuple: the comma is missing'
        advice = "list every class with commas, the background included: classes=('background', 'crack')"
    else:
        message = 'the dataset spells CLASSES in upper case, which mmseg 1.x does not read'
        advice = 'use METAINFO = dict(classes=(...), palette=[...]) in the class, or lower-case keys in metainfo'
    effect = 'a palette error at start-up, or a crash at the first validation'
    return Finding(
        CODE,
        ERROR,
        message,
        advice,
        config_keys=(dataset.class_names_key,),
        effect=effect,
        cause=str(dataset.class_list_mistake),
    )


def _counts(spec: RunSpec) -> dict[str, int]:
    counts = {f'{head.key}.num_classes': head.num_labels for head in spec.heads if not head.custom_code}
    for dataset in spec.datasets:
        for index, step in enumerate(dataset.steps):
            # Before a remapping, another count may be right.
            settled = not any(later.op or later.role == Role.CUSTOM for later in dataset.steps[index + 1 :])
            if step.name in ('LabelCheck', 'SafePad') and step.arguments.get('num_classes') and settled:
                counts[f'{step.key}.num_classes'] = step.arguments['num_classes']
    return counts


def _edits(spec: RunSpec, keys: list[str], wanted: int) -> tuple[SetValue, ...]:
    resized = [head for head in spec.heads if f'{head.key}.num_classes' in keys and head.spells_out_channels]
    return tuple(SetValue(key, wanted) for key in keys + [f'{head.key}.out_channels' for head in resized])


def _labels(run: MeasuredRun, *splits: Split) -> list[int]:
    ignore = run.spec.contract().ignore_index
    return [label for split in splits for label in run.labels(split) if label != ignore]


def _own_step_fits_the_head(run: MeasuredRun, wrong: dict[str, int], wanted: int) -> bool:
    """The class list is that of the files, and the user's step was seen to map them to the head's classes."""
    changes_labels = any(
        stats.behind_custom_code and stats.groups for stats in run.stats if stats.dataset.split == TRAIN
    )
    sizes = set(wrong.values())
    return changes_labels and len(sizes) == 1 and max(_labels(run, TRAIN), default=0) < min(sizes) < wanted


def _is_proven(run: MeasuredRun, counts: Collection[int]) -> bool:
    """Whether a label will meet a count that lacks it."""
    spec, smallest = run.spec, min(counts)
    if any(stats.groups for stats in run.stats if stats.dataset.split == TRAIN):
        return any(smallest <= label < max(counts) for label in _labels(run, TRAIN, VAL))
    lists = [len(dataset.class_names or ()) for dataset in spec.split(TRAIN) if not dataset.custom_code]
    return not spec.batches_checked and smallest < max(lists, default=0)


@check(MeasuredRun, 'class counts of heads and class lists', rank=5, needs=Needs.CONFIG)
def find_disagreeing_counts(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    yield from (_mistake(dataset) for dataset in spec.datasets if dataset.class_list_mistake)
    listed = sorted(
        (s for s in spec.datasets if s.class_names and not s.class_list_mistake), key=lambda s: s.split != TRAIN
    )
    lengths = {dataset.class_names_key: len(dataset.class_names or ()) for dataset in listed}
    counts = _counts(spec)
    if not lengths and not counts:
        raise Unknown('no dataset has a class list, and the heads are behind your own code')
    wanted_key, wanted = next(iter({**lengths, **counts}.items()))
    wrong = {key: value for key, value in counts.items() if value != wanted}
    # One of several training sets may cover only some of the classes.
    evaluated = {dataset.class_names_key for dataset in listed if dataset.split != TRAIN}
    wrong_lists = {key: value for key, value in lengths.items() if value != wanted and key in evaluated}
    if len({lengths[dataset.class_names_key] for dataset in listed if dataset.split == TRAIN}) > 1:
        wanted_key, wanted = max(lengths.items(), key=lambda item: item[1])
        wrong = {key: value for key, value in counts.items() if value < wanted}
        wrong_lists = {}
    if _own_step_fits_the_head(run, wrong, wanted):
        return
    if listed and wanted == 1 and not spec.custom_code and not listed[0].custom_metric:
        yield Finding(
            CODE,
            ERROR,
            'the class list has one name, and leaves out the background',
            f"list two classes in {wanted_key}: ('background', {(listed[0].class_names or ('',))[0]!r})",
            config_keys=(wanted_key,),
            effect='the metric counts labels 0 and 1 as one class, so the score means nothing',
            cause='one-name',
        )
    elif wrong or wrong_lists:
        yield _finding(run, wanted_key, wanted, wrong, wrong_lists, listed[0] if listed else None)
    if not listed and spec.datasets:
        raise Unknown('the heads were compared with each other only, since no dataset has a class list')


def _finding(
    run: MeasuredRun,
    wanted_key: str,
    wanted: int,
    wrong: dict[str, int],
    wrong_lists: dict[str, int],
    listed: DatasetSpec | None,
) -> Finding:
    spec = run.spec
    model_count = spec.heads[0].num_labels
    beyond = [
        label for label in run.labels(TRAIN) if wanted <= label < model_count and label != spec.heads[0].ignore_index
    ]
    extend = f'list {model_count} classes, the background included, in {wanted_key}'
    edits = _edits(spec, list(wrong), wanted)
    fix = Fix(f'set num_classes={wanted}', True, edits) if wrong else None
    lines = [help_of(fix)] if fix else []
    if listed and beyond:
        lines, fix = [f'{extend}: the masks hold id {max(beyond)}'], None
    elif listed and model_count < wanted and not any(model_count <= label < wanted for label in run.labels(TRAIN)):
        lines.append(f'if instead the class list is wrong, {extend}')
    if wrong_lists:
        lines.append(f'give {listing(wrong_lists)} the same classes as the training set')
    names = f': {listing((repr(name) for name in listed.class_names or ()), 5)}' if listed else ''
    is_proven = _is_proven(run, {wanted, *wrong.values(), *wrong_lists.values()})
    if any(value < wanted for value in wrong.values()):
        effect = 'a crash in the loss at the first label that the smaller count lacks'
    elif is_proven or wrong_lists:
        effect = 'no crash in training; the metric leaves out the labels beyond its class list'
    elif f'{spec.heads[0].key}.num_classes' in wrong:
        effect = 'no crash; the head has channels that no label trains, which wastes memory'
    else:
        effect = 'no crash, and the scores are right: that head takes no part in prediction'
    if any(dataset.custom_code for dataset in spec.split(TRAIN)) and not is_proven:
        fix = None
    return Finding(
        CODE,
        ERROR if is_proven else WARNING,
        'the class count is not the same everywhere',
        '\n'.join(lines),
        config_keys=(*wrong, *wrong_lists, wanted_key),
        found='\n'.join(
            [f'{key} is {value}' for key, value in wrong.items()]
            + [f'{key} lists {count(value, "class")}' for key, value in wrong_lists.items()]
        ),
        expected=f'{wanted} ({wanted_key}{names})',
        effect=effect,
        fix=fix,
    )
