"""Our transforms. They are plain callables, so each serves mmseg 0.x and 1.x, and survives a spawned worker."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Mapping, NoReturn, Sequence

import numpy as np

from mmseg_guard.common.arguments import require_choice, require_int
from mmseg_guard.common.throttle import Throttle
from mmseg_guard.core.findings import Finding
from mmseg_guard.core.model import Contract
from mmseg_guard.core.pipeline import LabelOp, OpKind
from mmseg_guard.labels import ops
from mmseg_guard.labels.validity import as_array, has_channels, invalid_pixels, labels_pass
from mmseg_guard.openmmlab.callers import calling_pipeline
from mmseg_guard.openmmlab.framework import of_sample
from mmseg_guard.openmmlab.samples import Results, label_keys, pair_of
from mmseg_guard.render.text import guard_error, printable, render_findings
from mmseg_guard.rules.samples import sizes_differ
from mmseg_guard.rules.shared.refusals import binarizing_reduced_labels, refusal_finding, safe_pad_with_other_fill

_HOW_TO_SILENCE = "If you are sure that this is wrong, give LabelCheck on_error='warn'."


class _Step:
    def __repr__(self) -> str:
        arguments = ', '.join(f'{name}={value!r}' for name, value in vars(self).items() if not name.startswith('_'))
        return f'{type(self).__name__}({arguments})'


def _halt(finding: Finding, results: Results) -> NoReturn:
    mask = pair_of(results).mask
    raise guard_error([dataclasses.replace(finding, files=(mask,) if mask else ())]) from None


class LabelCheck(_Step):
    """Checks every label map for range, dtype and shape. With valid labels it changes nothing.

    Args:
        num_classes: Labels may be ``0..num_classes - 1``.
        ignore_index: The one other value that they may be.
        on_error: ``'raise'`` halts, ``'warn'`` logs, and ``'ignore'`` turns bad pixels into ``ignore_index``.
    """

    def __init__(self, num_classes: int, ignore_index: int = 255, on_error: str = 'raise') -> None:
        self.num_classes = require_int('num_classes', num_classes, least=1)
        self.ignore_index = require_int('ignore_index', ignore_index)
        self.on_error = require_choice('on_error', on_error, 'raise', 'warn', 'ignore')
        self._contract = Contract(self.num_classes, self.ignore_index, 'LabelCheck.num_classes', 'ignore_index')
        self._sizes_may_differ = False
        self._failures = Throttle()
        self._pixels_ignored = 0

    @property
    def op(self) -> LabelOp | None:
        arguments = self.num_classes, self.ignore_index
        return LabelOp(OpKind.IGNORE_INVALID, arguments, 'LabelCheck') if self.on_error == 'ignore' else None

    def __call__(self, results: Results) -> Results:
        for key in label_keys(results):
            labels = as_array(results[key])
            if has_channels(labels) or not labels_pass(labels, self._contract):
                self._fail(results, key, labels)
            elif not self._sizes_may_differ:
                self._compare_sizes(results, labels)
        return results

    def _fail(self, results: Results, key: str, labels: np.ndarray) -> None:
        from mmseg_guard.guard.origin import diagnose_in_pipeline

        logger = of_sample(results).logger()
        self._failures.tick()
        if self.on_error == 'ignore' and not has_channels(labels):
            bad = int(invalid_pixels(labels, self.num_classes, self.ignore_index).sum())
            self._pixels_ignored += bad
            results[key] = ops.ignore_invalid(labels, self.num_classes, self.ignore_index)
            if self._failures.in_full or self._failures.at_milestone:
                logger.warning(
                    printable(f'LabelCheck set {bad} bad pixels of {pair_of(results).mask} to {self.ignore_index}')
                    + f' ({self._pixels_ignored} pixels in {self._failures.count} samples so far, in this process)'
                )
        elif self.on_error != 'warn':
            findings = diagnose_in_pipeline(self, results, labels, self._contract, is_halting=True)
            raise guard_error(findings, _HOW_TO_SILENCE)
        elif self._failures.in_full:
            findings = diagnose_in_pipeline(self, results, labels, self._contract, is_halting=False)
            logger.warning(render_findings(findings))
        elif self._failures.at_milestone:
            logger.warning(f'LabelCheck: {self._failures.count} bad samples so far, in this process')

    def _compare_sizes(self, results: Results, labels: np.ndarray) -> None:
        image = getattr(results.get('img'), 'shape', ())
        # Validation resizes the image and leaves the labels at the original size.
        if labels.ndim != 2 or not image or labels.shape in (image[:2], tuple(results.get('ori_shape', ()))[:2]):
            return
        from mmseg_guard.openmmlab.read.pipeline import may_explain_sizes

        self._sizes_may_differ = may_explain_sizes(calling_pipeline(self), self)
        if not self._sizes_may_differ:
            finding = sizes_differ(labels.shape, image)
            if self.on_error != 'warn':
                _halt(finding, results)
            self._sizes_may_differ = True
            of_sample(results).logger().warning(
                render_findings([dataclasses.replace(finding, files=pair_of(results)[:1])])
            )


class BinarizeMask(_Step):
    """Turns a black and white mask into 0 and 1. A mask that is in 0 and 1 already keeps its foreground.

    Args:
        threshold: Values above it are foreground.
        invert: Swap foreground and background.
    """

    def __init__(self, threshold: float = 127, invert: bool = False) -> None:
        if np.asarray(threshold).dtype.kind not in 'iuf' or np.ndim(threshold) or not 0 <= threshold < 255:
            raise ValueError(f'threshold must be a number from 0 up to 254, not {threshold!r}')
        if invert not in (True, False):
            raise ValueError(f'invert must be True or False, not {invert!r}')
        self.threshold = threshold
        self.invert = bool(invert)
        self._loader_reduces: bool | None = None

    @property
    def op(self) -> LabelOp:
        return LabelOp(OpKind.BINARIZE, (self.threshold, self.invert), 'BinarizeMask')

    def __call__(self, results: Results) -> Results:
        for key in label_keys(results):
            if self._loader_reduces is None:
                # In 0.x the sample does not say, so look at the loader beside us, once.
                self._loader_reduces = any(getattr(s, 'reduce_zero_label', False) for s in calling_pipeline(self))
            if self._loader_reduces or results.get('reduce_zero_label'):
                _halt(binarizing_reduced_labels(), results)
            try:
                results[key] = ops.binarize(_as_rgb(as_array(results[key]), 'bgr'), self.threshold, self.invert)
            except ops.UnfitMask as refused:
                _halt(refusal_finding(refused.refusal), results)
        return results


class RemapLabels(_Step):
    """Changes ids, or turns colours into ids. Every pair applies at once, so pairs never chain.

    Args:
        mapping: ``{old: new}``. Ids not listed are kept.
        colors: ``{(r, g, b): id}``. A colour not listed is an error. A one-channel mask passes unchanged.
        channel_order: How the loader gives colours: ``'bgr'`` for Pillow and cv2, ``'rgb'`` for tifffile.
    """

    def __init__(
        self,
        mapping: Mapping[int, int] | None = None,
        colors: Mapping[tuple[int, int, int], int] | None = None,
        channel_order: str = 'bgr',
    ) -> None:
        table = colors if mapping is None else mapping
        if (mapping is None) == (colors is None) or not isinstance(table, Mapping) or colors == {}:
            raise ValueError('RemapLabels needs either mapping={old: new} or colors={(r, g, b): id}')
        ids = [require_int('each new id', new) for new in table.values()]
        self.mapping = None if mapping is None else dict(zip(map(_old_id, mapping), ids))
        self.colors = None if colors is None else dict(zip(map(_color, colors), ids))
        self.channel_order = require_choice('channel_order', channel_order, 'bgr', 'rgb')

    @property
    def op(self) -> LabelOp | None:
        if self.colors:
            return LabelOp(OpKind.RECOLOR, tuple(self.colors.items()), 'RemapLabels')
        if self.mapping:
            return LabelOp(OpKind.REMAP, tuple(self.mapping.items()), 'RemapLabels')
        return None

    def __call__(self, results: Results) -> Results:
        for key in label_keys(results):
            labels = as_array(results[key])
            if self.mapping:
                results[key] = ops.remap(labels, self.mapping)
            elif self.colors and labels.ndim == 3:
                try:
                    results[key] = ops.colors_to_ids(_as_rgb(labels, self.channel_order), self.colors)
                except ops.UnfitMask as refused:
                    _halt(refusal_finding(refused.refusal), results)
        return results


def _old_id(old: Any) -> int:
    # JSON configs and --cfg-options can only spell keys as strings.
    return int(old) if isinstance(old, str) and old.lstrip('-').isdigit() else require_int('each old id', old)


def _color(color: Any) -> tuple[int, ...]:
    if not isinstance(color, tuple) or len(color) != 3 or any(level not in range(256) for level in color):
        raise ValueError(f'each colour must be (r, g, b) with levels 0..255, not {color!r}')
    return tuple(map(int, color))


def _as_rgb(labels: np.ndarray, order: str) -> np.ndarray:
    if order == 'bgr' and labels.ndim == 3 and labels.shape[2] in (3, 4):
        return labels[..., [2, 1, 0, 3][: labels.shape[2]]]
    return labels


class SafePad(_Step):
    """Pads below and to the right like ``Pad``, and always pads labels with exactly the ignore value.

    Args:
        size: (height, width), in mmseg 0.x and 1.x alike.
        size_divisor: Pad each side to a multiple of this, in place of ``size``.
        pad_val: The image's padding.
        seg_pad_val: The labels' padding. It may only be ``ignore_index``, which None stands for.
        ignore_index: The value that the loss ignores. The labels widen where uint8 cannot hold it.
        num_classes: If given, the labels are checked as by ``LabelCheck``.
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        size_divisor: int | None = None,
        pad_val: float = 0,
        seg_pad_val: int | None = None,
        ignore_index: int = 255,
        num_classes: int | None = None,
    ) -> None:
        if (size is None) == (size_divisor is None):
            raise ValueError('SafePad needs exactly one of size and size_divisor')
        if size is not None and (not isinstance(size, (tuple, list)) or len(size) != 2):
            raise ValueError(f'size must be (height, width), not {size!r}')
        if np.asarray(pad_val).dtype.kind not in 'iuf':
            raise ValueError(f"pad_val is the image's padding and must be a number, not {pad_val!r}")
        self.size = None if size is None else tuple(require_int('size', side, least=1) for side in size)
        self.size_divisor = None if size_divisor is None else require_int('size_divisor', size_divisor, least=1)
        self.pad_val = pad_val
        self.seg_pad_val = self.ignore_index = require_int('ignore_index', ignore_index)
        self.num_classes = num_classes
        self._check = None if num_classes is None else LabelCheck(num_classes, ignore_index)
        if seg_pad_val is not None and seg_pad_val != ignore_index:
            raise guard_error([safe_pad_with_other_fill(seg_pad_val, ignore_index)])

    def __call__(self, results: Results) -> Results:
        if self._check:
            self._check(results)
        image, divisor = results['img'], self.size_divisor or 1
        size = self.size or [math.ceil(side / divisor) * divisor for side in image.shape[:2]]
        padded = results['img'] = ops.pad(image, size, self.pad_val)
        for key in dict.fromkeys([*label_keys(results), *results.get('seg_fields', ())]):
            results[key] = ops.pad(ops.widened_for(results[key], [self.ignore_index]), padded.shape, self.ignore_index)
        results.update(of_sample(results).pad_metadata(self.size, padded.shape), pad_size_divisor=self.size_divisor)
        return results


TRANSFORMS = (LabelCheck, BinarizeMask, RemapLabels, SafePad)
