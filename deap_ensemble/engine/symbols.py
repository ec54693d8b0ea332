"""What the nodes of a graph mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .operations import CODES, SLOW, arity

# Instructions beyond the operations: deliver a result, name an argument, call Python.
EMIT, ARGUMENT, CALL = -1, -2, -3


class Step(NamedTuple):
    """One operation of a symbol. Operands number the symbol's inputs, then its earlier steps."""

    operation: str
    operands: tuple[int, ...] = ()
    value: float | None = None  # None stands for the node's own


@dataclass(frozen=True)
class Symbol:
    """A kind of node: a column of the data, steps on its children or column, or a Python call."""

    name: str
    arity: int = 0
    steps: tuple[Step, ...] = ()
    column: int = -1
    function: Callable[..., np.ndarray] | None = None

    @classmethod
    def of(cls, operation: str, name: str | None = None) -> "Symbol":
        count = arity(operation)
        return cls(name or f"<{operation}>", count, (Step(operation, tuple(range(count))),))


_SYMBOL = np.dtype(
    [("arity", "i4"), ("column", "i4"), ("first", "i4"), ("stop", "i4"), ("slow", "?")], align=True
)
_STEP = np.dtype(
    [("code", "i4"), ("a", "i4"), ("b", "i4"), ("c", "i4"), ("value", "f8"), ("fixed", "?")],
    align=True,
)


class Recipes(NamedTuple):
    """Symbols as kernels read them: each owns the steps from `first` to `stop`."""

    symbols: np.ndarray
    steps: np.ndarray


def tabulate(symbols: Sequence[Symbol]) -> Recipes:
    rows, steps = [], list[tuple]()
    for index, symbol in enumerate(symbols):
        first = len(steps)
        if symbol.function is not None:
            steps += [(ARGUMENT, k, -1, -1, 0.0, True) for k in range(symbol.arity)]
            steps += [(CALL, -1, -1, -1, index, True)]
        for operation, operands, value in symbol.steps:
            padded = (*operands, -1, -1, -1)[:3]
            steps += [(CODES[operation], *padded, value or 0.0, value is not None)]
        slow = symbol.function is not None or any(step.operation in SLOW for step in symbol.steps)
        rows.append((symbol.arity, symbol.column, first, len(steps), slow))
    return Recipes(np.array(rows, _SYMBOL), np.array(steps, _STEP))
