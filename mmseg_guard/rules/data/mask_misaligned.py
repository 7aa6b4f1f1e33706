"""Masks do not fit their images: they are mirrored or turned, or belong to another image.

## What goes wrong

An export that swaps the axes, or a renaming that is off by one, leaves valid masks of the right size. The run trains,
and learns only where each class usually lies. If the image folder is the mask folder, it learns to copy its input.

## How it is detected

The decoded pairs are shrunk to 160 x 160. A mask's score is the image's edge strength along its outlines, less that of
the same outlines moved a little. It is counted in standard deviations of the score that those outlines get by luck.

A low score alone is no evidence, since small or faint objects score low too. So each mask is also read in other ways:
flipped, turned, and as the mask of the file before or after. The rule warns in two cases:

- One other reading is clearly better for many pairs of a dataset, and clearly worse for hardly any.
- The dataset fits well, and a single pair fits only in another reading.

It cannot see one mask of an unrelated image, a shift by one among video frames that hardly differ, a symmetric mask
that is mirrored, or outlines that do not show at this size. [The benchmarks](../benchmarks.md) give its rates on public
datasets.

## How to fix it

Look at the two overlays in the HTML report (`--html report.html`). If the other reading is right for a flip or a turn,
`mmseg-guard fix --unsafe` writes turned copies of that dataset's masks. Otherwise rename or export the masks again.
"""

from __future__ import annotations

import statistics
from typing import Iterable, Iterator, NamedTuple, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import DatasetSpec, splits_text
from mmseg_guard.core.edits import Fix, Remedy, TurnMasks
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.images import Comparison
from mmseg_guard.data.image_stats import Decoded, DecodedPairs, ImageSample
from mmseg_guard.labels.turns import Turn
from mmseg_guard.rules.catalog import check
from mmseg_guard.rules.shared.masks import EXAMPLES_DRAWN

# Scores are in standard deviations of luck. A reading is clearly better where it fits, and gains this much.
_FITS = 4
_GAIN = 3
# For a single pair, which is one chance among thousands, the bars are further apart.
_FITS_WELL = 10
_TIMES_BETTER = 3
# A whole dataset is misread if this many of its pairs, and this share, fit better in one other way, and few fit worse.
_FEWEST_PAIRS = 3
_LEAST_SHARE = 0.25
_WINS_PER_LOSS = 10
# With fewer pairs than this, a dataset has no usual score for one pair to differ from.
_FEWEST_TO_COMPARE = 10
_READINGS_NAMED = 3
_TURNS = list(Turn)
# The readings, by position: the turns, then the neighbours.
_READINGS = [*(f'the mask {turn.value}' for turn in _TURNS), 'the mask of the file before', 'the mask of the next file']
_LOOK = 'look at the overlays in the HTML report (--html report.html)'
_EFFECT = 'the model cannot learn from these pairs, and they lower its scores'


class _Scored(NamedTuple):
    """How well one image fits its mask as it is, and each other reading, in multiples of ``chance``."""

    entry: Decoded
    chance: float
    as_stored: float
    others: tuple[float, ...]

    def favours(self, reading: int) -> bool:
        return self.others[reading] >= max(_FITS, self.as_stored + _GAIN)

    def refutes(self, reading: int) -> bool:
        return self.as_stored >= max(_FITS, self.others[reading] + _GAIN)

    def example(self, reading: int) -> Comparison:
        pair = self.entry.pair
        if reading < len(_TURNS):
            mask, turn = pair.mask, _TURNS[reading]
        else:
            mask, turn = self.entry.neighbours[reading - len(_TURNS)], None
        return Comparison(pair.mask, pair.image, other_title=_READINGS[reading], other_mask=mask, other_turn=turn)


def _scores(sample: ImageSample) -> list[_Scored]:
    scores = []
    for entry, pixels in sample.measured:
        if pixels.fit and not pixels.is_the_mask:
            chance, as_stored, turned, neighbours = pixels.fit
            others = tuple(score / chance for score in turned + neighbours)
            scores.append(_Scored(entry, chance, as_stored / chance, others))
    return scores


def _distinct(per_dataset: Iterable[list[_Scored]]) -> list[_Scored]:
    """Validation and test are often the same pairs, which should count once."""
    by_pair = {score.entry.pair: score for scores in per_dataset for score in scores}
    return list(by_pair.values())


def _suits(scores: Sequence[_Scored], reading: int, fewest: int) -> bool:
    """Whether a whole dataset is better read in this way."""
    wins = sum(score.favours(reading) for score in scores)
    losses = sum(score.refutes(reading) for score in scores)
    return wins >= max(fewest, _LEAST_SHARE * len(scores), _WINS_PER_LOSS * losses)


def _best_reading(scores: Sequence[_Scored]) -> int | None:
    suited = [reading for reading in range(len(_READINGS)) if _suits(scores, reading, _FEWEST_PAIRS)]
    return max(suited, key=lambda reading: sum(score.others[reading] for score in scores), default=None)


def _masks_text(datasets: Sequence[DatasetSpec]) -> str:
    """A bare folder has no pipeline, and belongs to no split."""
    return f'{splits_text(datasets)} masks' if datasets[0].steps else 'masks'


