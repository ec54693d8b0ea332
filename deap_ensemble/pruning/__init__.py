"""Pruning rules. Each is a callback: pass an instance to `manager.register`."""

from .auto import Auto
from .published import Correlation, Entropy, Half, Pairwise, Random

__all__ = ["Auto", "Correlation", "Entropy", "Half", "Pairwise", "Random"]
