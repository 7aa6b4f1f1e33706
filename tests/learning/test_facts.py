"""The arithmetic behind the rules about learning, on generated maps and histories."""

import dataclasses

import numpy as np
import pytest

from mmseg_guard.core.dataset import VAL
from mmseg_guard.core.history import MOST_POINTS, Doubt, History, State
from mmseg_guard.core.report import Report
from mmseg_guard.labels.confusion import better_numbering, count_pixels, scores_of
from mmseg_guard.labels.doubt import disagreement
from mmseg_guard.render.html.page import render_html
from mmseg_guard.render.json import render_json
from mmseg_guard.rules.catalog import run_checks
from mmseg_guard.rules.shared.learning import Learning


@pytest.mark.parametrize('seed', range(20))
def test_the_counts_are_those_of_each_pixel(seed):
    dice = np.random.RandomState(seed)
    classes, shape = dice.randint(1, 9), dice.randint(1, 12, 2)
    labels, predictions = (dice.choice([*range(classes), -1, 255], shape).repeat(3, axis=1) for _ in range(2))
    ignored = dice.choice([0, 255])
    expected = np.zeros((classes, classes), int)
    for label, predicted in zip(labels.flat, predictions.flat):
        if 0 <= label < classes and label != ignored and 0 <= predicted < classes:
            expected[label, predicted] += 1
    assert np.array_equal(count_pixels(labels, predictions, classes, ignored), expected)


def confusion_of_a_model(dice, classes, lowest_recall):
    pixels = 10 ** dice.uniform(4, 5, classes)
    recall = dice.uniform(lowest_recall, 1, classes)
    mistakes = dice.dirichlet(np.ones(classes), classes) * pixels
    mistakes *= ((1 - recall) / mistakes.sum(axis=1))[:, None]
    return ((mistakes + np.diag(recall)) * pixels[:, None]).astype(int)


@pytest.mark.parametrize('seed', range(200))
def test_a_numbering_is_named_only_where_it_is_the_true_one(seed):
    dice = np.random.RandomState(seed)
    classes = dice.randint(2, 12)
    assert better_numbering(confusion_of_a_model(dice, classes, lowest_recall=0.2)) == {}
    order = dice.permutation(classes)
    moves = {label: true for label, true in enumerate(order.tolist()) if label != true}
    assert better_numbering(confusion_of_a_model(dice, classes, lowest_recall=0.9)[order]) == moves


def test_a_model_that_predicts_one_class_fits_no_numbering():
    assert better_numbering(np.array([[0, 910], [0, 90]])) == {}


def test_a_shift_takes_the_classes_along_that_were_never_learnt():
    learnt = np.array([[900, 0, 0, 0], [0, 800, 0, 0], [0, 0, 700, 0], [9, 9, 9, 0]])
    assert better_numbering(np.roll(learnt, 1, axis=0)) == {0: 3, 1: 0, 2: 1, 3: 2}


def test_a_sure_model_doubts_more_than_an_unsure_one_and_a_small_object_counts():
    labels, predictions = np.zeros((20, 20), int), np.zeros((20, 20), int)
    predictions[:4, :4] = 1

    def doubt(sureness):
        foreground = np.where(predictions, sureness, 0)
        return disagreement(labels, predictions, np.stack([1 - foreground, foreground]), 2, 255)

    assert doubt(0.999).doubt > 0.9 > 0.2 > doubt(0.6).doubt
    assert doubt(0.999)[1:] == (0, 1)
    assert disagreement(np.where(predictions, 255, 0), predictions, None, 2, 255) is None


def history_of(confusions, losses, state=State.FINISHED, iterations=None):
    history = History(state, iteration=len(losses), iterations=iterations or len(losses))
    for iteration, loss in enumerate(losses, 1):
        history.loss.add(iteration, loss)
    for place, confusion in enumerate(confusions, 1):
        history.confusion = np.array(confusion)
        history.add_scores(scores_of(history.confusion, place * len(losses) // len(confusions), VAL))
    return history


def codes(history, **facts):
    report = Report()
    run_checks(Learning(history, **facts), report)
    assert report.skips == []
    return [finding.code for finding in report.findings]


BACKGROUND, GOOD, RANDOM = [[910, 0], [90, 0]], [[900, 10], [10, 80]], [[450, 460], [45, 45]]


def falling(iterations):
    return np.linspace(1, 0.2, iterations).tolist()


@pytest.mark.parametrize(
    ('confusions', 'iteration', 'expected'),
    [
        ([BACKGROUND] * 3, 600, ['class-never-predicted']),
        ([BACKGROUND] * 3, 400, []),
        ([BACKGROUND] * 2, 600, []),
        ([BACKGROUND, GOOD, BACKGROUND], 600, []),
        ([RANDOM] * 3, 600, ['not-learning']),
    ],
)
def test_a_running_run_is_warned_only_once_it_has_lasted(confusions, iteration, expected):
    assert codes(history_of(confusions, falling(iteration), State.RUNNING, 1000)) == expected


def test_a_trial_of_a_few_iterations_is_not_judged():
    assert codes(history_of([BACKGROUND], falling(10))) == []
    assert codes(history_of([BACKGROUND], falling(30))) == ['class-never-predicted']


def test_a_flat_loss_is_normal_for_a_model_that_was_trained_before():
    weak = [[700, 210], [40, 50]]
    assert codes(history_of([weak] * 3, [0.3] * 90), starts_untrained=False) == []
    assert codes(history_of([GOOD] * 3, [0.3] * 90)) == []
    assert codes(history_of([weak] * 3, [0.3] * 90)) == ['not-learning']


def test_a_few_rare_classes_among_many_are_always_missed():
    confusion = np.diag([1000] * 147 + [0] * 3)
    confusion[147:, 0] = 100
    assert codes(history_of([confusion], falling(100))) == []
    confusion[147, 0] = 5000
    assert codes(history_of([confusion], falling(100))) == ['class-never-predicted']


def test_a_long_run_with_many_classes_stays_small_and_its_names_stay_text():
    dice = np.random.RandomState(0)
    confusion = dice.randint(0, 1000, (300, 300))
    history = history_of([confusion], falling(20_000))
    for _ in range(2000):
        history.add_scores(dataclasses.replace(history.scores[-1]))
    history.class_names = tuple(f'<b>{label}' for label in range(300))
    noise = dice.randint(0, 300, (288, 288))
    history.doubts = [Doubt(1.0, '<i>.png', None, 0, 1, noise, noise.T)] * 8
    assert max(len(history.scores), len(history.loss.points)) <= MOST_POINTS
    page = render_html(Report(history=history))
    assert len(page.encode()) < 5_000_000
    assert ('&lt;b&gt;7' in page, '<b>7<' in page.replace('<b>7</b>', ''), '<i>.png' in page) == (True, False, False)
    assert 'NaN' not in render_json(Report(history=history))
