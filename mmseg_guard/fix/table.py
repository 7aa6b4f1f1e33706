"""What each stored value means in the result, and how much of it there is."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Iterator, Mapping, NamedTuple, Sequence

from mmseg_guard.common.wording import count, listing, percent, value_text
from mmseg_guard.core.answers import Answers
from mmseg_guard.core.dataset import splits_text
from mmseg_guard.data.groups import MaskGroup
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.labels.mapping import LabelMap, Stored
from mmseg_guard.relabel.dataset import DatasetMasks, datasets_of

# More values than this for one label share a row.
_MOST_ROWS_PER_LABEL = 16


class ValueRow(NamedTuple):
    stored: str
    # None for unlabelled pixels, and for values that get no valid label.
    class_id: int | None
    name: str
    pixels: int
    masks: int


class Table(NamedTuple):
    datasets: Sequence[str]
    masks: int
    # Empty for masks that are not on disk yet.
    folder: str
    splits: str
    rows: Sequence[ValueRow]

    def lines(self) -> list[str]:
        total = sum(row.pixels for row in self.rows) or 1
        cells = [('stored', 'class', 'pixels', 'masks')]
        for row in self.rows:
            meaning = row.name if row.class_id is None else f'{row.class_id} {row.name}'.rstrip()
            cells.append((row.stored, ' '.join(meaning.split()), percent(row.pixels / total), f'{row.masks:,}'))
        widths = [max(len(line[column]) for line in cells) for column in range(4)]
        place = f' in {self.folder}' if self.folder else ''
        used_for = f', for {self.splits}' if self.splits else ''
        return [f'{count(self.masks, "mask")}{place}{used_for}:'] + [
            f'  {stored:<{widths[0]}}  {meaning:<{widths[1]}}  {share:>{widths[2]}}  {masks:>{widths[3]}}'
            for stored, meaning, share, masks in cells
        ]


@dataclass
class Changes:
    """What the plan does to the labels of one dataset."""

    masks: int = 0
    pixels: int = 0
    total_pixels: int = 0
    geo_tagged: int = 0


def _labels(group: MaskGroup, label_map: LabelMap | None) -> dict[Stored, int | None]:
    keys = list(group.tallies())
    planned = label_map.labels_of(keys, group.storage.lossy) if label_map else None
    return dict(zip(keys, planned)) if planned else {key: group.label_of.get(key.value) for key in keys}


def _key_text(key: Stored) -> str:
    return f'{key.value} {value_text(key.color)}' if key.color else value_text(key.value)


def _rows(view: DatasetMasks, label_map: LabelMap | None) -> Iterator[ValueRow]:
    labelled = [(group, _labels(group, label_map)) for group in view.groups]
    keys_of: dict[int | None, dict[Stored, None]] = collections.defaultdict(dict)
    for _, labels in labelled:
        for key, label in labels.items():
            keys_of[label][key] = None
    pixels: collections.Counter[tuple[int | None, str]] = collections.Counter()
    masks: collections.Counter[tuple[int | None, str]] = collections.Counter()
    for group, labels in labelled:
        row_of = {}
        for key, label in labels.items():
            near = [color for color, own in (label_map.anchors if label_map else {}).items() if own == label]
            text = _key_text(key)
            if near and label_map and (group.storage.lossy or not set(labels) <= set(label_map.table)):
                text = 'near ' + listing(value_text(color[0] if len(set(color)) == 1 else color) for color in near)
            elif len(keys_of[label]) > _MOST_ROWS_PER_LABEL:
                text = count(len(keys_of[label]), 'value')
            row_of[key] = label, text
        for key, tally in group.tallies().items():
            pixels[row_of[key]] += tally.pixels
        for keys, files in group.value_sets().items():
            masks.update(dict.fromkeys(map(row_of.__getitem__, keys), files))
    absent = [(label, '-') for label in range(view.num_classes) if label not in keys_of and label != view.ignore]
    for label, text in sorted([*pixels, *absent], key=lambda row: (row[0] is None, row[0] == view.ignore, row[0])):
        is_class = label is not None and 0 <= label < view.num_classes and label != view.ignore
        name = (view.names[label] if label < len(view.names) else '') if label is not None and is_class else None
        other = 'ignored' if label == view.ignore else 'no class'
        yield ValueRow(
            text, label if is_class else None, other if name is None else name, pixels[label, text], masks[label, text]
        )


def meaning_tables(run: MeasuredRun | None, maps: Mapping[str, LabelMap]) -> list[Table]:
    """Datasets that read the same files in the same way share a table."""
    alike: dict[tuple[object, tuple[ValueRow, ...]], list[DatasetMasks]] = {}
    for view in datasets_of(run, Answers()) if run else ():
        if not view.behind_custom_code:
            alike.setdefault((view.files, tuple(_rows(view, maps.get(view.dataset.key)))), []).append(view)
    tables = []
    for (_, rows), views in alike.items():
        datasets, masks = [view.dataset for view in views], sum(len(group.pairs) for group in views[0].groups)
        splits = splits_text(datasets) if run and run.spec.framework.has_config else ''
        tables.append(Table([dataset.key for dataset in datasets], masks, datasets[0].layout.mask_folder, splits, rows))
    return tables


def count_changes(
    before: MeasuredRun | None, read: MeasuredRun | None, maps: Mapping[str, LabelMap], copied: Sequence[str]
) -> dict[str, Changes]:
    """By dataset key, for the datasets whose labels change or whose masks are copied."""
    earlier = {
        (stats.dataset.key, group.storage, value): label
        for stats in (before.stats if before else ())
        for group in stats.groups.values()
        for value, label in group.label_of.items()
    }
    found = {}
    for view in datasets_of(read, Answers()) if read else ():
        key, changes = view.dataset.key, Changes()
        for group in view.groups:
            labels, tallies = _labels(group, maps.get(key)), group.tallies()
            moved = {held for held, label in labels.items() if label != earlier.get((key, group.storage, held.value))}
            changes.masks += sum(files for keys, files in group.value_sets().items() if moved.intersection(keys))
            changes.pixels += sum(tallies[held].pixels for held in moved)
            changes.total_pixels += sum(tally.pixels for tally in tallies.values())
            changes.geo_tagged += len(group.pairs) if group.storage.geo and key in copied else 0
        if changes.pixels or key in copied:
            found[key] = changes
    return found
