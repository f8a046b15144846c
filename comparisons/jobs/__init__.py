"""Running many jobs on local cores or a Dask cluster, so that none is lost or run twice."""

from exactpost.comparisons.jobs.job import Job, Outcome, seed_for
from exactpost.comparisons.jobs.running import run_jobs

__all__ = ["Job", "Outcome", "run_jobs", "seed_for"]
