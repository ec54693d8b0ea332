"""Pruning rules. Each is a callback: pass an instance to `manager.register`."""

from .published import Correlation, Entropy, Half, Pairwise, Random

__all__ = ["Correlation", "Entropy", "Half", "Pairwise", "Random"]
