"""What a fitted mutation knows of an individual's errors, as it takes step after step."""

import numpy as np

from ..engine import fitting
from ..engine.rng import uniforms

_RIDGE = 1.0  # in rows


class Squares:
    """For regression. `outputs` has one vector, and `weights` are 1 on average over the sample."""

    def __init__(self, outputs: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
        self.residual, self.weights = target - outputs[0], weights
        self.total = weights.sum()

    def problem(self, rng: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The residual to search a term for, weights that sum to 1, and the ridge beside them."""
        return self.residual, self.weights / self.total, _RIDGE / self.total

    def step(self, term: np.ndarray, rate: float) -> np.ndarray:
        """Move along a term; return a slope and an intercept for each output."""
        line = fitting.step(term, self.residual, self.weights, _RIDGE / self.total, rate)
        return np.array(line)[:, None]


class LogLoss:
    """For classification. `outputs` has each class's logits, and `target` numbers the classes."""

    def __init__(self, outputs: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
        self.logits, self.labels, self.weights = outputs.copy(), target, weights
        self.ratios, self.curvatures = np.empty((2, *outputs.shape))
        self._linearise()

    def _linearise(self) -> None:
        fitting.newton(self.logits, self.labels, self.weights, self.ratios, self.curvatures)

    def problem(self, rng: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """That of one class, drawn in proportion to how unsure it is."""
        totals = self.curvatures.sum(axis=1)
        k = np.searchsorted(totals.cumsum()[:-1], uniforms(rng, 1)[0] * totals.sum())
        return self.ratios[k], self.curvatures[k] / totals[k], _RIDGE / totals[k]

    def step(self, term: np.ndarray, rate: float) -> np.ndarray:
        rate *= 1.5 * (1 - 1 / len(self.logits))  # all classes move, and only differences count
        lines = fitting.newton_step(term, self.logits, self.ratios, self.curvatures, _RIDGE, rate)
        self._linearise()
        return lines
