"""The choice of hard batches, on random sets of sizes."""

import random

import pytest

from mmseg_guard.data.hard_batches import SplitFacts
from mmseg_guard.rehearsal.cases import evaluation_cases, extreme_cases, read_epoch


def random_split(seed):
    draw = random.Random(seed)
    sizes = [(8 * draw.randint(4, 40), 8 * draw.randint(4, 40)) for _ in range(draw.randint(8, 200))]
    return draw, sizes


def samples_in(cases):
    return [pick.sample for case in cases for pick in case.picks]


@pytest.mark.parametrize('seed', range(10))
def test_six_batches_hold_the_odd_side_and_the_extremes_and_the_rest_is_counted(seed):
    draw, sizes = random_split(seed)
    odd = draw.randrange(len(sizes))
    sizes[odd] = (sizes[odd][0], sizes[odd][1] + 1)
    chosen, left = evaluation_cases([[sample] for sample in range(len(sizes))], SplitFacts(sizes, sizes), 6)
    tried = {sizes[sample] for sample in samples_in(chosen)}
    areas = [width * height for width, height in sizes]
    assert sizes[odd] in tried
    assert {min(areas), max(areas)} <= {width * height for width, height in tried}
    assert (len(chosen), left) == (6, len(set(sizes) - tried))


@pytest.mark.parametrize('seed', range(10))
def test_no_batch_is_made_that_the_loader_could_not_make(seed):
    draw, sizes = random_split(seed)
    facts, size = SplitFacts(sizes, sizes), draw.randint(2, 4)
    batches = [tuple(range(len(sizes)))[start : start + size] for start in range(0, len(sizes), size)]
    assert all(tuple(samples_in([case])) in batches for case in evaluation_cases(batches, facts, 6)[0])
    for case in extreme_cases(read_epoch(batches, len(batches), 1000), facts, size):
        assert len(set(samples_in([case]))) == size, case.what
