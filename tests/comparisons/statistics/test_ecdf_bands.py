from itertools import product

import numpy as np
import pytest

from exactpost.comparisons.statistics.ecdf_bands import chance_of_leaving, simultaneous_band


def test_chance_of_leaving_matches_a_full_enumeration():
    least, most = np.array([1, 2, 4, 6]), np.array([3, 4, 6, 6])
    counts = np.array([np.bincount(cells, minlength=4) for cells in product(range(4), repeat=6)])
    running = counts.cumsum(1)
    exact = ((running < least) | (running > most)).any(1).mean()
    assert chance_of_leaving(6, least, most) == pytest.approx(exact)


@pytest.mark.parametrize(("draws", "cells"), [(200, 20), (4000, 100)])
def test_the_band_is_left_as_often_as_stated(draws, cells):
    least, most = simultaneous_band(draws, cells, 0.05)
    running = np.random.default_rng(0).multinomial(draws, [1 / cells] * cells, 20_000).cumsum(1)
    assert 0.04 < ((running < least) | (running > most)).any(1).mean() < 0.055
