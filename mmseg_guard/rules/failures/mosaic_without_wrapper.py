"""`RandomMosaic` runs on a dataset that gives it only one image.

## What goes wrong

A mosaic needs three more images, and only `MultiImageMixDataset` supplies them. Without it the step stops with a bare
`AssertionError`. With a small `prob`, that can happen many iterations into the run.

## How it is detected

From the failed check for `mix_results`. The rehearsal turns every random step on. The hook runs nothing for it:
it sees a built-in `RandomMosaic` in the pipeline of a plain dataset.

## How to fix it

Wrap the dataset. Its own pipeline keeps the steps that load, and the wrapper's pipeline gets the mosaic and the rest:

    dataset=dict(
        type='MultiImageMixDataset',
        dataset=dict(..., pipeline=[dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]),
        pipeline=[dict(type='RandomMosaic', prob=0.5), ...])
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.config_tree import ConfigPart
from mmseg_guard.core.edits import Remedy, SetValue
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import config_change, position


@explains("^AssertionError$|^KeyError: 'mix_results'", "'mix_results'|_mosaic_transform")
def no_other_images(run: FailedRun, match: Match[str]) -> Cause:
    mosaics = [step for step in run.steps() if step.name == 'RandomMosaic']
    changes = [_wrap(run, step) for step in mosaics if step.holder.endswith('.pipeline')]
    return Cause(
        'RandomMosaic needs a MultiImageMixDataset',
        changes or [config_change(run.dataset(), _words(run.dataset()))],
        reason='a mosaic is made of four images, and a plain dataset gives one',
        safe=True,
    )


def _words(key: str) -> str:
    return (
        f"wrap {key} as dict(type='MultiImageMixDataset', dataset=..., pipeline=[...]), "
        "and move RandomMosaic and the steps after it to the wrapper's pipeline"
    )


def _wrap(run: FailedRun, mosaic: ConfigPart) -> Remedy:
    dataset = mosaic.holder.rpartition('.')[0]
    holder, _, argument = dataset.rpartition('.')
    if argument == 'dataset' and run.config.get(f'{holder}.type') == 'MultiImageMixDataset':
        return config_change(mosaic.key, f'move RandomMosaic and the steps after it to {holder}.pipeline')
    steps = run.config.get(mosaic.holder)
    cut = position(mosaic)
    inner = {**run.config.get(dataset), 'pipeline': list(steps[:cut])}
    wrapper = {'type': 'MultiImageMixDataset', 'dataset': inner, 'pipeline': list(steps[cut:])}
    return config_change(mosaic.key, _words(dataset), SetValue(dataset, wrapper))
