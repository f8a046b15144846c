"""PyMC's full-rank ADVI, driven until it has converged."""

import pymc as pm

from exactpost.mcmc.engine import Output, Request
from exactpost.mcmc.variational.fitting import converge


def run(model: pm.Model, request: Request) -> Output:
    return converge(model, request, full_rank=True)
