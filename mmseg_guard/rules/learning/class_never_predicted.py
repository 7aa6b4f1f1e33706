"""A class that the labels hold is still never predicted.

## What goes wrong

The loss falls and the pixel accuracy is high, but the model answers "background" everywhere, or leaves out some
classes. Their IoU is 0.

## How it is detected

From each real validation or test, or from the tables of a log. A class counts as never predicted where it gets under
one pixel for each 100 that are labelled so. Among more than 32 classes a few rare ones are always missed, so there a
quarter of the classes must be missing, or 1% of the pixels.

A healthy run starts as all background too. So the hook warns when the run ends that way, or after three validations in
a row once half of the run, or 5,000 iterations, have passed. In the first 2,000 iterations only a model that predicts a
single class is warned of early. A run of under 20 iterations is not judged.

## How to fix it

Follow the help. It names the likeliest cause among what is known of this run: its other findings, its rate, the share
of the class in the training masks, and its length.
"""

from __future__ import annotations

import functools
from typing import Iterator

from mmseg_guard.common.wording import count, percent
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.history import Scores
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.learning.classes_swapped import looks_swapped
from mmseg_guard.rules.shared.learning import Learning
from mmseg_guard.rules.shared.likely_cause import likely_cause

# Predicted pixels for each labelled one.
_HARDLY_EVER = 0.01
# A few stray pixels of a label are no class to learn.
_LEAST_SHARE = 1e-4
# Good models of ADE20K and COCO-Stuff miss a few rare classes.
_MANY_CLASSES, _MANY_MISSING, _MUCH_MISSING = 32, 0.25, 0.01
# Until then a healthy run may still be finding its small classes.
_SMALL_CLASSES_ARE_LEARNT = 2000


def _is_missing(label: int, scores: Scores) -> bool:
    """A log does not show how often a class is predicted that is never found."""
    predicted = scores.predicted[label]
    return not scores.recall[label] if predicted is None else predicted < _HARDLY_EVER


def _label_shares(run: Learning) -> list[float] | None:
    confusion = run.history.confusion
    return None if confusion is None else (confusion.sum(axis=1) / max(1, confusion.sum())).tolist()


def _missing(run: Learning, last: Scores) -> list[int]:
    """The classes that are worth a warning by now."""
    shares = _label_shares(run)
    missing = [label for label in last.labelled if run.has_lasted(functools.partial(_is_missing, label))]
    if shares:
        missing = [label for label in missing if shares[label] >= _LEAST_SHARE]
    classes = len(last.labelled)
    is_young = not run.is_over and run.history.iteration < _SMALL_CLASSES_ARE_LEARNT
    if is_young and len(missing) < classes - 1:
        return []
    covers_much = shares is not None and sum(shares[label] for label in missing) >= _MUCH_MISSING
    is_usual = classes > _MANY_CLASSES and len(missing) < _MANY_MISSING * classes and not covers_much
    return [] if is_usual else missing


def _predicts_only_the_commonest(run: Learning, last: Scores, missing: list[int]) -> bool:
    return len(missing) == len(last.labelled) - 1 and (last.accuracy or 0) > 1 / 2


def _found(run: Learning, missing: list[int]) -> str:
    shares, confusion = _label_shares(run), run.history.confusion
    if shares is None or confusion is None:
        return f'an IoU of about 0 {run.when}, though the labels hold these pixels'
    share = percent(sum(shares[label] for label in missing))
    predicted = int(confusion[:, missing].sum())
    return f'{share} of the labels, and {count(predicted, "pixel") if predicted else "no pixel"} predicted {run.when}'


def never_predicted(run: Learning) -> list[int]:
    """Empty where another rule has the better name for it."""
    last = run.last
    if last is None or looks_swapped(run):
        return []
    missing = _missing(run, last)
    if run.is_stalled and not _predicts_only_the_commonest(run, last, missing):
        return []
    return missing


@check(Learning, 'that each labelled class is predicted', rank=30)
def find_missing_classes(run: Learning) -> Iterator[Finding]:
    missing = never_predicted(run)
    if not missing:
        return
    origin, remedy = likely_cause(run, missing)
    yield Finding(
        'class-never-predicted',
        WARNING,
        f'{run.classes_text(missing)} {"is" if len(missing) == 1 else "are"} never predicted',
        remedy.words,
        config_keys=remedy.keys,
        found=_found(run, missing),
        origin=origin,
        effect='no crash; the loss and the pixel accuracy may look good, and the model is of no use for these pixels',
    )
