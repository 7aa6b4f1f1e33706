"""A checkpoint or a file of pretrained weights cannot be loaded.

## What goes wrong

The file is missing, or its download failed or was cut off. Some configs expect weights in a `pretrain/` folder that you
must fill yourself. From version 2.6, torch also refuses most checkpoints of mmseg by default, since they hold more than
weights. And `init_segmentor` (mmseg 0.x) fails on a checkpoint that has no class names or no palette.

## How it is detected

From an error while the file is loaded. `check` loads a file that is on disk or already downloaded.

## How to fix it

Download the file, and give its path from the folder that you run in. For torch 2.6 and later, and only for a file that
you trust, set `TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.common.wording import listing
from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains

_LOADING = r'/checkpoint\.py |/hub\.py '


def _sources(run: FailedRun) -> dict[str, str]:
    """The weights that the config names, by key."""
    if run.passes(' init_weights '):
        keys = [f'{part.key}.{name}' for part in run.config.parts('model') for name in ('pretrained', 'checkpoint')]
    else:
        keys = list(run.names.resume)
    return {key: run.config.get(key) for key in keys if isinstance(run.config.get(key), str)}


@explains(r'(\S+) (?:can not be found\.|is not a checkpoint file)', _LOADING, needs_frames=False)
def file_is_missing(run: FailedRun, match: Match[str]) -> Cause:
    keys = list(_sources(run))
    advice = 'download the file, or correct its path; a relative path starts at the folder that you run in'
    if keys:
        advice += f'\nto train without these weights, set {listing(keys)} to None'
    return Cause('a file of weights does not exist', advice=advice, keys=keys, files=[match[1]])


@explains('Weights only load failed', rank=40)
def torch_refuses_it(run: FailedRun, match: Match[str]) -> Cause | None:
    if 'Unsupported operand' in run.failure.text:
        return None
    advice = 'only if you trust the file, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 in the environment'
    reason = "from version 2.6 torch loads only plain tensors by default, and mmseg's checkpoints hold more"
    return Cause('torch refuses to load this checkpoint', advice=advice, keys=list(_sources(run)), reason=reason)


@explains('UnpicklingError|^EOFError|PytorchStreamReader failed|unexpected EOF|Invalid magic number', _LOADING)
def file_is_damaged(run: FailedRun, match: Match[str]) -> Cause:
    sources = _sources(run)
    advice = 'delete the file and get it again; automatic downloads are kept in ~/.cache/torch/hub/checkpoints'
    message = 'a file of weights is cut off, or is not a checkpoint'
    return Cause(message, advice=advice, keys=list(sources), files=list(sources.values()))


@explains('^(?:URLError|HTTPError|SSL|Connection|Timeout|RemoteDisconnected)', _LOADING)
def download_failed(run: FailedRun, match: Match[str]) -> Cause:
    keys = list(_sources(run))
    advice = f'download the file on another machine, and set {listing(keys) or "the config"} to its local path'
    return Cause('the pretrained weights could not be downloaded', advice=advice, keys=keys)


@explains("^KeyError: '(?:meta|CLASSES|PALETTE)'", ' init_segmentor ')
def names_are_missing(run: FailedRun, match: Match[str]) -> Cause:
    advice = (
        'load the weights yourself, and give the names and colours:\n'
        '  model = init_segmentor(config, None, device)\n'
        "  mmcv.runner.load_checkpoint(model, checkpoint, map_location='cpu')\n"
        '  model.CLASSES, model.PALETTE = classes, palette'
    )
    return Cause('the checkpoint has no class names or no palette', advice=advice)
