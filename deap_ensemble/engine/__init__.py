"""Numba kernels over arrays. Nothing here imports DEAP or scikit-learn."""
