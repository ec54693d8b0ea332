"""Pruned ensembles of syntax-based and geometric semantic genetic programming, for DEAP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import callbacks, datasets, gsgp, paper, pruning, stgp
from .ensemble.manager import EnsembleManager
from .model.model import load
from .population.primitives import primitive_set

if TYPE_CHECKING:
    from .estimators.regressor import GPEnsembleRegressor

__all__ = [
    "EnsembleManager",
    "GPEnsembleRegressor",
    "callbacks",
    "datasets",
    "gsgp",
    "load",
    "paper",
    "primitive_set",
    "pruning",
    "stgp",
]
_ESTIMATORS = {"GPEnsembleRegressor": "regressor"}


def __getattr__(name: str) -> Any:
    """Importing scikit-learn takes a second, so it waits until an estimator is asked for."""
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".estimators.{_ESTIMATORS[name]}", __name__), name)
