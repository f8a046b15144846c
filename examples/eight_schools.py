"""The eight schools (Rubin 1981), sampled in two forms and held against the exact posterior.

The forms have the same posterior. In the centred one NUTS cannot enter the funnel where `tau` is
small, so it overstates `tau`. Each chain runs at PyMC's defaults. Many of them measure that bias
better than a few long ones, which now and then stick in the funnel's mouth.

Run it with `python examples/eight_schools.py [CHAINS]`.
"""

import sys

import numpy as np
import pymc as pm

from exactpost import compare, exact_posterior

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
STANDARD_ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])


def eight_schools(centred: bool) -> pm.Model:
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, STANDARD_ERRORS, observed=EFFECTS)
    return model


def main(chains: int = 48) -> dict[str, str]:
    verdicts = {}
    for form in "centred", "non-centred":
        model = eight_schools(centred=form == "centred")
        exact = exact_posterior(model)
        trace = pm.sample(chains=chains, model=model, random_seed=1, progressbar=False)
        result = compare(trace, exact)
        tau = next(c for c in result.checks if (c.parameter, c.statistic) == ("tau", "mean"))
        narrow = np.mean(result.draws["tau"] < 0.5)
        print(f"\n{form}: {result.verdict}. {result.reason}")
        print(f"  mean of tau:  {tau.found:.3f} ± {tau.error:.3f}, exactly {tau.expected:.3f}")
        print(f"  P(tau < 0.5): {narrow:.3f}, exactly {exact.marginal('tau').cdf(0.5):.3f}")
        verdicts[form] = str(result.verdict)
    return verdicts


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
