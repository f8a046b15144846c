"""PyMC models and inference engines. Nothing here knows an exact answer."""
