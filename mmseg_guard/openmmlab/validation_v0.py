"""Validating a few batches as mmseg 0.x would, for the rehearsal and for validating first."""

from __future__ import annotations

from typing import Any

import torch

from mmseg_guard.openmmlab.batches import is_data_container


def evaluation_hook(runner: Any) -> Any:
    """The hook that will validate. None if the run ends first."""
    for hook in runner.hooks:
        if not (hasattr(hook, 'dataloader') and hasattr(hook, 'interval')):
            continue
        length = runner.max_epochs if getattr(hook, 'by_epoch', False) else runner.max_iters
        start = getattr(hook, 'start', None)
        first = hook.interval if start is None else start
        if length is not None and first <= length:
            return hook
    return None


def unpacked(batch: Any) -> Any:
    """What one GPU would get. The scatter of mmcv before 1.4.4 is broken on the CPU."""
    if is_data_container(batch):
        return batch.data[0]
    if isinstance(batch, dict):
        return {name: unpacked(value) for name, value in batch.items()}
    if type(batch) in (list, tuple):
        return type(batch)(map(unpacked, batch))
    return batch


def predict(model: Any, batch: Any) -> Any:
    """``model`` has no parallel wrapper, and is on the CPU or on a CUDA device."""
    from mmcv.parallel import scatter_kwargs

    device = next(model.parameters()).device
    if device.type == 'cuda':
        _, (keywords,) = scatter_kwargs((), batch, [device.index])
    else:
        keywords = unpacked(batch)
    model.eval()
    with torch.no_grad():
        return model(return_loss=False, **keywords)
