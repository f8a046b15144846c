"""pymc-extras' Pathfinder (Zhang et al. 2022)."""

import pymc as pm
from pymc_extras import fit_pathfinder

from exactpost.mcmc.engine import Output, Request
from exactpost.mcmc.sampling import posterior_of


def run(model: pm.Model, request: Request) -> Output:
    trace = fit_pathfinder(
        model=model,
        num_paths=request.chains,
        num_draws_per_path=request.draws,
        num_draws=request.draws,
        random_seed=request.seed,
        cores=1,
        progressbar=False,
    )
    return Output(posterior_of(trace, request))
