"""The text of a new config. What users edit stands once, at the top, under a name."""

from __future__ import annotations

import copy
from typing import Any, Mapping, Sequence

from mmseg_guard.core.dataset import TEST, TRAIN
from mmseg_guard.fix.config_text import comment, literal, overrides
from mmseg_guard.init.config.model import dicts_of
from mmseg_guard.init.config.steps import train_steps
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.recipe import Recipe
from mmseg_guard.openmmlab.framework import installed

CONFIG_FORMAT = 1
_FIRST = ('custom_imports', 'custom_hooks')
# By the top-level key that they stand above.
_COMMENTS = {
    'custom_imports': 'The guard stops a bad run, and says why.',
    'crop_size': 'Height and width. If the GPU runs out of memory, lower the batch size first.',
    'train_pipeline': 'Pixels with the label 255 are ignored. Masks are padded with it.',
    'test_pipeline': 'For validation and testing.',
    'tta_model': 'For testing with --tta.',
    'model': 'Each head has one output per class.',
    'train_cfg': 'How long to train. To change it, run init again with --iterations N.',
    'runner': 'How long to train. To change it, run init again with --iterations N.',
}


class _Name(str):
    """Written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _spellings(variables: Mapping[str, Any]) -> list[tuple[str, Any, str]]:
    """A key, a value, and what is written in the place of that value under that key."""
    return [
        *((key, variables[key], key) for key in ('data_root', 'classes', 'palette', 'crop_size')),
        ('size', variables['crop_size'], 'crop_size'),
        ('pipeline', variables['train_pipeline'], 'train_pipeline'),
        ('pipeline', variables['test_pipeline'], 'test_pipeline'),
        ('num_classes', len(variables['classes']), 'len(classes)'),
    ]


def _with_names(value: Any, variables: Mapping[str, Any]) -> Any:
    """A copy, with the name of a variable wherever its value stands."""
    value = copy.deepcopy(value)
    edits = []
    for part in dicts_of(value):
        for key, meant, name in _spellings(variables):
            counts_edges = key == 'num_classes' and part.get('type') == 'STDCHead'
            if key in part and part[key] == meant and not counts_edges:
                edits.append((part, key, name))
    for part, key, name in edits:
        part[key] = _Name(name)
    return value


def _differences(base: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each dataset is written in full, so that nothing of the base's own data shows through."""
    changes = overrides(base, settings)
    for key in config_writer().DATASET_KEYS:
        holder, name = key.split('.')
        merges = name in (base.get(holder) or ()) and '_delete_' not in changes.get(holder, ())
        dataset = settings[holder][name]
        if merges:
            dataset = {'_delete_': True, **dataset}
        changes[holder] = {**changes.get(holder, {}), name: dataset}
    return changes


def _in_order(changes: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    """The guard, the variables, the data, the model, and then the rest."""
    entries = {key: changes[key] for key in _FIRST if key in changes}
    entries.update(variables)
    data_keys = [key.partition('.')[0] for key in config_writer().DATASET_KEYS]
    for key in (*data_keys, 'model', *changes):
        if key in changes:
            entries.setdefault(key, changes[key])
    if 'val_dataloader' in entries and entries['val_dataloader'] == entries['test_dataloader']:
        entries['test_dataloader'] = _Name('val_dataloader')
    return entries


def config_source(
    base_path: str | None,
    base: Mapping[str, Any],
    settings: Mapping[str, Any],
    recipe: Recipe,
    origin: str,
    notes: Sequence[str],
) -> str:
    """``origin`` says where the classes come from."""
    datasets = installed().dataset_configs(settings)
    # The user's answers may have changed the classes.
    listed = next(part for part in dicts_of(datasets[TRAIN][1]) if 'classes' in part)
    variables = {
        'data_root': recipe.root,
        'classes': listed['classes'],
        'palette': listed['palette'],
        'crop_size': recipe.sizes.crop,
        'train_pipeline': train_steps(datasets[TRAIN][1]),
        'test_pipeline': train_steps(datasets[TEST][1]),
    }
    entries = _in_order(_differences(base, settings), variables)
    comments = {**_COMMENTS, 'classes': f"A class's id is its place in this list. The names are {origin}."}
    lines = [comment(text) for text in (f'Written by mmseg-guard init (format {CONFIG_FORMAT}).', *notes)]
    if base_path:
        lines.append(f'_base_ = [{literal(base_path)}]')
    for key, value in entries.items():
        if key in comments:
            lines += ['', comment(comments[key])]
        start = f'{key} = '
        lines.append(start + literal(_with_names(value, variables), len(start)))
    return '\n'.join(lines) + '\n'
