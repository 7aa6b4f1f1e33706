"""The text of a new config. What users edit stands once, at the top, under a name."""

from __future__ import annotations

import copy
from typing import Any, Mapping, Sequence

from mmseg_guard.core.config_tree import type_name
from mmseg_guard.core.dataset import TEST, TRAIN
from mmseg_guard.fix.config_text import Code, Preamble, comment, literal, overrides
from mmseg_guard.fix.settings import LABEL_STEPS
from mmseg_guard.init.config.model import dicts_of
from mmseg_guard.init.config.steps import train_steps
from mmseg_guard.init.config.writer import config_writer
from mmseg_guard.init.recipe import Recipe
from mmseg_guard.openmmlab.framework import installed

CONFIG_FORMAT = 1
_FIRST = ('custom_imports', 'custom_hooks')
# By the top-level key that they stand above.
_COMMENTS = {
    'custom_imports': 'The guard stops a bad run, and says why. Predicting works without it.',
    'crop_size': 'Height and width. If the GPU runs out of memory, lower the batch size first.',
    'train_pipeline': 'Pixels with the label 255 are ignored. Masks are padded with it.',
    'val_pipeline': 'For validation and testing.',
    'test_pipeline': 'For predicting. Validation and testing use it too, unless there is a val_pipeline.',
    'tta_model': 'For testing with --tta.',
    'model': 'Each head has one output per class.',
    'train_cfg': 'How long to train. To change it, run init again with --iterations N.',
    'runner': 'How long to train. To change it, run init again with --iterations N.',
}


def _spellings(variables: Mapping[str, Any]) -> list[tuple[str, Any, str]]:
    """A key, a value, and what is written in the place of that value under that key."""
    return [
        *((key, variables[key], key) for key in ('data_root', 'classes', 'palette', 'crop_size')),
        ('size', variables['crop_size'], 'crop_size'),
        ('pipeline', variables['train_pipeline'], 'train_pipeline'),
        *(('pipeline', variables[name], name) for name in ('val_pipeline', 'test_pipeline') if name in variables),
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
        part[key] = Code(name)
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
        entries['test_dataloader'] = Code('val_dataloader')
    return entries


def config_source(
    base_path: str | None,
    base: Mapping[str, Any],
    settings: Mapping[str, Any],
    recipe: Recipe,
    origin: str,
    notes: Sequence[str],
    preamble: Preamble,
) -> str:
    """``origin`` says where the classes come from."""
    datasets = installed().dataset_configs(settings)
    # The user's answers may have changed the classes.
    listed = next(part for part in dicts_of(datasets[TRAIN][1]) if 'classes' in part)
    variables = {
        'data_root': next(part for part in dicts_of(datasets[TRAIN][1]) if 'data_root' in part)['data_root'],
        'classes': listed['classes'],
        'palette': listed['palette'],
        'crop_size': recipe.sizes.crop,
        'train_pipeline': train_steps(datasets[TRAIN][1]),
    }
    tested = train_steps(datasets[TEST][1])
    for_images = [step for step in tested if type_name(step) not in LABEL_STEPS]
    if for_images != tested:
        variables['val_pipeline'] = tested
    variables['test_pipeline'] = for_images
    entries = _in_order(_differences(base, settings), variables)
    comments = {**_COMMENTS, 'classes': f"A class's id is its place in this list. The names are {origin}."}
    lines = [comment(text) for text in (f'Written by mmseg-guard init (format {CONFIG_FORMAT}).', *notes)]
    if base_path:
        lines.append(f'_base_ = [{literal(base_path)}]')
    body = []
    for key, value in entries.items():
        if key in comments:
            body += ['', comment(comments[key])]
        start = f'{key} = '
        body.append(start + literal(_with_names(value, variables), len(start)))
    return '\n'.join([*lines, *preamble('\n'.join(body)), *body]) + '\n'
