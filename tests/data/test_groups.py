"""A group's totals equal a count of every pixel, however often its sums are moved into its counters."""

import collections

import numpy as np
import pytest

from mmseg_guard.data import groups, stats
from tests.harness.folders import save_all, scan


@pytest.mark.parametrize('most', [2, 4096])
def test_totals_equal_a_count_of_every_pixel(tmp_path, monkeypatch, most):
    monkeypatch.setattr(groups, '_MOST_UNCOUNTED', most)
    monkeypatch.setattr(stats, '_OUTCOMES_REMEMBERED', 2 * most)
    random = np.random.RandomState(0)
    masks = [random.choice(random.choice(5, 2), (8, 8)).astype(np.uint8) for _ in range(60)]
    (group,) = scan(save_all(tmp_path, masks), 4, reduce_zero_label=True).run.stats[0].groups.values()
    pixels = collections.Counter(np.ravel(masks).tolist())
    assert group.pixels == pixels
    assert group.labels == {(value - 1) % 256: number for value, number in pixels.items()}
    assert {key.value: tally for key, tally in group.tallies().items()} == {
        value: (number, sum(value in mask for mask in masks)) for value, number in pixels.items()
    }
