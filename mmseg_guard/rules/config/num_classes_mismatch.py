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

from typing import Iterator, NamedTuple, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import TRAIN, VAL, ClassListMistake, DatasetSpec, Split
from mmseg_guard.core.edits import Fix, Remedy, SetValue
from mmseg_guard.core.findings import ERROR, WARNING, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.core.run import RunSpec
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.errors import Unknown
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

CODE = 'num-classes-mismatch'


class _Counts(NamedTuple):
    """The class count that the run should have, and by config key those that differ from it."""

    wanted_key: str
    wanted: int
    wrong_settings: dict[str, int]
    wrong_lists: dict[str, int]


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


def _settings(spec: RunSpec) -> dict[str, int]:
    """Each num_classes that must equal the length of the class list, by config key."""
    counts = {f'{head.key}.num_classes': head.num_labels for head in spec.heads if not head.custom_code}
    for dataset in spec.datasets:
        for index, step in enumerate(dataset.steps):
            # Before a remapping, another count may be right.
            settled = not any(later.op or later.role == Role.CUSTOM for later in dataset.steps[index + 1 :])
            if step.name in ('LabelCheck', 'SafePad') and step.arguments.get('num_classes') and settled:
                counts[f'{step.key}.num_classes'] = step.arguments['num_classes']
    return counts


def _compare(spec: RunSpec, listed: Sequence[DatasetSpec]) -> _Counts:
    """``listed`` are the datasets that have a class list, those of training first."""
    lengths = {dataset.class_names_key: len(dataset.class_names or ()) for dataset in listed}
    settings = _settings(spec)
    if not lengths and not settings:
        raise Unknown('no dataset has a class list, and the heads are behind your own code')
    training_lengths = {lengths[dataset.class_names_key] for dataset in listed if dataset.split == TRAIN}
    if len(training_lengths) > 1:
        # One of several training sets may cover only some of the classes.
        wanted_key, wanted = max(lengths.items(), key=lambda item: item[1])
        return _Counts(wanted_key, wanted, {key: value for key, value in settings.items() if value < wanted}, {})
    wanted_key, wanted = next(iter((lengths or settings).items()))
    evaluated = {dataset.class_names_key for dataset in listed if dataset.split != TRAIN}
    wrong_settings = {key: value for key, value in settings.items() if value != wanted}
    wrong_lists = {key: value for key, value in lengths.items() if value != wanted and key in evaluated}
    return _Counts(wanted_key, wanted, wrong_settings, wrong_lists)


def _labels(run: MeasuredRun, *splits: Split) -> list[int]:
    ignore = run.spec.contract().ignore_index
    return [label for split in splits for label in run.labels(split) if label != ignore]


def _custom_step_fits_the_head(run: MeasuredRun, counts: _Counts) -> bool:
    """The class list is that of the files, and a custom step was seen to map them to the head's classes."""
    changes_labels = any(stats.behind_custom_code and stats.groups for stats in run.stats_of(TRAIN))
    sizes = set(counts.wrong_settings.values())
    if not changes_labels or len(sizes) != 1:
        return False
    return max(_labels(run, TRAIN), default=0) < min(sizes) < counts.wanted


def _is_proven(run: MeasuredRun, counts: _Counts) -> bool:
    """Whether a label will meet a count that lacks it."""
    sizes = [counts.wanted, *counts.wrong_settings.values(), *counts.wrong_lists.values()]
    smallest, largest = min(sizes), max(sizes)
    if any(stats.groups for stats in run.stats_of(TRAIN)):
        return any(smallest <= label < largest for label in _labels(run, TRAIN, VAL))
    lists = [len(dataset.class_names or ()) for dataset in run.spec.split(TRAIN) if not dataset.custom_code]
    return not run.spec.batches_checked and smallest < max(lists, default=0)


def _resize_heads(spec: RunSpec, counts: _Counts) -> Fix:
    keys = list(counts.wrong_settings)
    for head in spec.heads:
        if f'{head.key}.num_classes' in counts.wrong_settings and head.spells_out_channels:
            keys.append(f'{head.key}.out_channels')
    return Fix(f'set num_classes={counts.wanted}', True, tuple(SetValue(key, counts.wanted) for key in keys))


