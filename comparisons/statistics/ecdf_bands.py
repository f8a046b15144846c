"""Simultaneous bands for the ECDF of uniform draws or ranks (Säilynoja et al. 2022)."""

from functools import lru_cache

import numpy as np
from scipy import stats

from exactpost.arrays import Array


@lru_cache(maxsize=64)
def simultaneous_band(draws: int, cells: int, alpha: float) -> tuple[Array, Array]:
    """The least and most of `draws` uniform values that may lie in the first 1, 2, ... `cells`.

    The cells are equally likely: slices of (0, 1), or ranks. The counts leave the band somewhere
    with probability at most `alpha`, and it is the narrowest band of equal pointwise levels to
    do so.
    """
    shares = np.arange(1, cells + 1) / cells

    def band(level: float) -> tuple[Array, Array]:
        least, most = (
            stats.binom.ppf(level / 2, draws, shares),
            stats.binom.isf(level / 2, draws, shares),
        )
        return least.astype(int), most.astype(int)

    safe, bold = alpha / cells, alpha  # Bonferroni's level, and the pointwise one
    for _ in range(10):
        level = (safe * bold) ** 0.5
        if chance_of_leaving(draws, *band(level)) <= alpha:
            safe = level
        else:
            bold = level
    return band(safe)


def chance_of_leaving(draws: int, least: Array, most: Array) -> float:
    """The exact chance that the running count of uniform draws in equal cells leaves a band.

    Multinomial counts are independent Poisson counts given their total, so each cell is one
    convolution.
    """
    arrivals = stats.poisson.pmf(
        np.arange((most - np.r_[0, least[:-1]]).max() + 1), draws / len(least)
    )
    inside, lowest = np.ones(1), 0
    for low, high in zip(least, most, strict=True):
        inside, lowest = np.convolve(inside, arrivals)[low - lowest : high - lowest + 1], low
    return float(1 - inside[-1] / stats.poisson.pmf(draws, draws))
