"""How kernels are compiled and cached."""

import hashlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: Function, nogil: bool = True) -> Function:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    # Numba misses a change to a callee in another file, but it names its cache files after this.
    function.__qualname__ += f"_{_EDITION}"
    try:
        compiled = numba.njit(function, cache=True, nogil=nogil, error_model="numpy")
    except RuntimeError:  # no folder is writable
        compiled = numba.njit(function, nogil=nogil, error_model="numpy")
    return cast(Function, compiled)


def brief(function: Function) -> Function:
    """Like `kernel`, but it ends sooner than another thread could take the GIL and hand it back."""
    return kernel(function, nogil=False)


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


def subroutine(function: Function) -> Function:
    """Like `helper`, but too large to copy into every place that calls it."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def reduction(function: Function) -> Function:
    """Like `helper`, but sums may be regrouped into vector lanes, the same way on every call."""
    compile_ = register_jitable(error_model="numpy", fastmath={"reassoc", "contract"})
    return cast(Function, compile_(function))


def fused(function: Function) -> Function:
    """Like `helper`, but a product and a sum may become one instruction."""
    compile_ = register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True)
    return cast(Function, compile_(function))


@intrinsic
def pointer(_context: Any, array: Any, index: Any) -> Any:
    """Point into a contiguous array, or past a pointer. Unlike a slice, it counts no reference."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = args[0]
        if isinstance(array, numba.types.Array):
            data = context.make_array(array)(context, builder, data).data
        return builder.gep(data, [args[1]])

    return numba.types.CPointer(array.dtype)(array, numba.intp), generate


@intrinsic
def borrowed(_context: Any, value: Any) -> Any:
    """An argument's arrays without reference counts, which helpers would update at every call."""

    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, numba.types.Array):  # its first field is what counts references
            return builder.insert_value(item, item.type.elements[0](None), 0)
        for k, part in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
            stripped = strip(context, builder, part, builder.extract_value(item, k))
            item = builder.insert_value(item, stripped, k)
        return item

    return value(value), lambda context, builder, _, args: strip(context, builder, value, args[0])


class _Compilations(event.Listener):
    """Numba compiles one function at a time, and its callees within it."""

    seconds, _depth, _start, _announced = 0.0, 0, 0.0, False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self._announced and module.startswith(__package__):
            self._announced = True
            print("deap_ensemble: compiling kernels for their first use...", file=sys.stderr)
        if not self._depth:
            self._start = time.monotonic()
        self._depth += 1

    def on_end(self, compilation: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.monotonic() - self._start


_compilations = _Compilations()
event.register("numba:compile", _compilations)


def clock() -> float:
    """Seconds that stand still while kernels are compiled."""
    return time.monotonic() - _compilations.seconds
