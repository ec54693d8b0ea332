"""Judging members on the rows that they did not train on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .member import Member


def groups(manager: Any) -> dict[int, list[Member]]:
    found: dict[int, list[Member]] = {}
    for member in manager.members:
        found.setdefault(member.group, []).append(member)
    return found


def left_out(manager: Any, member: Member) -> tuple[np.ndarray, np.ndarray]:
    """A member's left-out rows, and its residuals there.

    Outputs are held within the target's range, so that one blow-up does not outweigh all else.
    """
    rows = np.flatnonzero((member.sample == 0) & (manager.sample_weight > 0))
    if not len(rows):
        raise ValueError(
            f"member {member.index} has no left-out rows to be judged on; "
            "add it with a bootstrap or a fraction as its sample"
        )
    y = manager.y
    return rows, member.semantics[rows].clip(y.min(), y.max()) - y[rows]


def squared_error(manager: Any, member: Member) -> float:
    """The weighted sum over its left-out rows."""
    rows, residuals = left_out(manager, member)
    return float((manager.sample_weight[rows] * residuals.T**2).sum())


def pooled_residuals(manager: Any, members: Sequence[Member]) -> np.ndarray:
    """For each row, the mean residual of the members that left it out; NaN if none did."""
    total, count = np.zeros(manager.y.shape), np.zeros(manager.y.shape)
    for member in members:
        rows, residuals = left_out(manager, member)
        total[rows] += residuals
        count[rows] += 1
    return np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
