"""Dot products of the vectors at some pointers."""

from typing import Any

from .jit import pointer, reduction


@reduction
def dot(a: Any, b: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@reduction
def four_dots(x: Any, rows: Any, width: int) -> tuple[float, float, float, float]:
    """With four consecutive rows, reading `x` once."""
    a = b = c = d = 0.0
    second, third, fourth = pointer(rows, width), pointer(rows, 2 * width), pointer(rows, 3 * width)
    for i in range(width):
        a += x[i] * rows[i]
        b += x[i] * second[i]
        c += x[i] * third[i]
        d += x[i] * fourth[i]
    return a, b, c, d
