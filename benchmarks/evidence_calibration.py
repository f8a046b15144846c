"""The false alarms of `calibrate`, and how many simulations it needs to catch a fault.

The samplers are those of the tests, whose faults are known. With `--nuts`, real NUTS runs instead.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from known_calibrations import Sampler, judged, summaries

from exactpost.comparisons.calibration.calibrating import calibrate

LOOSE_ALPHA = 0.05  # at which a few hundred repeats can show an excess
SIZES = (5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500, 2000, 3000, 5000)
POOL, TRIALS, POWER = 10_000, 30, 0.9


def false_alarms() -> Iterator[str]:
    yield f"| right sampler | simulations | repeats | fails at alpha {LOOSE_ALPHA}: ranks | exact |"
    yield "|---|--:|--:|--:|--:|"
    cases = {
        "independent draws": (Sampler(), 100, 500),
        "autocorrelation 0.5, and 30% of draws repeated": (Sampler(rho=0.5, stay=0.3), 100, 500),
    }
    for seed, (name, (sampler, simulations, repeats)) in enumerate(cases.items()):
        rng, alarms = np.random.default_rng(seed), np.zeros(2, int)
        for _ in range(repeats):
            fits = list(summaries(sampler, simulations, rng))
            alarms += [judged(fits, LOOSE_ALPHA, way).verdict == "fail" for way in (False, True)]
        yield f"| {name} | {simulations} | {repeats} | {alarms[0]} | {alarms[1]} |"


def simulations_needed() -> Iterator[str]:
    yield f"| to get, {POWER:.0%} of the time | with ranks | with the exact posterior |"
    yield "|---|--:|--:|"
    cases = {
        "pass for a right sampler": (Sampler(rho=0.3), "pass"),
        "fail for a bias of 0.2 sd": (Sampler(rho=0.3, bias=0.2), "fail"),
        "fail for an sd 10% too small": (Sampler(rho=0.3, scale=0.9), "fail"),
        "fail for a lost correlation of 0.67": (Sampler(rho=0.3, factorised=True), "fail"),
        "fail for draws from the prior": (Sampler(prior=True), "fail"),
    }
    for seed, (name, (sampler, verdict)) in enumerate(cases.items()):
        rng = np.random.default_rng(seed)
        pool = np.array(list(summaries(sampler, POOL, rng)))
        ranks, exact = (_fewest(pool, verdict, way, rng) for way in (False, True))
        yield f"| {name} | {ranks} | {exact} |"


def _fewest(pool: np.ndarray, verdict: str, exact: bool, rng: np.random.Generator) -> str:
    for size in SIZES:
        misses = 0
        for _ in range(TRIALS):
            misses += judged(rng.choice(pool, size, replace=False), exact=exact).verdict != verdict
            if misses > round((1 - POWER) * TRIALS):
                break
        else:
            return f"{size:,}"
    return f"over {SIZES[-1]:,}"


def real_nuts() -> Iterator[str]:
    for exact in (True, False):
        result = calibrate("gaussian-mean", simulations=20_000, draws=200, tune=200, exact=exact)
        least = min(check.p_value for check in result.checks)
        yield f"{result.verdict} (least p {least:.2g}). {result.reason}"


if __name__ == "__main__":
    for part in [real_nuts] if "--nuts" in sys.argv else [false_alarms, simulations_needed]:
        for line in part():
            print(line, flush=True)
        print()
