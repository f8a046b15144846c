"""A special function that SciPy has only in a form that overflows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from exactpost.arrays import Array


def log_rising(start: ArrayLike, steps: ArrayLike) -> Array:
    """log Γ(start + steps) - log Γ(start), accurate also for a huge `start`."""
    return np.asarray(special.gammaln(steps) - special.betaln(start, steps))
