"""Posteriors that are Gaussian given a few other dimensions, which are integrated numerically."""
