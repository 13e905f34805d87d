import numpy as np
import pytest

from sentinel.supervised.shuffle import Shuffle


@pytest.mark.parametrize("seed", range(3))
def test_a_random_front_loses_and_repeats_no_row(seed):
    rows = np.arange(20_000.0).reshape(-1, 2)
    with Shuffle(2, seed) as shuffle:
        shuffle.add(rows)
        shuffle.finish(only_first=2000)
        block = shuffle.block(0)
    assert np.array_equal(block[np.argsort(block[:, 0])], rows)
    for half in np.split(block[:2000, 0], 2):
        assert half.mean() == pytest.approx(rows[:, 0].mean(), rel=0.1)
