"""Choosing between the answers of mmseg 0.x and 1.x."""

from __future__ import annotations

from mmseg_guard.openmmlab import v0, v1
from mmseg_guard.openmmlab.samples import Results
from mmseg_guard.openmmlab.seam import Mmseg
from mmseg_guard.openmmlab.which_mmseg import mmseg_major


def installed() -> Mmseg:
    """By mmseg's own version. mmengine can be installed beside 0.x, so it does not tell."""
    return v0.FRAMEWORK if mmseg_major() == 0 else v1.FRAMEWORK


def of_sample(results: Results) -> Mmseg:
    """By the keys of a sample in a pipeline."""
    is_of_0 = any(key in results for key in ('gt_semantic_seg', 'img_info', 'ori_filename'))
    return v0.FRAMEWORK if is_of_0 else v1.FRAMEWORK
