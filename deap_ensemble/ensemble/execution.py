"""Running populations at once. Where one runs never changes its course."""

import pickle
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from numbers import Integral
from typing import Any

from ..population import pickling
from .course import Course
from .member import Member
from .track import Track


def count_workers(n_jobs: Any) -> int:
    """As joblib counts them, but only one inside another parallel job."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    return 1 if backend.nesting_level else joblib.effective_n_jobs(n_jobs)


def advance(members: Mapping[Member, Course], count: int, workers: int) -> None:
    """Run each member at least one generation on, and at most `count`."""
    compiled = [course for member, course in members.items() if member.path == "compiled"]
    if min(workers, len(compiled)) > 1:
        _in_threads(compiled, count, workers)
    else:
        for course in compiled:
            course.advance(count)
    # Python holds one lock for all threads, and DEAP's operators share one generator.
    in_python = [course for member, course in members.items() if member.path == "python"]
    if min(workers, len(in_python)) > 1:
        _in_processes(in_python, count, workers)
    else:
        for course in in_python:
            course.advance(1)  # so that their functions see no generation twice


def _in_threads(courses: Sequence[Course], count: int, workers: int) -> None:
    cancelled = threading.Event()
    with ThreadPoolExecutor(workers) as pool:
        try:
            runs = [pool.submit(course.advance, count, cancelled.is_set) for course in courses]
            wait(runs, return_when=FIRST_EXCEPTION)
        finally:
            cancelled.set()
    for run in runs:
        run.result()


def _in_processes(courses: Sequence[Course], count: int, workers: int) -> None:
    from joblib import Parallel, delayed

    tasks = [delayed(_advance_copy)(pickling.dumps(course.track), count) for course in courses]
    results = Parallel(workers, backend="loky", batch_size=1)(tasks)
    for course, result in zip(courses, results, strict=True):
        course.follow(*result)


def _advance_copy(track: bytes, count: int) -> tuple[dict[str, Any], list[int]]:
    """Only plain data goes back: unpickling a `creator` class would rebind the user's own."""
    copy: Track = pickle.loads(track)
    copy, reports = copy.advance(count, ())
    _, record = copy.dump([report.champion for report in reports])
    return record, [report.evaluations for report in reports]
