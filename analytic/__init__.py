"""Exact posteriors, predictives and mean-field optima, on NumPy and SciPy alone."""
