"""Fitting a model's settings to the classes and the images. The keys are the same in mmseg 0.x and 1.x."""

from __future__ import annotations

from typing import Any, Iterator

from mmseg_guard.errors import CannotRun
from mmseg_guard.init.recipe import Recipe

IGNORE_INDEX = 255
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


def parts_of(value: Any) -> Iterator[dict[str, Any]]:
    """Every dict in ``value``, at any depth."""
    if isinstance(value, dict):
        yield value
    for item in list(value.values()) if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ():
        yield from parts_of(item)


def stride_of(model: dict[str, Any]) -> int:
    """U-Net is the one stock backbone that may halve the image more than five times."""
    backbone, stride = model.get('backbone') or {}, 1
    for step, pooled in zip(backbone.get('strides', ())[1:], backbone.get('downsamples', ())):
        stride *= 2 if step == 2 or pooled else 1
    return max(stride, _USUAL_STRIDE)


def has_fixed_input(model: dict[str, Any]) -> bool:
    """A vision transformer's position embedding is made for one size, and LRASPP pools over a fixed 49 x 49."""
    return 'img_size' in (model.get('backbone') or {}) or any(
        part.get('type') == 'LRASPPHead' for part in parts_of(model)
    )


def has_pretrained_weights(settings: dict[str, Any]) -> bool:
    parts = parts_of(settings['model'])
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
        for loss in parts_of(head.get('loss_decode')):
            loss.update({'use_sigmoid': False} if loss.get('use_sigmoid') else {})
    elif head.get('out_channels') == old > 1 and 'loss_cls' not in head:
        head['out_channels'] = new
    for key in head:
        for loss in parts_of(head[key]) if key.startswith('loss') else ():
            _fit_loss(loss, old, new)


def _fit_bands(model: dict[str, Any], bands: int) -> None:
    # A backbone may hold another, as BiSeNet's does, and both read the image.
    backbone = model['backbone']
    inner = [part for part in parts_of(backbone.get('backbone_cfg')) if part is backbone.get('backbone_cfg')]
    for part in (backbone, *inner):
        if part.get('in_channels', 3) != bands:
            part['in_channels'] = bands


def _fit_window(model: dict[str, Any], recipe: Recipe) -> None:
    test_cfg = model.get('test_cfg') or {'mode': 'whole'}
    if test_cfg.get('mode') == 'slide' or recipe.sizes.is_huge:
        crop = recipe.sizes.crop
        test_cfg.update(mode='slide', crop_size=crop, stride=tuple(side * 2 // 3 for side in crop))
    model['test_cfg'] = test_cfg


def fit_model(model: dict[str, Any], recipe: Recipe) -> None:
    # STDC's detail head predicts edges, whatever the classes are.
    heads = [part for part in parts_of(model) if 'num_classes' in part and part.get('type') != 'STDCHead']
    if not heads or 'backbone' not in model or 'Depth' in str(model.get('type')):
        raise CannotRun('the model of --base needs a backbone, and a head with num_classes; choose another config')
    for head in heads:
        _fit_head(head, len(recipe.classes))
    for part in parts_of(model):
        for key in ('ignore_index', 'ignore_label'):
            if part.get(key) is not None:
                part[key] = IGNORE_INDEX
    _fit_bands(model, len(recipe.mean))
    _fit_window(model, recipe)
