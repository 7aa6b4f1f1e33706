"""Fitting a model's settings to the classes and the images. The keys are the same in mmseg 0.x and 1.x."""

from __future__ import annotations

from typing import Any

from mmseg_guard.core.config_tree import walk_dicts
from mmseg_guard.errors import CannotRun
from mmseg_guard.init.config.steps import IGNORE_INDEX
from mmseg_guard.init.recipe import Recipe

# Five halvings, as in ResNet and most other backbones.
_USUAL_STRIDE = 32


def small_model() -> dict[str, Any]:
    """Semantic FPN on a ResNet-18 of half the width: 3 million weights, none of them downloaded."""
    return dict(
        type='EncoderDecoder',
        backbone=dict(type='ResNetV1c', depth=18, stem_channels=32, base_channels=32),
        neck=dict(type='FPN', in_channels=[32, 64, 128, 256], out_channels=64, num_outs=4),
        decode_head=dict(
            type='FPNHead',
            in_channels=[64, 64, 64, 64],
            in_index=[0, 1, 2, 3],
            feature_strides=[4, 8, 16, 32],
            channels=64,
            num_classes=2,
            norm_cfg=dict(type='BN'),
            loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True),
        ),
        train_cfg=dict(),
        test_cfg=dict(mode='whole'),
    )


def dicts_of(config: Any) -> list[dict[str, Any]]:
    """At any depth. They are listed first, so they may be changed."""
    return [part for _, part in walk_dicts(config)]


def stride_of(model: dict[str, Any]) -> int:
    """U-Net is the one built-in backbone that may halve the image more than five times."""
    backbone, stride = model.get('backbone') or {}, 1
    for step, pooled in zip(backbone.get('strides', ())[1:], backbone.get('downsamples', ())):
        if step == 2 or pooled:
            stride *= 2
    return max(stride, _USUAL_STRIDE)


def has_fixed_input(model: dict[str, Any]) -> bool:
    """A vision transformer's position embedding is made for one size, and LRASPP pools over a fixed 49 x 49."""
    if 'img_size' in (model.get('backbone') or {}):
        return True
    return any(part.get('type') == 'LRASPPHead' for part in dicts_of(model))


def has_pretrained_weights(settings: dict[str, Any]) -> bool:
    parts = dicts_of(settings['model'])
    return bool(settings.get('load_from')) or any(part.get('pretrained') or part.get('checkpoint') for part in parts)


def _fit_loss(loss: dict[str, Any], old: int, new: int) -> None:
    weights = loss.get('class_weight')
    if isinstance(weights, (list, tuple)) and len(weights) == old + 1:
        # A query head weighs "no object" too.
        loss['class_weight'] = [1.0] * new + [weights[-1]]
    elif weights is not None:
        # These were the weights of another dataset's classes.
        loss['class_weight'] = None


def _fit_head(head: dict[str, Any], new: int) -> None:
    old, head['num_classes'] = head['num_classes'], new
    if head.get('out_channels') == 1 and new > 2:
        head['out_channels'] = new
        for loss in dicts_of(head.get('loss_decode')):
            if loss.get('use_sigmoid'):
                loss['use_sigmoid'] = False
    elif head.get('out_channels') == old > 1 and 'loss_cls' not in head:
        head['out_channels'] = new
    losses = [settings for key, settings in head.items() if key.startswith('loss')]
    for loss in dicts_of(losses):
        _fit_loss(loss, old, new)


def _fit_bands(model: dict[str, Any], bands: int) -> None:
    # A backbone may hold another, as BiSeNet's does, and both read the image.
    backbone = model['backbone']
    for part in (backbone, backbone.get('backbone_cfg')):
        if isinstance(part, dict) and part.get('in_channels', 3) != bands:
            part['in_channels'] = bands


def _fit_window(model: dict[str, Any], recipe: Recipe) -> None:
    test_cfg = model.get('test_cfg') or {'mode': 'whole'}
    if test_cfg.get('mode') == 'slide' or recipe.sizes.needs_windows:
        # Upstream's windows overlap by a third.
        crop = recipe.sizes.crop
        test_cfg.update(mode='slide', crop_size=crop, stride=tuple(side * 2 // 3 for side in crop))
    model['test_cfg'] = test_cfg


def fit_model(model: dict[str, Any], recipe: Recipe) -> None:
    # STDC's detail head predicts edges, whatever the classes are.
    heads = [part for part in dicts_of(model) if 'num_classes' in part and part.get('type') != 'STDCHead']
    if not heads or 'backbone' not in model or 'Depth' in str(model.get('type')):
        raise CannotRun('the model of --base needs a backbone, and a head with num_classes; choose another config')
    for head in heads:
        _fit_head(head, len(recipe.classes))
    for part in dicts_of(model):
        for key in ('ignore_index', 'ignore_label'):
            if part.get(key) is not None:
                part[key] = IGNORE_INDEX
    _fit_bands(model, len(recipe.mean))
    _fit_window(model, recipe)
