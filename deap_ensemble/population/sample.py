"""The training rows, and one population's share of them."""

from functools import cached_property
from typing import Any

import numpy as np

from ..engine.tape import Rows, as_columns, root_mean_square
from ..model import inputs


class Data:
    """Checked training rows, stored once for all populations."""

    def __init__(self, X: Any, y: Any, weights: Any = None) -> None:
        table = inputs.features(X)
        self.feature_names = inputs.column_names(X)
        self.y = inputs.per_row(y, "y", len(table)).copy()
        self.weights = np.ones(len(table))
        if weights is not None:
            self.weights = inputs.per_row(weights, "sample_weight", len(table)).copy()
            if self.weights.min() < 0 or not self.weights.any():
                raise ValueError("sample_weight must not be negative, nor all zero")
        self.columns = as_columns(table)

    @property
    def X(self) -> np.ndarray:
        return self.columns[:, : len(self.y)].T

    @cached_property
    def _shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def error(self, outputs: np.ndarray) -> float:
        """The root mean squared error of outputs on all rows."""
        return root_mean_square(outputs, self.y, self._shares)


class Sample:
    """The rows that one population trains on.

    Attributes
    ----------
    X, y : ndarray
        Its distinct rows.
    weights : ndarray
        How much each counts: for a bootstrap, how often it was drawn.
    rows : ndarray
        Where they are among the manager's rows.
    """

    def __init__(self, data: Data, row_weights: np.ndarray) -> None:
        self.data = data
        self.row_weights = row_weights

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.row_weights)

    @property
    def X(self) -> np.ndarray:
        return self.own_rows.columns[:, : len(self.y)].T

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.y[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        return self.row_weights[self.rows]

    @cached_property
    def all_rows(self) -> Rows:
        return Rows(self.data.columns, self.data.y, self.row_weights / self.row_weights.sum())

    @cached_property
    def own_rows(self) -> Rows:
        if self.row_weights.all():
            return self.all_rows
        return Rows(as_columns(self.data.X[self.rows]), self.y, self.weights / self.weights.sum())
