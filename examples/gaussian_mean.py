"""A closed form against PyMC's NUTS, on a model and data of your own."""

import numpy as np
import pymc as pm

from exactpost import compare
from exactpost.analytic import GaussianMean

noise, prior = np.array([[600.0, 100.0], [100.0, 400.0]]), 1000.0 * np.eye(2)
points = np.random.default_rng(0).multivariate_normal([25, 50], noise, size=50)

exact = GaussianMean(cov=noise, prior_mean=[0, 0], prior_cov=prior).posterior(points)
with pm.Model():
    pm.MvNormal("y", pm.MvNormal("mu", np.zeros(2), prior), noise, observed=points)
    trace = pm.sample(chains=4, cores=1, random_seed=1, progressbar=False)

print(compare(trace, exact))
