"""When mmengine validates, for the rehearsal and for validating first."""

from __future__ import annotations

from typing import Any

import mmengine
from mmengine.runner import EpochBasedTrainLoop
from mmengine.utils import digit_version

_VALIDATES_AT_THE_END_SINCE = '0.10.4'


def validates_at_the_end() -> bool:
    """Whether a loop validates after its last step, whatever the interval."""
    return digit_version(mmengine.__version__) >= digit_version(_VALIDATES_AT_THE_END_SINCE)


def will_validate(train_loop: Any) -> bool:
    """False if the run ends before its first validation."""
    length = train_loop.max_epochs if isinstance(train_loop, EpochBasedTrainLoop) else train_loop.max_iters
    intervals = getattr(train_loop, 'dynamic_intervals', None) or [getattr(train_loop, 'val_interval', 1)]
    return getattr(train_loop, 'val_begin', 1) <= length and (validates_at_the_end() or min(intervals) <= length)