def _remedy(run: MeasuredRun, counts: _Counts, has_class_list: bool) -> Remedy:
    head, labels = run.spec.heads[0], run.labels(TRAIN)
    extend = f'list {head.num_labels} classes, the background included, in {counts.wanted_key}'
    beyond_list = [label for label in labels if counts.wanted <= label < head.num_labels and label != head.ignore_index]
    beyond_head = [label for label in labels if head.num_labels <= label < counts.wanted]
    lines, fix = [], None
    if has_class_list and beyond_list:
        lines.append(f'{extend}: the masks hold id {max(beyond_list)}')
    elif counts.wrong_settings:
        fix = _resize_heads(run.spec, counts)
        lines.append(help_of(fix))
    if has_class_list and head.num_labels < counts.wanted and not beyond_head:
        lines.append(f'if instead the class list is wrong, {extend}')
    if counts.wrong_lists:
        lines.append(f'give {listing(counts.wrong_lists)} the same classes as the training set')
    return Remedy('\n'.join(lines), (*counts.wrong_settings, *counts.wrong_lists, counts.wanted_key), fix)


def _effect(spec: RunSpec, counts: _Counts, is_proven: bool) -> str:
    if any(value < counts.wanted for value in counts.wrong_settings.values()):
        return 'a crash in the loss at the first label that the smaller count lacks'
    if is_proven or counts.wrong_lists:
        return 'no crash in training; the metric leaves out the labels beyond its class list'
    if f'{spec.heads[0].key}.num_classes' in counts.wrong_settings:
        return 'no crash; the head has channels that no label trains, which wastes memory'
    return 'no crash, and the scores are right: that head takes no part in prediction'


def _disagreement(run: MeasuredRun, counts: _Counts, names: Sequence[str]) -> Finding:
    """``names`` is the class list of training, and empty where no dataset has one."""
    is_proven = _is_proven(run, counts)
    remedy = _remedy(run, counts, has_class_list=bool(names))
    may_be_intended = not is_proven and any(dataset.custom_code for dataset in run.spec.split(TRAIN))
    found = [f'{key} is {value}' for key, value in counts.wrong_settings.items()]
    found += [f'{key} lists {count(value, "class")}' for key, value in counts.wrong_lists.items()]
    source = counts.wanted_key
    if names:
        source += f': {listing(map(repr, names), 5)}'
    return Finding(
        CODE,
        ERROR if is_proven else WARNING,
        'the class count is not the same everywhere',
        remedy.words,
        config_keys=remedy.keys,
        found='\n'.join(found),
        expected=f'{counts.wanted} ({source})',
        effect=_effect(run.spec, counts, is_proven),
        fix=None if may_be_intended else remedy.fix,
    )


def _only_one_name(key: str, name: str) -> Finding:
    return Finding(
        CODE,
        ERROR,
        'the class list has one name, and leaves out the background',
        f"list two classes in {key}: ('background', {name!r})",
        config_keys=(key,),
        effect='the metric counts labels 0 and 1 as one class, so the score means nothing',
        cause='one-name',
    )


@check(MeasuredRun, 'class counts of heads and class lists', rank=5, needs=Needs.CONFIG)
def find_disagreeing_counts(run: MeasuredRun) -> Iterator[Finding]:
    spec = run.spec
    yield from (_mistake(dataset) for dataset in spec.datasets if dataset.class_list_mistake)
    listed = [dataset for dataset in spec.datasets if dataset.class_names and not dataset.class_list_mistake]
    listed.sort(key=lambda dataset: dataset.split != TRAIN)
    counts = _compare(spec, listed)
    if _custom_step_fits_the_head(run, counts):
        return
    names = tuple(listed[0].class_names or ()) if listed else ()
    if names and counts.wanted == 1 and not spec.custom_code and not listed[0].custom_metric:
        yield _only_one_name(counts.wanted_key, names[0])
    elif counts.wrong_settings or counts.wrong_lists:
        yield _disagreement(run, counts, names)
    if not listed and spec.datasets:
        raise Unknown('the heads were compared with each other only, since no dataset has a class list')
