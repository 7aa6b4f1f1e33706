"""Reading the heads, losses and preprocessor of a model, built or in a config."""

from __future__ import annotations

import contextlib
import functools
import warnings
from typing import Any, Iterator

import numpy as np

from mmseg_guard.core.model import Head, Loss, LossKind
from mmseg_guard.core.pipeline import Fill, Overflow, Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.errors import describe_error
from mmseg_guard.openmmlab.framework import installed
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.ignored_pixels import trains_on_ignored
from mmseg_guard.openmmlab.read.segmentor import Model, built_if_custom, heads_inside

_QUERY_HEADS = ('MaskFormerHead', 'Mask2FormerHead', 'SideAdapterCLIPHead')
# Heads that take no class map: one derives edges from any integers, the other regresses depth.
_OTHER_TARGETS = ('STDCHead', 'VPDDepthHead')
_LOSS_METHODS = ('loss', 'loss_by_feat', 'losses', 'forward_train')
_KNOWN_LOSS_CODE = {
    *('BaseDecodeHead', 'BaseCascadeDecodeHead', 'DAHead', 'DDRHead', 'EncHead', 'PIDHead', 'PointHead'),
    *_QUERY_HEADS,
}
_KINDS = {
    'DiceLoss': LossKind.DICE,
    'TverskyLoss': LossKind.TVERSKY,
    'FocalLoss': LossKind.FOCAL,
    'OhemCrossEntropy': LossKind.OHEM,
    'HuasdorffDisstanceLoss': LossKind.HAUSDORFF,
}
_BUILT_IN_LOSSES = {*_KINDS, 'CrossEntropyLoss', 'IgnoreAwareCrossEntropyLoss', 'LovaszLoss', 'BoundaryLoss'}
_BUILT_IN_PREPROCESSORS = ('SegDataPreProcessor', 'ImgDataPreprocessor', 'BaseDataPreprocessor')
_TORCH_IGNORE = -100


def read_heads(model: Model, report: Report) -> tuple[Head, ...]:
    """The heads that take a class map, the scored one first."""
    heads = []
    for part, scored, behind in _head_parts(model):
        known = part.runs_only(_KNOWN_LOSS_CODE, *_LOSS_METHODS)
        if not isinstance(part.get('num_classes'), int):
            report.note_skipped(part.key, f'{part.name} has no num_classes')
        elif known or scored:
            heads.append(_read_head(part, known, behind, report))
        if not known:
            report.note_skipped(f'the losses of {part.key}', f'{part.name} computes its loss in its own way')
    return tuple(heads)


def _head_parts(model: Model) -> Iterator[tuple[Component, bool, tuple[str, ...]]]:
    """Each head, whether it is scored, and the user's classes that get the labels before it."""
    if model.segmentor is None:
        return
    decode_heads = model.segmentor.children('decode_head')[::-1]
    for outer in decode_heads + model.segmentor.children('auxiliary_head'):
        part = built_if_custom(next(iter(outer.children('kernel_generate_head')), outer))
        scored = bool(decode_heads) and outer is decode_heads[0]
        is_own = not (part.is_a('BaseDecodeHead') and part.runs_only(_KNOWN_LOSS_CODE, *_LOSS_METHODS))
        inner = heads_inside(part) if is_own and not part.is_a(*_QUERY_HEADS) else []
        for head in inner or [part]:
            if not head.is_a(*_OTHER_TARGETS):
                yield head, scored, (*model.own_classes, part.name) if inner else model.own_classes


def has_no_class_map(model: Model) -> bool:
    """True for a model that is known to learn something else, such as depth."""
    heads = model.segmentor.children('decode_head') if model.segmentor else []
    return bool(heads) and all(head.is_a(*_OTHER_TARGETS) for head in heads)


def _read_head(part: Component, known: bool, behind: tuple[str, ...], report: Report) -> Head:
    num_classes, ignore = part.get('num_classes'), part.get('ignore_index', 255)
    behind = behind if known else (*behind, part.name)
    if part.is_a(*_QUERY_HEADS):
        scorers = part.children('loss_cls') + [
            loss for loss in part.children('loss_decode') if _loss_name(loss) == 'loss_cls_ce'
        ]
        losses = tuple(Loss(loss.key, loss.name, LossKind.QUERY, _weights(loss)) for loss in scorers)
        return Head(
            part.key, part.name, num_classes, num_classes, ignore, losses, uses_queries=True, custom_code=behind
        )
    absent = object()
    out_channels: Any = part.get('out_channels', absent)
    channels = 1 if out_channels == 1 else num_classes
    losses = tuple(_read_losses(part, channels, ignore, report)) if known else ()
    own_ignores = {loss.own_ignore if loss.own_ignore_argument else None for loss in losses}
    if ignore == 255 and len(own_ignores) == 1 and None not in own_ignores and not part.children('sampler'):
        # No loss uses the head's default.
        (ignore,) = own_ignores
    if not any(loss.is_built_in for loss in losses):
        behind += tuple(loss.name for loss in losses)
    sampler = next(iter(part.children('sampler')), None)
    return Head(
        part.key,
        part.name,
        num_classes,
        channels,
        ignore,
        losses,
        sampler.key if sampler and sampler.name == 'OHEMPixelSampler' and sampler.get('thresh') is not None else '',
        has_out_channels=out_channels is not absent or not known,
        spells_out_channels=part.config.get('out_channels') is not None or (out_channels == 1 and num_classes > 1),
        custom_code=behind,
    )


