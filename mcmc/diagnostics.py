"""ArviZ's convergence diagnostics. They are shown to the user, and decide nothing."""

import numpy as np
from arviz_stats.base import array_stats

from exactpost.arrays import Values


def convergence(draws: Values) -> dict[str, float]:
    """The least bulk ESS and the greatest R-hat of any component (Vehtari et al. 2021)."""

    def of_all(diagnostic: str) -> list[float]:
        compute = getattr(array_stats, diagnostic)
        found = [np.ravel(compute(value, chain_axis=0, draw_axis=1)) for value in draws.values()]
        return [float(value) for value in np.concatenate(found) if not np.isnan(value)]

    return {"ess": min(of_all("ess"), default=np.nan), "r_hat": max(of_all("rhat"), default=np.nan)}
