"""Making a model fit to run, with no checkpoint and no download."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from mmseg_guard.rehearsal.runs import is_built_in


def _init_users_layers(layer: Any) -> None:
    """The user's own ``init_weights`` may make what the forward pass needs. It cannot reach the network."""
    if is_built_in(getattr(type(layer), 'init_weights', torch.nn.Module)):
        for child in layer.children():
            _init_users_layers(child)
    else:
        with contextlib.suppress(Exception):
            layer.init_weights()


def settle_weights(model: Any) -> None:
    """mmseg's ``init_weights`` is slow and may download, so it is not called. What it alone fills holds any bytes."""
    _init_users_layers(model)
    with torch.no_grad():
        for layer in model.modules():
            for weight in () if hasattr(layer, 'reset_parameters') else layer.parameters(recurse=False):
                if weight.is_floating_point() and not bool((weight.abs() < 1e4).all()):
                    weight.normal_(std=0.02)
