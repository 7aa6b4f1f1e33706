"""The backbone takes one image size only, and gets another.

## What goes wrong

BEiT, MAE and many ViTs learn one position for each patch of `img_size`. An image of another size has another number
of patches. Training crops have the right size, and a whole validation image does not.

## How it is detected

From a size error on the line that adds the position embedding or the position bias.

## How to fix it

Validate with a sliding window of `img_size`. No image may be smaller than the window. In training, crop to `img_size`.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains, size_text
from mmseg_guard.rules.shared.batch_sizes import add_crops, pair, training_sizes, window_stride
from mmseg_guard.rules.shared.remedies import set_value


@explains(r'must match the size of tensor|is invalid for input of size', r'pos_embed|position_bias', in_sample=True)
@explains(r"Input (?:image )?(?:size|height|width) \(.{1,20}\) doesn't match model", in_sample=True)
def patches_do_not_fit(run: FailedRun, match: Match[str]) -> Cause:
    message = 'the backbone takes one image size only, and got another'
    key = 'model.backbone.img_size'
    if not run.config.get(key):
        return Cause(
            message, advice=f'crop to {key} in training, and validate with a sliding window of that size', keys=[key]
        )
    size = pair(run.config.get(key))
    reason = f'{key} is {size_text(size)}'
    if not run.evaluating:
        changes = [set_value(name, size) for name, given in training_sizes(run).items() if given != size]
        return Cause(message, changes or add_crops(run, size), f'or set {key} to the size of your crops', reason=reason)
    window = {'mode': 'slide', 'crop_size': size, 'stride': window_stride(size)}
    changes = [set_value('model.test_cfg', window)]
    if run.preprocessor:
        return Cause(message, [*changes, set_value(f'{run.preprocessor}.test_cfg', {'size': size})], reason=reason)
    return Cause(message, changes, f'no image may be smaller than {size_text(size)} after its Resize', reason=reason)
