"""Checking the arrays that users pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def numbers(values: Any, name: str) -> np.ndarray:
    """Finite float64 values, or an error that says what is there instead."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} have different lengths") from None
    if array.dtype.kind in "OUS":
        for position, cell in np.ndenumerate(array):
            if isinstance(cell, str | bytes):
                raise ValueError(
                    f"{name} has text, {str(cell)!r}, {_at(position)}; encode it first"
                )
    elif array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        array = array.astype(np.float64, copy=False)
    except TypeError as error:
        raise ValueError(f"{name} has a missing or non-numeric value: {error}") from None
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        position = tuple(np.argwhere(~np.isfinite(array))[0])
        found = "NaN" if np.isnan(array[position]) else "infinity"
        raise ValueError(f"{name} has {found} {_at(position)}")
    return array


def _at(position: Sequence[int]) -> str:
    return "at " + ", ".join(f"{k} {i}" for k, i in zip(("row", "column"), position, strict=False))


def features(X: Any, n_features: int | None = None, names: Sequence[str] | None = None) -> Any:
    """A table of rows, with the expected columns if these are given."""
    found = column_names(X)
    table = numbers(X, "X")
    if table.ndim and not len(table):
        raise ValueError("X has no rows")
    if table.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and columns, not shape {table.shape}")
    if not table.shape[1]:
        raise ValueError("X has no columns")
    if n_features is not None and table.shape[1] != n_features:
        raise ValueError(f"X has {table.shape[1]} columns, but {n_features} are expected")
    if names is not None and found is not None and tuple(names) != found:
        wanted, other = next((a, b) for a, b in zip(names, found, strict=True) if a != b)
        raise ValueError(f"X has column {other!r} where training had {wanted!r}")
    return table


def per_row(values: Any, name: str, n_rows: int) -> np.ndarray:
    """One number for each row."""
    vector = numbers(values, name)
    if vector.shape[1:] == (1,):
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(f"{name} must have one number a row, not shape {vector.shape}")
    if len(vector) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(vector)}")
    return vector


def target(y: Any, n_rows: int) -> np.ndarray:
    """One number a row, or one 0/1 column a class."""
    table = numbers(y, "y")
    if table.ndim != 2 or table.shape[1] == 1:
        return per_row(table, "y", n_rows).copy()
    if not (np.isin(table, (0, 1)).all() and (per_row(table.sum(axis=1), "y", n_rows) == 1).all()):
        raise ValueError("y with several columns marks classes: each row needs one 1 and else 0s")
    return table.copy()


def weights(values: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    vector = per_row(values, name, n_rows).copy()
    if vector.min() < 0 or not vector.any():
        raise ValueError(f"the weights in {name} must not be negative, nor all zero")
    return vector


def column_names(X: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None
