"""pymc-extras' Pathfinder (Zhang et al. 2022)."""

from inspect import signature

import pymc as pm
from pymc_extras import fit_pathfinder

from exactpost.mcmc.engine import Output, Request
from exactpost.mcmc.sampling import posterior_of

# A process for each path would compile the model again. The keyword changed with PyMC 6.
_IN_THIS_PROCESS = (
    {"parallel": False}
    if "parallel" in signature(fit_pathfinder).parameters
    else {"concurrent": None}
)


def run(model: pm.Model, request: Request) -> Output:
    trace = fit_pathfinder(
        model=model,
        num_paths=request.chains,
        num_draws_per_path=request.draws,
        num_draws=request.draws,
        random_seed=request.seed,
        progressbar=False,
        **_IN_THIS_PROCESS,
    )
    return Output(posterior_of(trace, request))
