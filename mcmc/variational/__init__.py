"""Driving PyMC's ADVI objective to its maximum, and measuring how near it came."""
