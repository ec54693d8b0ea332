"""The frozen ensemble."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import archive, export, inputs, storage
from .program import Program, batches

VERSION = 1


class Scaling(NamedTuple):
    """Programs work on `(value - mean) / spread`."""

    mean: Any = 0.0
    spread: Any = 1.0


class Formula(NamedTuple):
    """A model that is small enough to read, and its error on rows that it was not fitted to."""

    model: "Model"
    error: float

    def __str__(self) -> str:
        return export.text(self.model.to_sympy())


@dataclass(frozen=True, eq=False)
class Model:
    """The weighted mean of some members' outputs. It holds no training row.

    If it has `bounds`, each member is first held within them, and within the range of the others.
    """

    program: Program
    weights: np.ndarray
    n_features: int
    feature_names: tuple[str, ...] | None = None
    features: Scaling = Scaling()
    target: Scaling = Scaling()
    bounds: tuple[float, float] | None = None
    formula: Formula | None = None

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `return_std`, also the weighted standard deviation among the members."""
        means, deviations = [], []
        for outputs in self._member_outputs(X):
            means.append(self._average(outputs))
            if return_std:
                deviations.append(np.sqrt(self._average((outputs - means[-1]) ** 2)))
        prediction = np.concatenate(means)
        prediction *= self.target.spread
        prediction += self.target.mean
        if return_std:
            return prediction, np.concatenate(deviations) * self.target.spread
        return prediction

    def _member_outputs(self, X: Any) -> Iterator[np.ndarray]:
        for rows in batches(inputs.features(X, self.n_features, self.feature_names)):
            with np.errstate(over="ignore"):
                outputs = self.program.outputs((rows - self.features.mean) / self.features.spread)
            yield outputs if self.bounds is None else export.restrain(outputs, *self.bounds)

    def _average(self, outputs: np.ndarray) -> np.ndarray:
        # One member after another, so that a row's result does not depend on the other rows.
        total = np.zeros(outputs.shape[1:])
        for weight, output in zip(self.weights, outputs, strict=True):
            total += weight * output if weight else 0.0
        return total

    def to_numpy(self) -> str:
        """The source of a module that needs only NumPy, and whose `predict(X)` equals this one's."""
        return export.numpy_source(self)

    def to_sympy(self) -> Any:
        """One SymPy expression over symbols named after the columns, or `x0`, `x1` and so on."""
        return export.expression(self)

    def save(self, path: archive.FilePath) -> None:
        """Write a file for `deap_ensemble.load`, whole or not at all."""
        archive.write(path, "model", VERSION, _dump(self))


def load(path: archive.FilePath, pset: Any = None) -> Model:
    """Read a saved model. `pset` supplies any primitives that run in Python."""
    content = archive.read(path, "model", VERSION)
    try:
        return _load(content, pset)
    except storage.WrongPrimitive as error:
        raise ValueError(f"{path} {error}") from None
    except archive.MALFORMED as error:
        raise archive.damaged(path, "model", error) from None


def _dump(model: Model) -> dict[str, Any]:
    formula = model.formula
    return {
        "program": storage.dump(model.program),
        "weights": model.weights,
        "n_features": model.n_features,
        "feature_names": model.feature_names,
        "features": [np.asarray(part, float) for part in model.features],
        "target": list(model.target),
        "bounds": model.bounds,
        "formula": formula and {"model": _dump(formula.model), "error": formula.error},
    }


def _load(content: dict[str, Any], pset: Any) -> Model:
    n_features, names = operator.index(content["n_features"]), content["feature_names"]
    weights = inputs.numbers(content["weights"], "weights")
    if weights.ndim != 1 or weights.min() < 0 or not np.isclose(weights.sum(), 1):
        raise ValueError("its weights are not shares of 1")
    if names is not None and [type(name) for name in names] != [str] * n_features:
        raise ValueError("its column names do not match its columns")
    scaling = Scaling(*(inputs.numbers(part, "scaling") for part in content["features"]))
    if any(part.shape not in ((), (n_features,)) for part in scaling) or not np.all(scaling.spread):
        raise ValueError("its scaling does not match its columns")
    bounds, formula = content["bounds"], content["formula"]
    return Model(
        storage.load(content["program"], n_features, len(weights), pset),
        weights,
        n_features,
        names and tuple(names),
        scaling,
        Scaling(*_pair(content["target"])),
        bounds and _pair(bounds),
        formula and Formula(_load(formula["model"], pset), float(formula["error"])),
    )


def _pair(values: Any) -> tuple[float, float]:
    first, second = inputs.numbers(values, "a pair").tolist()
    return float(first), float(second)
