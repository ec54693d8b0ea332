"""Running tasks in threads that stop soon after one fails or Ctrl-C is pressed."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial
from itertools import pairwise
from typing import Any

_SMALLEST_PART = 4


class _Context(threading.local):
    spare = 1  # the threads that the present task may use
    cancelled: tuple[threading.Event, ...] = ()


_context = _Context()


def check() -> None:
    """End the present task if it has been cancelled."""
    for event in _context.cancelled:
        if event.is_set():
            raise CancelledError


def run(tasks: Sequence[Callable[[], Any]], threads: int) -> list[Any]:
    """Their results. Threads beyond one a task are shared out, for the tasks' own use."""
    spare, cancel = max(1, threads // max(len(tasks), 1)), threading.Event()
    if min(threads, len(tasks)) <= 1:
        return [_perform(task, spare, _context.cancelled) for task in tasks]
    with ThreadPoolExecutor(threads, "deap_ensemble") as pool:
        try:
            cancelled = (*_context.cancelled, cancel)
            runs = [pool.submit(_perform, task, spare, cancelled) for task in tasks]
            done = wait(runs, return_when=FIRST_EXCEPTION).done
        finally:
            cancel.set()
    for each in filter(done.__contains__, runs):
        each.result()  # the failure, rather than the cancellations that followed it
    return [each.result() for each in runs]


def in_parts(function: Callable[..., Any], *arrays: Any) -> list[Any]:
    """A function's results for consecutive parts of some arrays, one for each spare thread."""
    length = len(arrays[0])
    count = max(1, min(_context.spare, length // _SMALLEST_PART))
    edges = [length * k // count for k in range(count + 1)]
    parts = ([array[start:stop] for array in arrays] for start, stop in pairwise(edges))
    return run([partial(function, *part) for part in parts], count)


def _perform(task: Callable[[], Any], spare: int, cancelled: tuple) -> Any:
    before = _context.spare, _context.cancelled
    try:
        _context.spare, _context.cancelled = spare, cancelled
        check()
        return task()
    finally:
        _context.spare, _context.cancelled = before
