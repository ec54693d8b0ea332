"""Pruned ensembles of syntax-based and geometric semantic genetic programming, for DEAP."""

from . import callbacks, datasets, gsgp, paper, pruning, stgp
from .ensemble.manager import EnsembleManager
from .population.primitives import primitive_set

__all__ = [
    "EnsembleManager",
    "callbacks",
    "datasets",
    "gsgp",
    "paper",
    "primitive_set",
    "pruning",
    "stgp",
]
