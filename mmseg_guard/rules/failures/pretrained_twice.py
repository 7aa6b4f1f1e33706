"""The config gives the backbone's weights in two places.

## What goes wrong

The weights can be named in `model.pretrained`, in `model.backbone.pretrained` or in `model.backbone.init_cfg`. mmseg
refuses two of them. Most base configs set the first. mmseg also copies it into the backbone's dict, so a notebook that
builds the model twice from one config gets this error too.

## How it is detected

From the error that the segmentor or the backbone raises.

## How to fix it

Set `model.pretrained=None`, and keep the backbone's own setting.
"""

from __future__ import annotations

from typing import Match

from mmseg_guard.core.failed_run import FailedRun
from mmseg_guard.rules.failure_table import Cause, explains
from mmseg_guard.rules.shared.remedies import set_value


@explains('both backbone and segmentor set pretrained weight|init_cfg and pretrained cannot be')
def two_sources(run: FailedRun, match: Match[str]) -> Cause:
    key = 'model.pretrained'
    if run.config and not run.config.get(key):
        key = 'model.backbone.pretrained'
    return Cause("the config gives the backbone's weights in two places", [set_value(key, None)])
