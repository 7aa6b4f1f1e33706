"""BatchNorm gets a training batch of one image, after pooling it to one pixel.

## What goes wrong

PSPHead, UPerHead, ASPPHead and others pool the whole image to 1x1 and then normalise over the batch. With one image
there is nothing to normalise over: "Expected more than 1 value per channel when training".

It also happens with a larger batch size, if training goes by epochs and one image is left over. That error comes only
at the end of the first epoch.

## How it is detected

From that error. The rehearsal tries the last batch of an epoch. The hook runs nothing for it: it works that batch out
from the number of samples and the batch size, and looks for such a pooling in the built model.

## How to fix it

Use a batch of 2 or more, and set `drop_last=True`. If only one image fits in memory, crop smaller, use `SyncBN` on
several GPUs, or use `norm_cfg=dict(type='GN', num_groups=...)` in that head.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value

_REASON = 'BatchNorm after global pooling needs at least two images'


@explains('Expected more than 1 value per channel when training')
def one_value_per_channel(run: FailedRun, match: Match[str]) -> Cause:
    if run.passes(' (?:inference_segmentor|inference_model) '):
        message = 'the model predicts while it is in training mode'
        return Cause(message, advice='call model.eval() first', reason=_REASON)
    message = 'a training batch has only one image'
    drop_last_key = f'{run.loader()}.drop_last'
    larger = set_value(run.batch_size_key, 2)
    drop_last = set_value(drop_last_key, True)
    if not run.config:
        advice = f'{larger.words} or more'
        advice += f'\nif it is so already, the last batch of an epoch has one image: {drop_last.words}'
        return Cause(message, advice=advice, keys=[run.batch_size_key], reason=_REASON)
    if run.config.get(run.batch_size_key, 1) > 1:
        return Cause('the last batch of an epoch has only one image', [drop_last], reason=_REASON, safe=True)
    is_endless = run.config.get(f'{run.loader()}.sampler.type') == 'InfiniteSampler'
    batches_are_full = is_endless or run.config.get(drop_last_key, run.framework.drops_last_batch)
    changes = [larger] if batches_are_full else [larger, drop_last]
    return Cause(message, changes, 'if two images do not fit in memory, use a smaller crop', reason=_REASON)
