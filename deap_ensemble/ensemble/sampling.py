"""Drawing a population's rows."""

from numbers import Real
from typing import Any

import numpy as np

from ..model import inputs
from ..population.sample import Data, Sample


def draw(data: Data, sample: Any, rng: np.random.Generator) -> Sample:
    """Rows whose own weight is 0 are never drawn."""
    rows, counts = np.flatnonzero(data.weights), np.zeros(len(data.weights))
    if isinstance(sample, str) and sample == "bootstrap":
        counts += np.bincount(rng.choice(rows, len(rows)), minlength=len(counts))
    elif isinstance(sample, str) and sample == "all":
        counts[rows] = 1
    elif isinstance(sample, Real) and 0 < float(sample) <= 1:
        counts[rng.choice(rows, max(1, round(float(sample) * len(rows))), replace=False)] = 1
    elif np.ndim(sample) == 1:
        counts = inputs.per_row(sample, "sample", len(counts))
        if counts.min() < 0 or not counts[rows].any():
            raise ValueError("the row weights in sample must not be negative, nor all zero")
    else:
        raise ValueError(
            "sample must be 'bootstrap', 'all', a fraction above 0 and up to 1, or a weight for "
            f"each row, not {sample!r}"
        )
    return of(data, counts * data.weights)


def of(data: Data, row_weights: np.ndarray) -> Sample:
    row_weights.flags.writeable = False
    return Sample(data, row_weights)
