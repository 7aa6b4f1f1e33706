"""Whether the weights of a model, or of a checkpoint, are all finite. None of them is changed."""

from __future__ import annotations

import contextlib
import glob
import inspect
import math
import os
from typing import Any, Iterable, NamedTuple, Sequence

import torch

# Older ones are hardly worth the time that reading them takes.
_CHECKPOINTS_TRIED = 4


class WeightsSeen(NamedTuple):
    bad_weights: list[str]
    bad_statistics: list[str]
    has_bad_gradients: bool
    # It changes with every step that is applied.
    sum: float


def _sums(named: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """On a GPU, this waits once for each device."""
    on_device: dict[Any, dict[str, Any]] = {}
    for name, tensor in named:
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and tensor.layout == torch.strided:
            on_device.setdefault(tensor.device, {})[name] = tensor.detach().sum(dtype=torch.float32)
    sums: dict[str, float] = {}
    for of_device in on_device.values():
        sums.update(zip(of_device, torch.stack(list(of_device.values())).tolist()))
    return sums


def _not_finite(sums: dict[str, float]) -> list[str]:
    return [name for name, total in sums.items() if not math.isfinite(total)]


def _is_a_statistic(name: str) -> bool:
    """Other buffers, such as the masks of attention, may hold infinity on purpose."""
    return name.endswith(('running_mean', 'running_var'))


def look_at_weights(model: torch.nn.Module) -> WeightsSeen:
    trained = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
    weights = _sums(trained)
    statistics = _sums((name, buffer) for name, buffer in model.named_buffers() if _is_a_statistic(name))
    gradients = _sums((name, weight.grad) for name, weight in trained)
    bad_weights = _not_finite(weights)
    total = math.nan if bad_weights else math.fsum(weights.values())
    return WeightsSeen(bad_weights, _not_finite(statistics), bool(_not_finite(gradients)), total)


def _is_finite(path: str) -> bool:
    # This run has written the file, and mmengine puts its own classes into it.
    trust = {'weights_only': False} if 'weights_only' in inspect.signature(torch.load).parameters else {}
    with contextlib.suppress(Exception):
        state = torch.load(path, map_location='cpu', **trust)['state_dict']
        judged = [name for name in state if name.endswith(('weight', 'bias')) or _is_a_statistic(name)]
        return not _not_finite(_sums((name, state[name]) for name in judged))
    return False


def last_finite_checkpoint(folders: Sequence[str], since: float) -> str:
    """The newest that was written since then. Empty if there is none."""
    paths = {path for folder in folders for path in glob.glob(os.path.join(glob.escape(folder), '*.pth'))}
    written = {path: os.path.getmtime(path) for path in paths if not os.path.islink(path)}
    newest_first = sorted((path for path in written if written[path] >= since), key=written.__getitem__, reverse=True)
    return next(filter(_is_finite, newest_first[:_CHECKPOINTS_TRIED]), '')
