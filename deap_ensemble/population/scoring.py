"""Giving individuals their fitness."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .cohort import Cohort
from .kind import Kind
from .operators import supply


def _worst_where_nan(scores: np.ndarray) -> np.ndarray:
    return np.fmax(scores, -np.inf)


class Scoring:
    """The error on the population's sample, so weighted that smaller is fitter."""

    def __init__(self, kind: Kind, weights: Sequence[float]) -> None:
        self.kind = kind
        self.weights = np.array(weights, float)

    def evaluate(self, cohort: Cohort, which: np.ndarray) -> None:
        cohort.genes[which], scores = self.kind.score(cohort.genes[which])
        cohort.scores.put(which, _worst_where_nan(scores * abs(self.weights[0])))

    def merit(self, cohort: Cohort) -> np.ndarray:
        """One number each that orders them, higher being better."""
        return cohort.scores.ravel()

    def cases(self, cohort: Cohort) -> np.ndarray:
        """What lexicase selection filters by."""
        return self._row_scores(cohort)[:, self.kind.sample.rows]

    def _row_scores(self, cohort: Cohort) -> np.ndarray:
        sample = self.kind.sample
        errors = np.abs(self.kind.outputs(cohort.genes) - sample.data.y)
        errors = errors.sum(axis=2) if errors.ndim == 3 else errors
        return _worst_where_nan(np.where(sample.row_weights > 0, -errors, 0.0))


class RowScoring(Scoring):
    """For a fitness with one weight a row: each row's absolute error, 0 if it is left out."""

    def evaluate(self, cohort: Cohort, which: np.ndarray) -> None:
        cohort.scores[which] = self._row_scores(cohort.take(which)) * abs(self.weights)

    def merit(self, cohort: Cohort) -> np.ndarray:
        with np.errstate(over="ignore"):
            return -((cohort.scores / self.weights) ** 2 * self.kind.sample.row_weights).sum(axis=1)

    def cases(self, cohort: Cohort) -> np.ndarray:
        return cohort.scores[:, self.kind.sample.rows]


class UserScoring(Scoring):
    """The toolbox's own `evaluate`, through its own `map`."""

    def __init__(
        self,
        kind: Kind,
        weights: Sequence[float],
        evaluate: Callable,
        map_: Callable,
        by_case: bool,
    ) -> None:
        super().__init__(kind, weights)
        self.function = supply(evaluate, sample=kind.sample)
        self.map = map_
        self.by_case = by_case

    def evaluate(self, cohort: Cohort, which: np.ndarray) -> None:
        individuals = cohort.take(which).individuals(self.kind)
        scores = np.empty((len(which), len(self.weights)))
        for i, values in enumerate(self.map(partial(_attempt, self.function), individuals)):
            if isinstance(values, Exception):
                sound = np.isfinite(self.kind.outputs(cohort.genes[which[i : i + 1]])).all()
                if sound and not isinstance(values, OverflowError):
                    raise values  # no primitive did this
                values = np.full_like(self.weights, np.nan)
            if np.shape(values) != self.weights.shape:
                raise ValueError(
                    f"evaluate must return a tuple of {len(self.weights)}, one value for each "
                    f"weight of the fitness, not {values!r:.60}"
                )
            scores[i] = self.weights * values
        cohort.put_individuals(which, self.kind, individuals)  # a local search changes them
        cohort.scores[which] = _worst_where_nan(scores)

    def merit(self, cohort: Cohort) -> np.ndarray:
        if self.by_case or len(self.weights) == 1:
            with np.errstate(all="ignore"):
                return _worst_where_nan(cohort.scores.sum(axis=1))
        return np.unique(cohort.scores, axis=0, return_inverse=True)[1].ravel().astype(float)

    def cases(self, cohort: Cohort) -> np.ndarray:
        return cohort.scores / abs(self.weights)


def _attempt(evaluate: Callable, individual: Any) -> Any:
    try:
        return evaluate(individual)
    except (ArithmeticError, ValueError) as error:
        return error
