"""Is a cell worse than its baseline, or was one of the two runs just lucky?

A run's error and efficiency vary from seed to seed by more than its own Monte Carlo error shows,
since adaptation and optimisation are random too. So a suspect is run again on fresh seeds. If
nothing has changed, the baseline's value is one more from the same distribution, and lies within
the repeats' prediction interval: Student's, on the log scale.
"""

from collections.abc import Sequence
from math import log, sqrt
from statistics import fmean, stdev
from typing import Literal

from scipy import special

from exactpost.comparisons.suite.results import Cell

#: A suspect gets the first number of repeats in all, and the second if those leave it open.
REPEATS = (6, 24)
#: What is worse by less than this factor is no regression, however sure.
LEAST_FACTOR = 1.2
# Added to an error before its logarithm is taken, so that one near zero is no outlier.
_NEGLIGIBLE_ERROR = 0.05
_WORTH_MORE_REPEATS = 1.5  # t


def badness(cell: Cell) -> dict[str, float]:
    """Each measure of a cell, on a log scale on which more is worse."""
    errors = {name: log(error + _NEGLIGIBLE_ERROR) for name, error in cell.errors.items()}
    return errors | {name: -log(value) for name, value in cell.efficiency.items()}


def suspects(before: Cell, now: Cell) -> list[str]:
    """The measures that look worse. A cell that does not fail has no error to speak of."""
    old, new = badness(before), badness(now)
    asked = new if now.verdict in ("fail", "approximate") else now.efficiency
    return [name for name in asked if name in old and new[name] - old[name] > log(LEAST_FACTOR)]


def judge(
    before: float, repeats: Sequence[float], level: float
) -> Literal["worse", "open", "same"]:
    """Says "worse" at most `level` of the time over all stages, if nothing has changed."""
    if len(repeats) < 2:
        return "open"
    rise = fmean(repeats) - before
    noise = stdev(repeats) * sqrt(1 + 1 / len(repeats))
    if rise <= max(log(LEAST_FACTOR), _WORTH_MORE_REPEATS * noise):
        return "same"
    critical = -special.stdtrit(len(repeats) - 1, level / len(REPEATS))
    return "worse" if rise > critical * noise else "open"