def _remedy(reading: int, datasets: Sequence[DatasetSpec]) -> Remedy:
    fix = None
    if reading < len(_TURNS):
        turn = _TURNS[reading]
        advice = f'{_LOOK}\nif the other reading is right, save each mask {turn.value}'
        edits = tuple(TurnMasks(dataset.key, turn) for dataset in datasets)
        fix = Fix(f'write the {_masks_text(datasets)} {turn.value}', False, edits)
    else:
        advice = f'{_LOOK}\nif the other reading is right, the names are off by one: rename the masks'
    custom = listing(dict.fromkeys(name for dataset in datasets for name in dataset.custom_code))
    if custom:
        return Remedy(f'{advice}\nif {custom} corrects this already, silence the code')
    return Remedy(advice, fix=fix)


def _whole_datasets(reading: int, scored: dict[DatasetSpec, list[_Scored]]) -> Finding:
    datasets, scores = list(scored), _distinct(scored.values())
    winners = [score for score in scores if score.favours(reading)]
    winners.sort(key=lambda score: score.as_stored - score.others[reading])
    as_stored = statistics.median(score.as_stored for score in scores)
    other = statistics.median(score.others[reading] for score in scores)
    remedy = _remedy(reading, datasets)
    return Finding(
        'mask-misaligned',
        WARNING,
        f'the {_masks_text(datasets)} do not fit their images',
        remedy.words,
        tuple(score.entry.pair.mask for score in winners),
        found=f'{_READINGS[reading]} fits clearly better in {len(winners):,} of {count(len(scores), "pair")} compared\n'
        f'the usual score is {other:.0f} that way, and {round(as_stored)} as they are; luck gives up to {_GAIN}',
        effect=_EFFECT,
        examples=tuple(score.example(reading) for score in winners[:EXAMPLES_DRAWN]),
        fix=remedy.fix,
        cause=_READINGS[reading],
    )


def _nine_in_ten_reach(numbers: Sequence[float]) -> float:
    return sorted(numbers)[len(numbers) // 10]


def _can_tell_single_pairs(scores: Sequence[_Scored]) -> bool:
    """Where objects are small or faint, some pairs fit badly and some readings are lucky."""
    if len(scores) < _FEWEST_TO_COMPARE:
        return False
    best = [max(score.as_stored, *score.others) for score in scores]
    return statistics.median_high(best) >= _FITS_WELL and _nine_in_ten_reach(best) >= _FITS + 1


def _odd_pairs(scores: Sequence[_Scored]) -> Iterator[tuple[_Scored, int]]:
    """Those that do not fit, in a dataset that does, each with the reading that fits."""
    if not _can_tell_single_pairs(scores):
        return
    for score in scores:
        best_other = max(score.others)
        if best_other >= max(_FITS_WELL, _TIMES_BETTER * score.as_stored):
            yield score, score.others.index(best_other)


def _single_pairs(odd: Sequence[tuple[_Scored, int]], compared: int) -> Finding:
    readings = [_READINGS[reading] for _, reading in odd]
    better = [f'{words} fits {readings.count(words):,} of them' for words in dict.fromkeys(readings)]
    return Finding(
        'mask-misaligned',
        WARNING,
        'some masks do not fit their images, in a dataset whose other masks do',
        f'{_LOOK}\nif they are wrong, correct these masks or take them out of the dataset',
        tuple(score.entry.pair.mask for score, _ in odd),
        found='\n'.join([f'{len(odd):,} of {count(compared, "pair")} compared', *better[:_READINGS_NAMED]]),
        effect=_EFFECT,
        examples=tuple(score.example(reading) for score, reading in odd[:EXAMPLES_DRAWN]),
        cause='single pairs',
    )


@check(DecodedPairs, 'how masks fit their images', symptom_of=['size-mismatch', 'lossy-mask', 'exif-rotation'])
def find_misfits(pairs: DecodedPairs) -> Iterator[Finding]:
    unexplained = {sample.dataset: _scores(sample) for sample in pairs.samples}
    best = {dataset: _best_reading(scores) for dataset, scores in unexplained.items()}
    for reading in sorted({reading for reading in best.values() if reading is not None}):
        misread = {}
        for dataset, scores in list(unexplained.items()):
            # A small split needs less evidence for the fault that a large one has shown.
            follows = best[dataset] is None and _suits(scores, reading, fewest=1)
            if best[dataset] == reading or follows:
                misread[dataset] = unexplained.pop(dataset)
        yield _whole_datasets(reading, misread)
    odd = {}
    for scores in unexplained.values():
        for score, better in _odd_pairs(scores):
            odd[score.entry.pair] = score, better
    if odd:
        yield _single_pairs(list(odd.values()), len(_distinct(unexplained.values())))


@check(DecodedPairs, 'how masks fit their images')
def find_masks_used_as_images(pairs: DecodedPairs) -> Iterator[Finding]:
    for sample in pairs.samples:
        same = [entry.pair for entry, pixels in sample.measured if pixels.is_the_mask]
        key = sample.dataset.layout.keys.get('image_folder')
        compared = sum(pixels.fit is not None for _, pixels in sample.measured)
        if len(same) > compared / 2:
            yield Finding(
                'mask-misaligned',
                WARNING,
                'the images are the masks themselves',
                f'point {key or "--images"} at the folder of the real images',
                tuple(pair.image or '' for pair in same),
                (key,) if key else (),
                found='each image has exactly the pixels of its mask',
                effect='the model learns to copy its input: high scores, and no use on real images',
            )
