"""The frozen ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import inputs
from .program import Program, batches


@dataclass(frozen=True, eq=False)
class Model:
    """A weighted mean of programs."""

    program: Program
    weights: np.ndarray
    n_features: int
    feature_names: tuple[str, ...] | None = None

    def predict(self, X: Any) -> np.ndarray:
        X = inputs.features(X, self.n_features, self.feature_names)
        return np.concatenate([self.weights @ self.program.outputs(rows) for rows in batches(X)])
