"""Checking the settings that users pass."""

from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_probability(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")


def count_workers(n_jobs: Any) -> int:
    """As joblib counts them, but only one inside another parallel job."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    return 1 if backend.nesting_level else joblib.effective_n_jobs(n_jobs)
