"""The data preprocessor has neither `size` nor `size_divisor`.

## What goes wrong

In 1.x the preprocessor pads each training batch, and needs exactly one of the two. Otherwise the first batch dies with
"only one of size and size_divisor should be valid". Five of upstream's own configs have this fault.

## How it is detected

From the preprocessor that the model really uses: `model.data_preprocessor`, or the top-level one if the model has none.

## How to fix it

Set `size` to the crop size, as (height, width). `mmseg-guard fix` does this.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Fix, SetValue
from mmseg_guard.core.findings import ERROR, Finding
from mmseg_guard.core.pipeline import Role
from mmseg_guard.data.run_stats import MeasuredRun
from mmseg_guard.rules.catalog import Needs, check
from mmseg_guard.rules.shared.remedies import help_of

# The coarsest stride of the common backbones.
_USUAL_STRIDE = 32


@check(MeasuredRun, "the preprocessor's pad size", needs=Needs.CONFIG)
def find_missing_size(run: MeasuredRun) -> Iterator[Finding]:
    preprocessor, datasets = run.spec.preprocessor, run.spec.split(TRAIN)
    if preprocessor is None or preprocessor.role == Role.CUSTOM or not datasets:
        return
    given = [name for name in ('size', 'size_divisor') if preprocessor.arguments.get(name) is not None]
    if len(given) == 1:
        return
    crops = [
        step.arguments['crop_size']
        for step in datasets[0].steps
        if step.name == 'RandomCrop' and step.role == Role.CROP
    ]
    if given:
        edit = SetValue(f'{preprocessor.key}.size_divisor', None)
    elif crops:
        edit = SetValue(f'{preprocessor.key}.size', tuple(crops[-1]))
    else:
        edit = SetValue(f'{preprocessor.key}.size_divisor', _USUAL_STRIDE)
    has = 'both size and size_divisor' if given else 'neither size nor size_divisor'
    fix = Fix('give the data preprocessor one size to pad to', True, (edit,))
    yield Finding(
        'pad-size-missing',
        ERROR,
        f'the data preprocessor has {has}',
        help_of(fix),
        config_keys=(edit.key,),
        effect='an AssertionError at the first training batch',
        fix=fix,
    )
