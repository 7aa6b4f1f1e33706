"""Reading the heads and the preprocessor of a model, built or in a config."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from mmseg_guard.core.model import Head, Loss
from mmseg_guard.core.pipeline import Fill, Overflow, Role, TransformSpec
from mmseg_guard.core.report import Report
from mmseg_guard.core.run import Sandbox
from mmseg_guard.openmmlab.read.components import Component
from mmseg_guard.openmmlab.read.losses import read_losses, read_query_losses
from mmseg_guard.openmmlab.read.segmentor import Model, built_if_custom, heads_inside

_QUERY_HEADS = ('MaskFormerHead', 'Mask2FormerHead', 'SideAdapterCLIPHead')
# Heads that take no class map: one derives edges from any integers, the other regresses depth.
_OTHER_TARGETS = ('STDCHead', 'VPDDepthHead')
_LOSS_METHODS = ('loss', 'loss_by_feat', 'losses', 'forward_train', '_stack_batch_gt')
_KNOWN_LOSS_CODE = {
    *('BaseDecodeHead', 'BaseCascadeDecodeHead', 'DAHead', 'DDRHead', 'EncHead', 'PIDHead', 'PointHead'),
    *_QUERY_HEADS,
}
_BUILT_IN_PREPROCESSORS = ('SegDataPreProcessor', 'ImgDataPreprocessor', 'BaseDataPreprocessor')
_USUAL_IGNORE = 255


class _FoundHead(NamedTuple):
    part: Component
    is_scored: bool
    # The custom classes that get the labels before it.
    custom_code: tuple[str, ...]


def _has_known_loss_code(head: Component) -> bool:
    return head.runs_only(_KNOWN_LOSS_CODE, *_LOSS_METHODS)


def read_heads(model: Model, report: Report, sandbox: Sandbox | None = None) -> tuple[Head, ...]:
    """The heads that take a class map, the scored one first."""
    heads = []
    for found in _find_heads(model):
        part = found.part
        if part.is_a(*_OTHER_TARGETS):
            continue
        if not isinstance(part.get('num_classes'), int):
            report.note_skipped(part.key, f'{part.name} has no num_classes')
        elif found.is_scored or _has_known_loss_code(part):
            heads.append(_read_head(part, found.custom_code, report, sandbox))
        if not _has_known_loss_code(part):
            report.note_skipped(f'the losses of {part.key}', f'{part.name} computes its loss in its own way')
    return tuple(heads)


def _find_heads(model: Model) -> Iterator[_FoundHead]:
    if model.segmentor is None:
        for head in heads_inside(model.whole):
            yield _FoundHead(head, True, (model.whole.name,))
        return
    # Of a cascade, the last is scored.
    decode_heads = model.segmentor.children('decode_head')[::-1]
    for outer in decode_heads + model.segmentor.children('auxiliary_head'):
        part = built_if_custom(outer.child('kernel_generate_head') or outer)
        is_scored = outer in decode_heads[:1]
        is_plain = part.is_a(*_QUERY_HEADS) or (part.is_a('BaseDecodeHead') and _has_known_loss_code(part))
        inner = [] if is_plain else heads_inside(part)
        for head in inner:
            yield _FoundHead(head, is_scored, (*model.custom_in_training, part.name))
        if not inner:
            yield _FoundHead(part, is_scored, model.custom_in_training)


def custom_in_heads(model: Model) -> list[str]:
    """The custom classes that get the labels at or before any head, whether we can read that head or not."""
    names: list[str] = []
    for head, _, custom_code in _find_heads(model):
        names += custom_code
        if not head.runs_built_in(*_LOSS_METHODS):
            names.append(head.name)
        helpers = [*head.children('loss_decode'), *head.children('sampler')]
        names += [helper.name for helper in helpers if not helper.is_built_in]
    return names


def has_no_class_map(model: Model) -> bool:
    """True for a model that is known to learn something else, such as depth."""
    heads = model.segmentor.children('decode_head') if model.segmentor else []
    return bool(heads) and all(head.is_a(*_OTHER_TARGETS) for head in heads)


def _read_head(part: Component, custom_code: tuple[str, ...], report: Report, sandbox: Sandbox | None) -> Head:
    num_classes, ignore = part.get('num_classes'), part.get('ignore_index', _USUAL_IGNORE)
    is_known = _has_known_loss_code(part)
    if not is_known:
        custom_code += (part.name,)
    if part.is_a(*_QUERY_HEADS):
        losses = read_query_losses(part)
        return Head(
            part.key, part.name, num_classes, num_classes, ignore, losses, uses_queries=True, custom_code=custom_code
        )
    absent = object()
    out_channels = part.get('out_channels', absent)
    channels = 1 if out_channels == 1 else num_classes
    losses = tuple(read_losses(part, channels, ignore, report, sandbox)) if is_known else ()
    if not any(loss.is_built_in for loss in losses):
        custom_code += tuple(loss.name for loss in losses)
    sampler = part.child('sampler')
    if ignore == _USUAL_IGNORE and sampler is None:
        ignore = _ignore_value_in_use(losses)
    return Head(
        part.key,
        part.name,
        num_classes,
        channels,
        ignore,
        losses,
        _threshold_sampler(sampler),
        has_out_channels=out_channels is not absent or not is_known,
        spells_out_channels=part.config.get('out_channels') is not None or (out_channels == 1 and num_classes > 1),
        custom_code=custom_code,
    )


def _ignore_value_in_use(losses: Sequence[Loss]) -> int:
    """The head's default, unless every loss is given one and the same value of its own."""
    given = {loss.own_ignore for loss in losses}
    if len(given) != 1 or not all(loss.own_ignore_argument for loss in losses):
        return _USUAL_IGNORE
    (value,) = given
    return _USUAL_IGNORE if value is None else value


def _threshold_sampler(sampler: Component | None) -> str:
    if sampler and sampler.name == 'OHEMPixelSampler' and sampler.get('thresh') is not None:
        return sampler.key
    return ''


def preprocessor_of(model: Component, top_level: object) -> Component | None:
    """The 1.x preprocessor that the model uses: its own, else the config's top-level one."""
    part = model.child('data_preprocessor')
    if top_level and 'data_preprocessor' not in model.config:
        return Component('data_preprocessor', top_level, part.built if part else None)
    return part


def read_preprocessor(part: Component | None) -> TransformSpec | None:
    """None for one that leaves the labels alone."""
    if part is None or part.cls is None:
        return None
    is_built_in = part.runs_only(_BUILT_IN_PREPROCESSORS, 'forward', 'cast_data')
    if is_built_in and not part.is_a('SegDataPreProcessor'):
        return None
    value = part.get('seg_pad_val')
    fills = (Fill(f'{part.key}.seg_pad_val', value, Overflow.EXACT, is_built_in),) if isinstance(value, int) else ()
    sizes = {name: part.get(name) for name in ('size', 'size_divisor')}
    return TransformSpec(part.key, part.name, Role.GEOMETRY if is_built_in else Role.CUSTOM, sizes, fills)
