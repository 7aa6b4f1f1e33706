"""Mean, std or channel order differ between training and validation, or between a checkpoint and its test.

## What goes wrong

A model knows its images only as it got them in training. With another `mean`, `std`, `to_rgb` or `bgr_to_rgb` it runs
as ever, and scores badly.

## How it is detected

All `Normalize` steps and the data preprocessor of a split are taken as one. In testing they are compared with the
training of the config inside the checkpoint. Differences under 2% of the std are rounding. Behind a custom step it is
not checked.

## How to fix it

Use the values of training everywhere. Define them once, and give them to each pipeline.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import value_text
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.preprocessing import ImagePath, ImagePaths, Values, swap_argument, values_of
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.remedies import all_of, set_value

_ROUNDING = 0.02


def _differences(learnt: Values, shown: Values) -> list[str]:
    """The names of the fields that differ."""
    names = []
    for name in ('mean', 'std'):
        channels = zip(getattr(learnt, name), getattr(shown, name), learnt.std)
        if any(abs(one - other) > _ROUNDING * abs(std) for one, other, std in channels):
            names.append(name)
    return names + ['is_swapped'] * (learnt.is_swapped != shown.is_swapped)


def _text(values: Values, names: list[str]) -> str:
    words = {
        'mean': f'the mean {value_text(values.mean)}',
        'std': f'the std {value_text(values.std)}',
        'is_swapped': 'red first' if values.is_swapped else 'blue first',
    }
    return ', '.join(words[name] for name in names)


def _remedy(learnt: Values, path: ImagePath, shown: Values, names: list[str]) -> Remedy:
    part = shown.part
    normalizing = [step for step in path.steps if step.name == 'Normalize']
    if part is None or len(normalizing) + bool(path.preprocessor) > 1:
        keys = tuple(step.key for step in normalizing) or (path.steps[0].holder,)
        return Remedy(f'normalise the images of {path.name} as those of training, with the same steps', keys)
    changes = [set_value(f'{part.key}.{name}', list(getattr(learnt, name))) for name in names if name != 'is_swapped']
    if 'is_swapped' in names:
        argument = swap_argument(part)
        changes.append(set_value(f'{part.key}.{argument}', not part.arguments.get(argument, part.name == 'Normalize')))
    return all_of(changes, 'use the values of training', safe=False)


@check(ImagePaths, 'the normalisation and the channel order of each split', symptom_of=['missing-step'])
def find_other_values(paths: ImagePaths) -> Iterator[Finding]:
    shown = values_of(paths.shown)
    candidates = [(path, values_of(path)) for path in paths.learnt]
    path, learnt = min(candidates, key=lambda candidate: len(_differences(candidate[1], shown)))
    names = _differences(learnt, shown)
    if not names:
        return
    remedy = _remedy(learnt, paths.shown, shown, names)
    yield Finding(
        'preprocessing-mismatch',
        WARNING,
        'the model is scored on other values than it is trained on',
        remedy.words,
        config_keys=remedy.keys,
        found=f'{paths.shown.name} has {_text(shown, names)}',
        expected=f'{_text(learnt, names)}, as in {path.name}',
        effect='no crash; the scores are lower than the model deserves',
        fix=remedy.fix,
    )
