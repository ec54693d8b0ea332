"""The engine's evaluation, for DEAP's own loops."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .kind import Kind
from .language import Language
from .operators import unwrap
from .sample import Data, Sample


def check_arguments(language: Language, data: Data) -> None:
    if language.n_features != len(data.columns):
        raise ValueError(
            f"X has {len(data.columns)} columns, but the primitive set has "
            f"{language.n_features} arguments"
        )


def whole_sample(language: Language, X: Any, y: Any) -> Sample:
    data = Data(X, y)
    check_arguments(language, data)
    return Sample(data, data.weights)


class CachedError:
    """An `evaluate` that gives the root mean squared error, and the `map` that speeds it up."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def __call__(self, individual: Any) -> tuple[float]:
        return self._evaluate([individual])[0]

    def map(self, function: Callable[..., Any], individuals: Iterable[Any]) -> list[Any]:
        """Like the builtin, but this evaluator is given all the individuals at once."""
        individuals = list(individuals)
        if unwrap(function).function is self and individuals:
            return self._evaluate(individuals)
        return list(map(function, individuals))

    def is_of(self, kind: Kind) -> bool:
        """Whether it measures the same rows as a population's manager."""
        ours, theirs = self.kind.sample.data, kind.sample.data
        return np.array_equal(ours.X, theirs.X) and np.array_equal(ours.y, theirs.y)

    def _evaluate(self, individuals: Sequence[Any]) -> list[tuple[float]]:
        self.kind.graph.tidy()
        errors = np.fmin(-self.kind.score(self.kind.encode(individuals))[1], np.inf)
        fitness = getattr(individuals[0], "fitness", None)
        if fitness is not None and fitness.weights[0] > 0:
            errors = -errors
        return [(error,) for error in errors.tolist()]
