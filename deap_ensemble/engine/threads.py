"""Running tasks in threads that stop soon after one fails or Ctrl-C is pressed."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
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
    spare, cancelled = max(1, threads // max(len(tasks), 1)), _context.cancelled
    if (count := min(threads, len(tasks))) <= 1:
        return [_perform(task, spare, cancelled) for task in tasks]
    queue, cancel = enumerate(tasks), threading.Event()
    results, failures = [None] * len(tasks), list[BaseException]()

    def work() -> None:
        try:
            for k, task in queue:
                results[k] = _perform(task, spare, (*cancelled, cancel))
        except BaseException as error:
            failures.append(error)
            cancel.set()

    # This thread works too: waking a sleeping one takes as long as many a task.
    others = [threading.Thread(target=work, name="deap_ensemble") for _ in range(count - 1)]
    try:
        for other in others:
            other.start()
        work()
        for other in others:
            other.join()
    finally:
        cancel.set()
        for other in others:
            _outlast(other)
    if failures:
        raise failures[0]  # rather than the cancellations that followed it
    return results


def _outlast(thread: threading.Thread) -> None:
    """Unlike `join`, this holds after Ctrl-C within the thread's `start` or `join`."""
    patience = time.monotonic() + 0.5  # for one that may never begin
    while thread in threading.enumerate() and (thread.ident or time.monotonic() < patience):
        time.sleep(0.001)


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
