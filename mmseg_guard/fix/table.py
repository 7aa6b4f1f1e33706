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
    """The rows of the datasets that read the same files in the same way."""

    datasets: Sequence[str]
    masks: int
    # Empty for masks that are not on disk yet.
    folder: str
    splits: str
    rows: Sequence[ValueRow]

    def lines(self) -> list[str]:
        title = count(self.masks, 'mask')
        if self.folder:
            title += f' in {self.folder}'
        if self.splits:
            title += f', for {self.splits}'
        total = sum(row.pixels for row in self.rows) or 1
        cells = [('stored', 'class', 'pixels', 'masks')]
        for row in self.rows:
            meaning = row.name if row.class_id is None else f'{row.class_id} {row.name}'
            cells.append((row.stored, ' '.join(meaning.split()), percent(row.pixels / total), f'{row.masks:,}'))
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = [f'{title}:']
        for stored, meaning, share, masks in cells:
            lines.append(f'  {stored:<{widths[0]}}  {meaning:<{widths[1]}}  {share:>{widths[2]}}  {masks:>{widths[3]}}')
        return lines


@dataclass
class Changes:
    """What the plan does to the labels of one dataset."""

    masks: int = 0
    pixels: int = 0
    total_pixels: int = 0
    geo_tagged: int = 0


def _labels(group: MaskGroup, label_map: LabelMap | None) -> dict[Stored, int | None]:
    """As planned, or else as the pipeline gives them."""
    keys = list(group.tallies())
    planned = label_map.labels_of(keys, group.storage.lossy) if label_map else None
    if planned:
        return dict(zip(keys, planned))
    return {key: group.label_of.get(key.value) for key in keys}


def _noise_texts(group: MaskGroup, label_map: LabelMap | None) -> dict[int | None, str]:
    """By label, as in "near 255". Empty for masks whose values are exact."""
    if label_map is None or not (group.storage.lossy or set(group.tallies()) - set(label_map.table)):
        return {}
    anchors: dict[int | None, list[str]] = collections.defaultdict(list)
    for color, label in label_map.anchors.items():
        anchors[label].append(value_text(Stored(color).plain))
    return {label: f'near {listing(texts)}' for label, texts in anchors.items()}


def _stored_text(key: Stored, by_color: bool) -> str:
    if not key.color:
        return value_text(key.value)
    return value_text(key.color) if by_color else f'{key.value} {value_text(key.color)}'


def _goes_by_color(keys_of: Mapping[int | None, set[Stored]]) -> bool:
    """Whether the indexes of palette files mean nothing: one has several labels, and no colour has."""
    labels_of_index, labels_of_color = collections.defaultdict(set), collections.defaultdict(set)
    for label, keys in keys_of.items():
        for key in keys:
            if key.color:
                labels_of_index[key.value].add(label)
                labels_of_color[key.color].add(label)
    has_mixed_index = any(len(labels) > 1 for labels in labels_of_index.values())
    return has_mixed_index and all(len(labels) == 1 for labels in labels_of_color.values())


def _meaning(label: int | None, dataset: DatasetMasks) -> tuple[int | None, str]:
    """The class id and the name of a row."""
    if label == dataset.ignore:
        return None, 'ignored'
    if label is None or not dataset.allows(label):
        return None, 'no class'
    return label, dataset.names[label] if label < len(dataset.names) else ''


def _rows(dataset: DatasetMasks, label_map: LabelMap | None) -> Iterator[ValueRow]:
    """The classes in order, with those that no mask holds, and then what is ignored or has no label."""
    labelled = [(group, _labels(group, label_map)) for group in dataset.groups]
    keys_of: dict[int | None, set[Stored]] = collections.defaultdict(set)
    for _, labels in labelled:
        for key, label in labels.items():
            keys_of[label].add(key)

    by_color = _goes_by_color(keys_of)
    pixels: collections.Counter[tuple[int | None, str]] = collections.Counter()
    masks: collections.Counter[tuple[int | None, str]] = collections.Counter()
    for group, labels in labelled:
        noise_texts = _noise_texts(group, label_map)
        shared_texts = {
            label: count(len(keys_of[label]), 'value')
            for label, values in collections.Counter(labels.values()).items()
            if values > _MOST_ROWS_PER_LABEL
        }
        row_of = {}
        for key, tally in group.tallies().items():
            label = labels[key]
            row_of[key] = label, noise_texts.get(label) or shared_texts.get(label) or _stored_text(key, by_color)
            pixels[row_of[key]] += tally.pixels
        for keys, files in group.value_sets().items():
            masks.update({row_of[key]: files for key in keys})

    absent = [(label, '-') for label in range(dataset.num_classes) if label not in keys_of and label != dataset.ignore]
    for label, text in sorted([*pixels, *absent], key=lambda row: (row[0] is None, row[0] == dataset.ignore, row[0])):
        class_id, name = _meaning(label, dataset)
        yield ValueRow(text, class_id, name, pixels[label, text], masks[label, text])


def meaning_tables(run: MeasuredRun | None, maps: Mapping[str, LabelMap]) -> list[Table]:
    """Datasets that read the same files in the same way share a table."""
    if run is None:
        return []
    alike: dict[tuple[object, tuple[ValueRow, ...]], list[DatasetMasks]] = {}
    for dataset in datasets_of(run, Answers()):
        if not dataset.behind_custom_code:
            rows = tuple(_rows(dataset, maps.get(dataset.key)))
            alike.setdefault((dataset.files, rows), []).append(dataset)
    tables = []
    for (_, rows), datasets in alike.items():
        specs = [dataset.spec for dataset in datasets]
        masks = sum(len(group.pairs) for group in datasets[0].groups)
        splits = splits_text(specs) if run.spec.framework.has_config else ''
        tables.append(Table([spec.key for spec in specs], masks, specs[0].layout.mask_folder, splits, rows))
    return tables


def _labels_as_loaded(run: MeasuredRun) -> dict[tuple[object, ...], int]:
    """By dataset key, storage and stored value."""
    labels: dict[tuple[object, ...], int] = {}
    for stats in run.stats:
        for group in stats.groups.values():
            for value, label in group.label_of.items():
                labels[stats.dataset.key, group.storage, value] = label
    return labels


def count_changes(
    before: MeasuredRun | None, read: MeasuredRun | None, maps: Mapping[str, LabelMap], copied: Sequence[str]
) -> dict[str, Changes]:
    """By dataset key, for the datasets whose labels change or whose masks are copied."""
    if read is None:
        return {}
    earlier = _labels_as_loaded(before) if before else {}
    found = {}
    for dataset in datasets_of(read, Answers()):
        changes, is_copied = Changes(), dataset.key in copied
        for group in dataset.groups:
            labels, tallies = _labels(group, maps.get(dataset.key)), group.tallies()
            moved = {key for key in labels if labels[key] != earlier.get((dataset.key, group.storage, key.value))}
            changes.masks += sum(files for keys, files in group.value_sets().items() if moved.intersection(keys))
            changes.pixels += sum(tallies[key].pixels for key in moved)
            changes.total_pixels += sum(tally.pixels for tally in tallies.values())
            if group.storage.geo and is_copied:
                changes.geo_tagged += len(group.pairs)
        if changes.pixels or is_copied:
            found[dataset.key] = changes
    return found
