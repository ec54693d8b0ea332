"""The engine's instruction set.

Each operation is one formula in NumPy's vocabulary, over the operands `a`, `b` and `c` and the
node's own numbers `v` and `w`. The vector loops, the functions that `gp.compile` calls and the
exports are all made from these formulas.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload

from . import elementary

FORMULAS = {
    "constant": "v",
    "affine": "v * (a - w)",
    "positive": "a",
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b",
    "power": "power(a, b)",
    "negative": "-a",
    "absolute": "absolute(a)",
    "minimum": "minimum(a, b)",
    "maximum": "maximum(a, b)",
    "floor": "floor(a)",
    "sqrt": "sqrt(a)",
    "exp": "exp(a)",
    "log": "log(a)",
    "sin": "sin(a)",
    "cos": "cos(a)",
    "tan": "tan(a)",
    "tanh": "tanh(a)",
    "arctan": "arctan(a)",
    "less": "where(a < b, 1, 0)",
    "less_equal": "where(a <= b, 1, 0)",
    "equal": "where(equal(a, b), 1, 0)",
    "where": "where(equal(a, 0), c, b)",
    "bitwise_and": "1 * (int64(a) & int64(b))",
    "bitwise_or": "1 * (int64(a) | int64(b))",
    "bitwise_xor": "1 * (int64(a) ^ int64(b))",
    "unless_nan": "where(isnan(b), b, a)",
    # Protected and bounded functions, for primitive sets.
    "divide_or_one": "where(equal(b, 0), 1, a / b)",
    "analytic_quotient": "a / sqrt(1 + b * b)",
    "bounded_sin": "quick_sin(minimum(maximum(a, -1e9), 1e9))",
    "bounded_exp": "quick_exp(minimum(maximum(a, -50), 50))",
    "bounded_tanh": "1 - 2 / (1 + quick_exp(2 * minimum(maximum(a, -25), 25)))",
    # The geometric semantic operators.
    "logistic": "1 / (1 + quick_exp(minimum(maximum(-a, -700), 700)))",
    "blend": "a * b + (1 - a) * c",
    "shift": "a + v * (b - c)",
    "squash": "v * (a - w) / (1 + absolute(v * (a - w)))",
    "step": "a + (v * b + w)",
}
CODES = {name: code for code, name in enumerate(FORMULAS)}
# These call the C library row by row, so their outputs are always worth caching.
SLOW = frozenset({"power", "exp", "log", "sin", "cos", "tan", "tanh", "arctan"})

NUMPY_NAMES = {
    name: name.removeprefix("quick_")
    for formula in FORMULAS.values()
    for name in re.findall(r"(\w+)\(", formula)
}
_NUMPY = {name: getattr(np, numpy_name) for name, numpy_name in NUMPY_NAMES.items()}


def arity(operation: str) -> int:
    return len(set(re.findall(r"\b[abc]\b", FORMULAS[operation])))


def interpret(operation: str, vocabulary: Mapping[str, Any]) -> Callable[..., Any]:
    """An operation as a function of `a, b, c, v, w` that calls the vocabulary's functions."""
    return eval(f"lambda a=0, b=0, c=0, v=0, w=0: {FORMULAS[operation]}", dict(vocabulary))


@cache
def _numpy_function(operation: str) -> Callable[..., Any]:
    return interpret(operation, _NUMPY)


class Operation:
    """An operation as a Python function of numbers or arrays, to put in a primitive set."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *operands: Any) -> Any:
        with np.errstate(all="ignore"):
            result = _numpy_function(self.__name__)(*(np.asarray(x, float) for x in operands))
        return np.asarray(result, float)[()]


def apply(code: int, out: Any, a: Any, b: Any, c: Any, v: Any, w: Any, count: int) -> None:
    """Within a kernel, run one operation over `count` rows. `out` must not overlap an operand."""
    raise NotImplementedError("only kernels can call this")


@overload(apply, jit_options={"error_model": "numpy"}, strict=False)
def _apply(code: Any, out: Any, *_operands: Any) -> Callable[..., None]:
    # One plain loop an operation, with the choice made outside it, is what the compiler vectorises.
    lines = ["def apply(code, out, a, b, c, v, w, count):", " v, w = real(v), real(w)"]
    for name, formula in FORMULAS.items():
        typed = re.sub(r"\b\d\w*", r"real(\g<0>)", formula)  # a bare number would widen float32
        row = re.sub(r"\b[abc]\b", r"\g<0>[i]", typed)
        lines += [f" if code == {CODES[name]}:", f"  for i in range(count): out[i] = {row}"]
        lines += ["  return"]
    scope = _NUMPY | elementary.SCALAR_FUNCTIONS | {"real": getattr(np, out.dtype.name)}
    exec("\n".join(lines), scope)
    return scope["apply"]
