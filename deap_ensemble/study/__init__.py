"""The paper's experiment; see docs/study.md."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import joblib
from tqdm import tqdm

from .. import paper
from ..ensemble import progress
from ..ensemble.manager import Callback
from ..model import archive, inputs
from ..population import pickling
from ..population.blueprint import check_count
from . import report
from .trials import Outcome, Trial

__all__ = ["run"]

_VERSION = 1
_FEWEST_ROWS = 10
Job = Callable[[Trial], dict[str, Outcome]]


def run(
    data: Mapping[str, tuple[Any, Any]],
    folder: archive.FilePath,
    *,
    runs: int = 30,
    generations: int = 1000,
    max_height: int | None = None,
    kinds: bool = True,
    defaults: bool = False,
    criteria: Mapping[str, Callback] | None = None,
    n_jobs: int | None = -1,
    client: Any = None,
) -> list[report.Summary]:
    """Compare the seven methods, write tables and figures, and return the summary's rows.

    Parameters
    ----------
    data : dict
        `(X, y)` by name.
    folder : path
        Where to write. Runs that it already has, of the same data and settings, are not repeated.
    runs, generations, max_height : int
        The paper's, by default.
    kinds : bool
        Also compare STGP only and GSGP only, which doubles the cost.
    defaults : bool
        Also compare `GPEnsembleRegressor()`.
    criteria : dict, optional
        Your own pruning callbacks by name. Each run gets a fresh copy.
    n_jobs : int
        How many runs at once; -1 for all cores.
    client : dask.distributed.Client, optional
        Run on its cluster instead.
    """
    check_count("runs", runs, 1)
    check_count("generations", generations, 1)
    if not data:
        raise ValueError("the study needs at least one data set")
    jobs, store = _jobs(kinds, defaults, criteria or {}), Path(folder) / "runs"
    files: list[tuple[str, Path]] = []
    pending: dict[Path, Any] = {}
    for name, (X, y) in data.items():
        rows = _checked(name, X, y)
        digest = joblib.hash(rows)
        for seed in range(runs):
            settings = seed, generations, max_height
            for identity, job in jobs.items():
                key = hashlib.sha256(repr((digest, settings, identity)).encode()).hexdigest()
                files.append((name, path := store / key[:24]))
                if not path.exists():
                    pending[path] = joblib.delayed(_work)(path, job, *rows, *settings)
    store.mkdir(parents=True, exist_ok=True)
    total = len({path for _, path in files})
    with tqdm(total=total, initial=total - len(pending), unit="run", smoothing=0) as bar:
        for path, outcomes in _results([*pending.values()], n_jobs, client):
            archive.write(path, "study run", _VERSION, {"outcomes": outcomes})
            bar.update()
    results: report.Results = {name: {} for name in data}
    for name, path in files:
        for method, outcome in archive.read(path, "study run", _VERSION)["outcomes"].items():
            results[name].setdefault(method, []).append(Outcome(*outcome))
    return report.write(results, Path(folder))


def _checked(name: str, X: Any, y: Any) -> tuple[Any, Any]:
    try:
        X = inputs.features(X)
        if len(X) < _FEWEST_ROWS:
            raise ValueError(f"the study needs at least {_FEWEST_ROWS} rows, not {len(X)}")
        return X.copy(order="C"), inputs.per_row(y, "y", len(X)).copy()
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _jobs(kinds: bool, defaults: bool, criteria: Mapping[str, Callback]) -> dict[Any, bytes]:
    """Pickled, under keys that change when the job does."""
    jobs: dict[Any, Job] = {("published", kinds): partial(Trial.published, with_kinds=kinds)}
    if defaults:
        jobs["defaults"] = Trial.defaults
    for name, criterion in criteria.items():
        if name in (*paper.METHODS, "stgp-only", "gsgp-only", "defaults"):
            raise ValueError(f"{name!r} is one of the study's own methods; choose another name")
        if not callable(criterion) or isinstance(criterion, type):
            raise TypeError(f"a criterion is a function or an instance, not {criterion!r}")
        job = partial(Trial.own, name=name, criterion=criterion)
        jobs[name, pickling.dumps(criterion), _source(criterion)] = job
    return {identity: pickling.dumps(job) for identity, job in jobs.items()}


def _source(criterion: Callback) -> str:
    """A pickle has the code of a script's function, but only the name of a module's."""
    module = inspect.getmodule(getattr(criterion, "similar", criterion))
    return "" if module is None or module.__name__ == "__main__" else inspect.getsource(module)


def _results(tasks: list[Any], n_jobs: int | None, client: Any) -> Iterator[Any]:
    where = {} if client is None else {"backend": "dask", "client": client}
    with joblib.parallel_config(**where):
        n_jobs = n_jobs if client is None else -1
        yield from joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")(tasks)


def _work(path: Path, job: bytes, *trial: Any) -> tuple[Path, dict[str, Outcome]]:
    with progress.hidden():
        return path, pickle.loads(job)(Trial(*trial))