def _read_losses(head: Component, channels: int, ignore: int | None, report: Report) -> Iterator[Loss]:
    for index, loss in enumerate(head.children('loss_decode')):
        try:
            yield _read_loss(loss, channels, ignore, _passes_ignore(head, index))
        except Exception as error:
            report.note_skipped(f'the settings of {loss.key}', f'they cannot be read ({describe_error(error)})')
            yield Loss(loss.key, loss.name, LossKind.OTHER, is_built_in=is_built_in_loss(loss))


def is_built_in_loss(loss: Component) -> bool:
    return loss.is_built_in and loss.runs_only(_BUILT_IN_LOSSES, 'forward')


def _passes_ignore(head: Component, index: int) -> bool:
    return not (head.is_a('DDRHead') or (head.is_a('PIDHead') and index in (1, 3)))


def _loss_name(loss: Component) -> str:
    return str(loss.get('loss_name', ''))


def _weights(loss: Component) -> tuple[float, ...] | None:
    weights = loss.get('class_weight')
    if isinstance(weights, str):
        with contextlib.suppress(Exception):
            from mmseg.models.losses.utils import get_class_weight

            weights = get_class_weight(weights)
    # Nested lists are shaped to spread over the scores, so their length says nothing.
    is_flat = not isinstance(weights, str) and np.ndim(weights) == 1
    return tuple(map(float, weights)) if is_flat else None


def _kind(loss: Component) -> LossKind:
    if not is_built_in_loss(loss) or loss.cls.__module__.startswith('mmdet'):
        return LossKind.OTHER
    if loss.name in ('CrossEntropyLoss', 'IgnoreAwareCrossEntropyLoss') and not loss.get('use_mask'):
        return LossKind.SIGMOID if loss.get('use_sigmoid') else LossKind.SOFTMAX
    if loss.name == 'LovaszLoss':
        criterion = getattr(getattr(loss.built, 'cls_criterion', None), '__name__', '')
        return (
            LossKind.LOVASZ_BINARY
            if criterion == 'lovasz_hinge' or loss.get('loss_type') == 'binary'
            else LossKind.LOVASZ
        )
    return _KINDS.get(loss.name, LossKind.OTHER)


def _read_loss(loss: Component, channels: int, head_ignore: int | None, gets_ignore: bool) -> Loss:
    kind, weights = _kind(loss), _weights(loss)
    owns_ignore = kind in (LossKind.TVERSKY, LossKind.HAUSDORFF) or (
        kind == LossKind.DICE and installed().dice_ignores_pixels
    )
    argument = 'ignore_label' if kind == LossKind.OHEM else 'ignore_index' if owns_ignore else ''
    own_ignore = (
        loss.get(argument) if argument else _TORCH_IGNORE if kind == LossKind.SOFTMAX and not gets_ignore else None
    )
    fails = (
        kind == LossKind.SOFTMAX
        and weights is not None
        and head_ignore is not None
        and _fails_on_ignore(loss.cls, len(weights), head_ignore, loss.get('reduction'), loss.get('avg_non_ignore'))
    )
    leaks = gets_ignore and trains_on_ignored(loss, kind, channels, head_ignore)
    return Loss(loss.key, loss.name, kind, weights, own_ignore, argument, fails, leaks, is_built_in_loss(loss))


@functools.lru_cache(maxsize=None)
def _fails_on_ignore(loss_class: Any, classes: int, ignore: int, reduction: str, avg_non_ignore: bool | None) -> bool:
    """Try the installed loss, since forks and patched copies differ under one version number."""
    import torch

    arguments = {} if avg_non_ignore is None else {'avg_non_ignore': avg_non_ignore}
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        loss = loss_class(class_weight=[1.0] * classes, reduction=reduction, **arguments)
    try:
        scores, labels = (
            torch.zeros(1, max(classes, 1), 1, 2, device='cpu'),
            torch.tensor([[[0, ignore]]], device='cpu'),
        )
        loss(scores, labels, ignore_index=ignore)
    except IndexError:
        return True
    except RuntimeError:
        return False
    return False


def preprocessor_of(model: Component, top_level: Any) -> Component | None:
    """The 1.x preprocessor that the model uses: its own, else the config's top-level one."""
    part = next(iter(model.children('data_preprocessor')), None)
    if top_level and 'data_preprocessor' not in model.config:
        return Component('data_preprocessor', top_level, part.built if part else None)
    return part


def read_preprocessor(part: Component | None) -> TransformSpec | None:
    if part is None or part.cls is None:
        return None
    is_built_in = part.runs_only(_BUILT_IN_PREPROCESSORS, 'forward', 'cast_data')
    if is_built_in and not part.is_a('SegDataPreProcessor'):
        return None
    value = part.get('seg_pad_val')
    fills = (Fill(f'{part.key}.seg_pad_val', value, Overflow.EXACT, is_built_in),) if isinstance(value, int) else ()
    sizes = {name: part.get(name) for name in ('size', 'size_divisor')}
    return TransformSpec(part.key, part.name, Role.GEOMETRY if is_built_in else Role.CUSTOM, sizes, fills)
