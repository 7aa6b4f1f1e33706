"""Why a run does not learn, from what is known of this run. It is never a general list of tips."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from mmseg_guard.common.wording import count, percent, rate_text
from mmseg_guard.core.config_tree import ConfigPart, ConfigTree
from mmseg_guard.core.dataset import TRAIN
from mmseg_guard.core.edits import Remedy
from mmseg_guard.core.report import Report
from mmseg_guard.rules.shared.class_weights import class_pixels, class_weights, weighing
from mmseg_guard.rules.shared.learning import Learning
from mmseg_guard.rules.shared.remedies import set_value, settings_text

# The findings that can keep a run from learning, the likeliest cause first.
_SPOILERS = (
    *('weights-not-loaded', 'schedule-mismatch', 'frozen-random-layers', 'binary-mask-255'),
    *('binary-head-misconfigured', 'reduce-zero-label-mismatch', 'class-order-mismatch', 'mask-not-transformed'),
    *('mask-misaligned', 'preprocessing-mismatch', 'scale-mismatch', 'image-range', 'labels-unchecked'),
)
# A class with less than this part of an even share of the pixels is rare.
_RARE = 0.3
# From random weights, a run with fewer iterations has hardly begun.
_FEW_ITERATIONS = 2000
_LONGER = 4


class UsualRate(NamedTuple):
    """The rates with which an optimizer trains segmentation models."""

    lowest: float
    usual: float
    highest: float


_SGD, _ADAM = UsualRate(2e-4, 0.01, 0.3), UsualRate(2e-6, 1e-4, 0.01)


class LikelyCause(NamedTuple):
    origin: str
    remedy: Remedy


def _optimizer(config: ConfigTree) -> ConfigPart | None:
    key = 'optim_wrapper.optimizer' if config.get('optim_wrapper') else 'optimizer'
    return next((part for part in config.parts(key) if isinstance(part.arguments.get('lr'), (int, float))), None)


def _odd_rate(config: ConfigTree, sizes: Sequence[str] = ('low', 'high')) -> LikelyCause | None:
    optimizer = _optimizer(config)
    if optimizer is None or not optimizer.name.startswith(('SGD', 'Adam')):
        return None
    rates = _SGD if optimizer.name.startswith('SGD') else _ADAM
    rate = optimizer.arguments['lr']
    size = 'low' if rate < rates.lowest else 'high'
    if rates.lowest <= rate <= rates.highest or size not in sizes:
        return None
    origin = f'likely the rate: {rate_text(rate)} is very {size} for {optimizer.name}'
    return LikelyCause(origin, set_value(f'{optimizer.key}.lr', rates.usual))


def high_rate(config: ConfigTree) -> LikelyCause | None:
    """For a rate far above those that are used with this optimizer."""
    return _odd_rate(config, ['high'])


def lower_rate(config: ConfigTree) -> Remedy:
    """For a loss that grows."""
    optimizer = _optimizer(config)
    if optimizer is None:
        return Remedy('lower the learning rate')
    return set_value(f'{optimizer.key}.lr', float(rate_text(optimizer.arguments['lr'] / 10)))


def earlier_finding(report: Report, codes: Sequence[str] = _SPOILERS) -> LikelyCause | None:
    for code in codes:
        for finding in report.findings:
            if finding.code == code:
                origin = f'likely {finding.severity}[{code}] of this run: {finding.message}'
                return LikelyCause(origin, Remedy(finding.help, finding.config_keys))
    return None


def _rising_loss(run: Learning) -> LikelyCause | None:
    trend = run.loss_trend
    if trend is None or trend.last <= 2 * abs(trend.first):
        return None
    return LikelyCause('likely the rate is too high, since the loss grows', lower_rate(run.config))


def _rare_classes(run: Learning, missing: Sequence[int]) -> LikelyCause | None:
    training = next((split for split in run.report.splits if split.name == TRAIN), None)
    pixels = class_pixels(training) if training else {}
    if not (training and pixels and missing):
        return None
    absent = [label for label in missing if label not in pixels]
    if absent:
        origin = f'the {count(training.masks, "training mask")} that were read lack {run.classes_text(absent)}'
        return LikelyCause(origin, Remedy('add images with these classes to the training split'))
    shares = {label: pixels[label] / sum(pixels.values()) for label in missing}
    rare = [label for label in missing if shares[label] < _RARE / len(pixels)]
    spec = run.report.run.spec
    edits = weighing(class_weights(training), spec.heads[0], spec.framework)
    if 2 * len(rare) < len(missing) or not edits or any(loss.weights for loss in spec.heads[0].losses):
        return None
    share = percent(sum(shares[label] for label in rare))
    origin = f'likely too few pixels: {share} of the training labels are {run.classes_text(rare)}'
    return LikelyCause(origin, Remedy(settings_text(edits), tuple(edit.key for edit in edits)))


def _too_short(run: Learning) -> LikelyCause | None:
    history, schedule = run.history, run.report.plan.schedule
    trend = run.loss_trend
    if not (trend and trend.has_fallen and schedule and run.is_over and history.iteration < _FEW_ITERATIONS):
        return None
    origin = f'likely the run is too short: {trend} in {count(history.iteration, "iteration")}'
    words = f'train {_LONGER} times as long: raise {schedule.length_key}, and the end of the schedule with it'
    weights = run.report.plan.weights
    if weights and all(part.is_known and not part.loaded for part in weights):
        origin += ', from random weights'
        words += '\nor load pretrained weights into the backbone'
    return LikelyCause(origin, Remedy(words, (schedule.length_key,)))


def _not_known(run: Learning) -> LikelyCause:
    if run.only_scores:
        words = 'test with the config that trained this checkpoint, and compare with the last validation in its log'
        return LikelyCause('the checkpoint has not learnt this, or has learnt from other images', Remedy(words))
    trend = run.loss_trend
    if trend and trend.has_fallen:
        origin = f'not known; {trend}, so the model fits something in the training labels'
    else:
        origin = 'not known; no finding about the weights, the rate or the masks explains it'
    if run.report.run is None:
        return LikelyCause(origin, Remedy('check the masks, which a log does not show:\n  mmseg-guard check CONFIG'))
    return LikelyCause(origin, Remedy('look in report.html whether the labels lie on their objects, in each split'))


def likely_cause(run: Learning, missing: Sequence[int] = ()) -> LikelyCause:
    """``missing`` are the classes that are never predicted."""
    cause = earlier_finding(run.report)
    if not run.only_scores:
        cause = cause or _odd_rate(run.config) or _rising_loss(run) or _rare_classes(run, missing) or _too_short(run)
    return cause or _not_known(run)
