"""The loss or the scores do not move.

## What goes wrong

The run goes to its end, and the model is no better than at its start. Usual causes are a rate that is far too low or
too high, frozen layers, and masks that do not belong to their images.

## How it is detected

From the loss of each step and the real validations, or from a log. It is reported in two cases:

- The loss has fallen by under 10%, and the mIoU is under 50 and has gained under 2. Where the whole model was loaded
  the loss need not fall, so there the scores must be those of chance.
- The loss falls, and the scores stay those of a model that ignores the image.

The hook warns once half of the run, or 5,000 iterations, have passed, or at its end. A run of under 20 iterations is
not judged.

## How to fix it

Follow the help. It names the likeliest cause among what is known of this run: its other findings, its rate, and its
length.
"""

from __future__ import annotations

from typing import Iterator

from mmseg_guard.common.wording import count
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.learning.class_never_predicted import never_predicted
from mmseg_guard.rules.learning.classes_swapped import looks_swapped
from mmseg_guard.rules.shared.learning import Learning, is_at_chance, score_text
from mmseg_guard.rules.shared.likely_cause import likely_cause


def _found(run: Learning) -> str:
    history, lines = run.history, []
    if run.loss_trend:
        lines.append(f'{run.loss_trend} in {count(history.trained, "iteration")}')
    scores = [score_text(one.mean_iou) for one in history.scores]
    if len(scores) > 1:
        lines.append(f'the mIoU went from {scores[0]} to {scores[-1]}')
    elif scores:
        lines.append(f'the mIoU is {scores[0]}')
    return '\n'.join(lines)


@check(Learning, 'that the loss falls and the scores rise', rank=10)
def find_stalled_run(run: Learning) -> Iterator[Finding]:
    if run.is_stalled and run.is_due:
        message = 'the model does not learn'
    elif run.has_lasted(is_at_chance) and not looks_swapped(run) and not never_predicted(run):
        message = 'the scores are no better than chance'
    else:
        return
    origin, remedy = likely_cause(run)
    yield Finding(
        'not-learning',
        WARNING,
        message,
        remedy.words,
        config_keys=remedy.keys,
        found=_found(run),
        origin=origin,
        effect='no crash; the model is of no use',
    )
