"""The progress bar of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_HIDDEN = ContextVar("hidden", default=False)


def bar(generations: int, verbose: bool) -> tqdm:
    """Shown on a terminal only, once a run has taken a second."""
    disable = verbose or _HIDDEN.get() or None
    return tqdm(total=generations, unit="gen", delay=1, leave=False, disable=disable)


@contextmanager
def hidden() -> Iterator[None]:
    """For runs that are part of something with a bar of its own."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)
