"""Making a model fit to run, with no checkpoint and no download."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from mmseg_guard.core.config_tree import walk_dicts
from mmseg_guard.openmmlab.read.built_in import is_built_in_function
from mmseg_guard.rehearsal import refusals

# No initializer gives a larger value, so one that is larger is what the memory held before.
_LARGEST_INITIAL_WEIGHT = 1e4
# That of most transformers' initializers.
_USUAL_DEVIATION = 0.02


def ask_for_no_weights(model_config: Any) -> None:
    """timm and torchvision download inside a constructor. Every other model waits for ``init_weights``."""
    for _, part in walk_dicts(model_config):
        if part.get('pretrained') is True:
            part['pretrained'] = False


def is_lazy(tensor: Any) -> bool:
    """Such a tensor has no shape until its first forward pass."""
    return type(tensor).__name__ in ('UninitializedParameter', 'UninitializedBuffer')


def settle_weights(model: Any) -> None:
    """mmseg's ``init_weights`` is slow and may download, so it is not called. What it alone fills holds any bytes."""
    _init_custom_layers(model)
    # A download that was refused there costs only the weights, which no rehearsal has.
    refusals.take_reason()
    with torch.no_grad():
        for layer in model.modules():
            if not hasattr(layer, 'reset_parameters'):
                for weight in filter(_holds_garbage, layer.parameters(recurse=False)):
                    weight.normal_(std=_USUAL_DEVIATION)


def _init_custom_layers(layer: Any) -> None:
    """A custom ``init_weights`` may make what the forward pass needs."""
    if is_built_in_function(getattr(type(layer), 'init_weights', None)):
        for child in layer.children():
            _init_custom_layers(child)
    else:
        with contextlib.suppress(Exception):
            layer.init_weights()


def _holds_garbage(weight: torch.Tensor) -> bool:
    return weight.is_floating_point() and not bool((weight.abs() < _LARGEST_INITIAL_WEIGHT).all())
