"""Masks do not fit their images: they are mirrored or turned, or belong to another image.

## What goes wrong

An export that swaps the axes, or a renaming that is off by one, leaves valid masks of the right size. The run trains,
and learns only where each class usually lies. If the image folder is the mask folder, it learns to copy its input.

## How it is detected

The decoded pairs are shrunk to 160 x 160. A mask's score is the image's edge strength along its outlines, less that of
the same outlines moved a little. It is counted in standard deviations of the score that those outlines get by luck.

A low score alone is no evidence, since small or faint objects score low too. So each mask is also read in other ways:
flipped, turned, and as the mask of the file before or after. The rule warns in three cases:

- One other reading is clearly better for many pairs of a dataset, and clearly worse for hardly any.
- The dataset fits well, and a single pair fits only in another reading.
- Nearly every pair fits well, and one with long outlines does not fit at all.

It cannot see a shift by one among video frames that hardly differ, a symmetric mask that is mirrored, or outlines that
do not show at this size. [The benchmarks](../benchmarks.md) give its rates on public datasets.

## How to fix it

Look at the two overlays in the HTML report (`--html report.html`). If the other reading is right for a flip or a turn,
`mmseg-guard fix --unsafe` writes turned copies of that dataset's masks. Otherwise rename or export the masks again.
"""

from __future__ import annotations

import statistics
from typing import Iterator, NamedTuple, Sequence

from mmseg_guard.common.wording import count, listing
from mmseg_guard.core.dataset import DatasetSpec, splits_text
from mmseg_guard.core.edits import Fix, TurnMasks
from mmseg_guard.core.findings import WARNING, Finding
from mmseg_guard.core.images import Comparison
from mmseg_guard.data.image_stats import Decoded, DecodedPairs, ImageSample
from mmseg_guard.labels.turns import Turn
from mmseg_guard.rules.catalog import check

# All in standard deviations of luck. A reading is clearly better where it fits, and gains this much.
_FITS, _GAIN = 4, 3
# For a single pair, which is one chance among thousands, the bar is higher.
_FITS_WELL, _NO_FIT = 10, 2.5
_FEWEST_PAIRS, _LEAST_SHARE, _FEWEST_TO_COMPARE = 3, 0.25, 10
_TURNS = list(Turn)
# The readings, by position: the turns, then the neighbours.
_READINGS = [*(f'the mask {turn.value}' for turn in _TURNS), 'the mask of the file before', 'the mask of the next file']
_LOOK = 'look at the overlays in the HTML report (--html report.html)'
_EFFECT = 'the model cannot learn from these pairs, and they lower its scores'


class _Scored(NamedTuple):
    entry: Decoded
    chance: float
    own: float
    others: tuple[float, ...]

    def favours(self, reading: int) -> bool:
        return self.others[reading] >= max(_FITS, self.own + _GAIN)

    def example(self, reading: int | None) -> Comparison:
        pair = self.entry.pair
        if reading is None:
            return Comparison(pair.mask, pair.image)
        turn = _TURNS[reading] if reading < len(_TURNS) else None
        mask = pair.mask if turn else self.entry.neighbours[reading - len(_TURNS)]
        return Comparison(pair.mask, pair.image, other_title=_READINGS[reading], other_mask=mask, other_turn=turn)


def _scores(sample: ImageSample) -> list[_Scored]:
    fits = [(entry, pixels.fit) for entry, pixels in sample.measured if pixels.fit and not pixels.is_the_mask]
    return [
        _Scored(entry, chance, own / chance, tuple(score / chance for score in turned + neighbours))
        for entry, (chance, own, turned, neighbours) in fits
    ]


def _suits(scores: Sequence[_Scored], reading: int, fewest: int) -> bool:
    """Whether a whole dataset is better read in this way."""
    wins = sum(score.favours(reading) for score in scores)
    losses = sum(score.own >= max(_FITS, score.others[reading] + _GAIN) for score in scores)
    return wins >= max(fewest, _LEAST_SHARE * len(scores)) and losses <= wins / 10


def _best_reading(scores: Sequence[_Scored]) -> int | None:
    suited = [reading for reading in range(len(_READINGS)) if _suits(scores, reading, _FEWEST_PAIRS)]
    return max(suited, key=lambda reading: sum(score.others[reading] for score in scores), default=None)


def _splits(datasets: Sequence[DatasetSpec]) -> str:
    return f'{splits_text(datasets)} masks' if datasets[0].steps else 'masks'


