"""Reading a PyMC model's graph: which part is Gaussian, and the rest as plain NumPy."""
