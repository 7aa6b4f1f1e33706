"""The predictions fit the validation labels under another numbering of the classes.

## What goes wrong

The training masks and the validation masks were made at different times or by different tools, and number their classes
differently. Each label is legal, and the model learns well. But the IoU of those classes stays near 0.

## How it is detected

From the confusion matrix of each real validation or test. Another numbering must fit the moved classes at least four
times as well as the given one, and make the model far better than chance. The hook warns when two validations in a row
show the same numbering, or the run ends that way.

A log has no confusion matrix. `doctor` warns where two or more classes have an IoU under 5, are not simply too rarely
predicted, the other classes fit well, and the model is right about far more pixels in training than in validation.

## How to fix it

Look at the doubtful masks in the report, to see which split has the wrong numbers. Then run the `fix` command for it.
"""

from __future__ import annotations

from typing import Iterator, Mapping

from mmseg_guard.common.wording import command_line, listing
from mmseg_guard.core.answers import Answer, Answers
from mmseg_guard.core.dataset import TEST, TRAIN, VAL, Split
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.history import Scores
from mmseg_guard.labels.confusion import overlaps
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.learning import Learning, score_text
from mmseg_guard.rules.shared.likely_cause import earlier_finding
from mmseg_guard.rules.shared.remedies import step_text

CODE = 'classes-swapped'
_EFFECT = 'no crash; the scores of these classes say nothing of the model'
# Findings that renumber the labels of one split.
_RENUMBERING = ('reduce-zero-label-mismatch', 'class-order-mismatch', 'palette-mismatch', 'one-based-labels')
_MOVES_SHOWN = 4
# For a log: a class that fits this badly, though it is predicted for so many pixels per labelled one, is misplaced.
_NO_FIT, _WELL_PREDICTED = 0.05, 0.3
# And the model gets so much more right in training, and so much at least.
_ACCURACY_GAP, _FITS_TRAINING = 0.1, 0.85
# And the other classes fit so well, on average.
_GOOD_FIT = 0.5
# Among more classes, a few always fit badly.
_MOST_CLASSES_IN_A_LOG = 32


def _misplaced_in_a_log(run: Learning, scores: Scores) -> list[int]:
    trained, accuracy = run.training_accuracy, scores.accuracy
    if trained is None or accuracy is None or len(scores.labelled) > _MOST_CLASSES_IN_A_LOG:
        return []
    if trained < _FITS_TRAINING or trained - accuracy < _ACCURACY_GAP:
        return []
    unfit = [label for label in scores.labelled if (scores.iou[label] or 0) < _NO_FIT]
    predicted = [scores.predicted[label] for label in unfit]
    misplaced = [label for label, ratio in zip(unfit, predicted) if ratio is None or ratio >= _WELL_PREDICTED]
    others = [scores.iou[label] or 0 for label in scores.labelled if label not in misplaced]
    fits_the_others = sum(others) >= _GOOD_FIT * len(others)
    return misplaced if len(misplaced) > 1 and fits_the_others else []


def looks_swapped(run: Learning) -> bool:
    """By the last scores. A model that has learnt nothing may fit another numbering by luck."""
    last = run.last
    return last is not None and not run.is_stalled and bool(last.renumbering or _misplaced_in_a_log(run, last))


def _with_these_masks(run: Learning, split: Split) -> list[Split]:
    """The test split is often the validation split, and needs the same repair."""
    framework = run.report.run.spec.framework
    arguments = ('data_root', framework.spelling.mask_folder, framework.spelling.split_file)
    places = {
        one: [run.config.get(f'{framework.dataset_key(one)}.{name}') for name in arguments] for one in (VAL, TEST)
    }
    return [VAL, TEST] if split != TRAIN and any(places[VAL]) and places[VAL] == places[TEST] else [split]


def _fix_command(run: Learning, split: Split, moves: Mapping[int, int]) -> str:
    """Empty where the stored values of this split are not known."""
    measured, new_label = run.report.run, {}
    groups = [group for stats in measured.stats_of(split) for group in stats.groups.values() if not group.made_by]
    for group in groups:
        new_label.update({value: moves[label] for value, label in group.label_of.items() if label in moves})
    if not new_label or not measured.spec.fix_command:
        return ''
    values = sorted(new_label, key=lambda value: value if isinstance(value, tuple) else (value,))
    answers = [Answer(value, new_label[value], str(one)) for one in _with_these_masks(run, split) for value in values]
    flags = Answers(tuple(answers)).flags()
    return f'{measured.spec.fix_command} {command_line(*flags)}'


def _advice(run: Learning, split: Split, moves: Mapping[int, int]) -> str:
    name = 'validation' if split == VAL else 'test'
    readings = {
        f'if the {name} masks are wrong': _fix_command(run, split, moves),
        'if the training masks are wrong': _fix_command(run, TRAIN, {new: old for old, new in moves.items()}),
    }
    lines = [f'{reading}, run:\n  {command}' for reading, command in readings.items() if command]
    if not lines:
        step = {'type': 'RemapLabels', 'mapping': dict(moves)}
        lines = [f'if the {name} masks are wrong, add {step_text(step)} after LoadAnnotations, for {name}']
    return '\n'.join(['look at the doubtful masks in report.html, to see which labels are right', *lines])


def _renumbered(run: Learning, last: Scores) -> Finding:
    moves, history = dict(last.renumbering), run.history
    assert history.confusion is not None
    fit = overlaps(history.confusion)
    shown = sorted(moves, key=lambda label: -fit[label, moves[label]])[:_MOVES_SHOWN]
    lines = [
        f'label {history.name_of(label)} is predicted as {history.name_of(moves[label])}: '
        f'IoU {score_text(fit[label, moves[label]])}, against {score_text(fit[label, label])}'
        for label in sorted(shown)
    ]
    if len(moves) > len(shown):
        lines.append('in all: ' + listing((f'{old} as {new}' for old, new in moves.items()), limit=20))
    cause = earlier_finding(run.report, _RENUMBERING)
    return Finding(
        CODE,
        WARNING,
        'the predictions fit the labels under another numbering of the classes',
        cause.remedy.words if cause else _advice(run, last.split, moves),
        found='\n'.join(lines),
        origin=cause.origin if cause else 'likely these masks number their classes otherwise than those of training',
        effect=_EFFECT,
    )


def _suspected(run: Learning, last: Scores) -> Finding:
    classes = run.classes_text(_misplaced_in_a_log(run, last))
    return Finding(
        CODE,
        WARNING,
        'some classes may have other numbers in validation than in training',
        'test the checkpoint, which shows the numbering and the command that repairs it:\n'
        '  mmseg-guard test CONFIG CHECKPOINT',
        found=f'{classes} have an IoU under {score_text(_NO_FIT)} {run.when}\n'
        f'{score_text(run.training_accuracy)}% of the pixels are right in training, '
        f'and {score_text(last.accuracy)}% in validation',
        effect=_EFFECT,
    )


@check(Learning, 'that no other numbering of the classes fits the predictions', rank=20)
def find_other_numbering(run: Learning) -> Iterator[Finding]:
    last = run.last
    if last is None or not looks_swapped(run):
        return
    if not last.renumbering:
        if run.has_lasted(lambda scores: _misplaced_in_a_log(run, scores)):
            yield _suspected(run, last)
    elif run.has_lasted(lambda scores: scores.renumbering == last.renumbering, validations=2):
        yield _renumbered(run, last)
