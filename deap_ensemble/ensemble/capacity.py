"""Refusing populations that cannot fit, before any is evaluated."""

from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def limit() -> int:
    """The bytes that this process may use."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))])


def cache_share(wanted: int, n_populations: int) -> int:
    """A cache changes no result, so caches shrink rather than have a run refused."""
    return min(wanted, limit() // (4 * max(n_populations, 1)))


def require(needed: int, count: int, size: int, n_rows: int) -> None:
    if needed > limit():
        raise MemoryError(
            f"with {count:,} more populations of {size:,} individuals on {n_rows:,} rows, the run "
            f"needs about {needed / 1e9:,.1f} GB, and there are {limit() / 1e9:,.1f} GB; "
            "lower count or size (for an estimator, n_members or max_samples), use fewer rows, "
            "or spread the populations over a Dask cluster"
        )