def _whole_datasets(reading: int, scored: dict[DatasetSpec, list[_Scored]]) -> Finding:
    datasets, scores = list(scored), list({s.entry.pair: s for scores in scored.values() for s in scores}.values())
    winners = sorted((s for s in scores if s.favours(reading)), key=lambda s: s.own - s.others[reading])
    own, other = statistics.median(s.own for s in scores), statistics.median(s.others[reading] for s in scores)
    custom = listing(dict.fromkeys(name for dataset in datasets for name in dataset.custom_code))
    fix = None
    if reading >= len(_TURNS):
        advice = f'{_LOOK}\nif the other reading is right, the names are off by one: rename the masks'
    else:
        advice = f'{_LOOK}\nif the other reading is right, save each mask {_TURNS[reading].value}'
        edits = tuple(TurnMasks(dataset.key, _TURNS[reading]) for dataset in datasets)
        fix = None if custom else Fix(f'write the {_splits(datasets)} {_TURNS[reading].value}', False, edits)
    return Finding(
        'mask-misaligned',
        WARNING,
        f'the {_splits(datasets)} do not fit their images',
        f'{advice}\nif {custom} corrects this already, silence the code' if custom else advice,
        tuple(score.entry.pair.mask for score in winners),
        found=f'{_READINGS[reading]} fits clearly better in {len(winners):,} of {count(len(scores), "pair")} compared\n'
        f'the usual score is {other:.0f} that way, and {round(own)} as they are; luck gives up to {_GAIN}',
        effect=_EFFECT,
        examples=tuple(score.example(reading) for score in winners[:3]),
        fix=fix,
        cause=_READINGS[reading],
    )


def _odd_pairs(scores: Sequence[_Scored]) -> Iterator[tuple[_Scored, int | None]]:
    """Those that do not fit, in a dataset that does, each with a reading that fits."""
    best = sorted(max(score.own, *score.others) for score in scores)
    # Where objects are small or faint, some pairs fit badly and some readings are lucky.
    if len(scores) < _FEWEST_TO_COMPARE or best[len(best) // 2] < _FITS_WELL or best[len(best) // 10] < _FITS + 1:
        return
    usual = statistics.median(score.own * score.chance for score in scores)
    nearly_all_fit = sorted(score.own for score in scores)[len(scores) // 10] >= _FITS_WELL
    for score in scores:
        reading = max(range(len(_READINGS)), key=score.others.__getitem__)
        if score.others[reading] >= max(_FITS_WELL, 3 * score.own):
            yield score, reading
        elif nearly_all_fit and score.own < _NO_FIT and usual / score.chance >= _FITS_WELL:
            yield score, None


def _single_pairs(odd: Sequence[tuple[_Scored, int | None]], compared: int) -> Finding:
    readings = [_READINGS[reading] for _, reading in odd if reading is not None]
    better = [f'\n{words} fits {readings.count(words):,} of them' for words in dict.fromkeys(readings)]
    return Finding(
        'mask-misaligned',
        WARNING,
        'some masks do not fit their images, in a dataset whose other masks do',
        f'{_LOOK}\nif they are wrong, correct these masks or take them out of the dataset',
        tuple(score.entry.pair.mask for score, _ in odd),
        found=f'{len(odd):,} of {count(compared, "pair")} compared{"".join(better[:3])}',
        effect=_EFFECT,
        examples=tuple(score.example(reading) for score, reading in odd[:3]),
        cause='single pairs',
    )


@check(DecodedPairs, 'how masks fit their images', symptom_of=['size-mismatch', 'lossy-mask', 'exif-rotation'])
def find_misfits(pairs: DecodedPairs) -> Iterator[Finding]:
    scored = {sample.dataset: _scores(sample) for sample in pairs.samples}
    best = {dataset: _best_reading(scores) for dataset, scores in scored.items()}
    for reading in sorted({reading for reading in best.values() if reading is not None}):
        # A small split needs less evidence for the fault that a large one has shown.
        alike = [
            key for key in scored if best[key] == reading or (best[key] is None and _suits(scored[key], reading, 1))
        ]
        yield _whole_datasets(reading, {dataset: scored.pop(dataset) for dataset in alike})
    odd = {score.entry.pair: (score, reading) for scores in scored.values() for score, reading in _odd_pairs(scores)}
    if odd:
        yield _single_pairs(list(odd.values()), len({s.entry.pair for scores in scored.values() for s in scores}))


@check(DecodedPairs, 'how masks fit their images')
def find_masks_used_as_images(pairs: DecodedPairs) -> Iterator[Finding]:
    for sample in pairs.samples:
        same = [entry.pair for entry, pixels in sample.measured if pixels.is_the_mask]
        key = sample.dataset.layout.keys.get('image_folder')
        if 2 * len(same) > sum(pixels.fit is not None for _, pixels in sample.measured):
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
