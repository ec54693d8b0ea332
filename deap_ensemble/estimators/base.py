"""Fitting an ensemble, whatever it predicts."""

import pickle
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import callbacks, gsgp, pruning
from ..engine import threads
from ..ensemble.execution import count_workers
from ..ensemble.manager import EnsembleManager
from ..model import inputs
from ..model.model import Model
from ..population import pickling
from ..population.blueprint import check_count
from . import rows

_IMPORTANCE_BUDGET = 2 * 10**8  # in instructions times rows


class Deadline:
    """Stops the run before a generation that would end too late."""

    champions_only = True

    def __init__(self) -> None:
        self.start(None)

    def start(self, seconds: float | None) -> None:
        self._last, self._stride = time.monotonic(), 0.0
        self._end = np.inf if seconds is None else self._last + seconds

    def near(self) -> bool:
        now = time.monotonic()
        # Populations run ahead, so most generations seem to take no time at all.
        self._stride, self._last = max(now - self._last, 0.95 * self._stride), now
        return now + self._stride > self._end

    def __call__(self, manager: EnsembleManager) -> None:
        if self.near():
            manager.stop()


class Estimator(BaseEstimator):
    model_: Model
    n_jobs: int | None
    client: Any
    random_state: Any

    def _names(self) -> tuple[str, ...] | None:
        return tuple(getattr(self, "feature_names_in_", ())) or None

    def _seed(self) -> int:
        if self.random_state is None:  # without drawing from NumPy's global generator
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _checked(self, X: Any) -> Any:
        """A long table is checked a batch at a time, by the model."""
        check_is_fitted(self, "model_")
        if not inputs.is_long(X):
            return validate_data(self, X, reset=False)
        validate_data(self, inputs.stretch(X, 0, 1), reset=False)
        return X

    def _on_all_cores(self, function: Callable[..., Any], *args: Any) -> Any:
        workers = count_workers(self.n_jobs) if inputs.is_long(args[0]) else 1
        return threads.run([partial(function, *args)], workers)[0]

    def __sklearn_clone__(self) -> Any:
        """A client cannot be copied, so clones share it."""
        alone: Any = object.__new__(type(self))
        vars(alone).update(vars(self), client=None)
        twin = super(Estimator, alone).__sklearn_clone__()
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__()) | {"client": None}
        if not getattr(self, "warm_start", False):  # it holds the training rows
            state.pop("manager_", None)
        return {"state": pickling.dumps(state)}  # pickle cannot write a decorated operator

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickle.loads(state["state"]))


class EnsembleEstimator(Estimator):
    """The parameters and the run that the default regressor and classifier share."""

    def __init__(
        self,
        toolboxes: Any = None,
        *,
        n_members: int = 8,
        max_generations: int = 100,
        pruning: Any = "auto",
        max_time: float | None = None,
        max_samples: int | None = 100_000,
        n_jobs: int | None = None,
        client: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.toolboxes = toolboxes
        self.n_members = n_members
        self.max_generations = max_generations
        self.pruning = pruning
        self.max_time = max_time
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.client = client
        self.warm_start = warm_start
        self.random_state = random_state

    def _default_toolboxes(self, n_features: int) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _begin(self) -> None:
        if self.max_samples is not None:
            check_count("max_samples", self.max_samples, 2)
        check_count("n_members", self.n_members, 1)
        check_count("max_generations", self.max_generations, 1)
        if self.max_time is not None and not (
            isinstance(self.max_time, Real) and self.max_time > 0
        ):
            raise ValueError(f"max_time must be a positive number or None, not {self.max_time!r}")
        if not (self.pruning is None or self.pruning == "auto" or callable(self.pruning)):
            raise ValueError(f"pruning must be 'auto', None or a callback, not {self.pruning!r}")
        if not self._resuming():
            self._deadline, self._run_seed = Deadline(), self._seed()
        self._deadline.start(self.max_time)

    def _validated(self, X: Any, y: Any, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
        reset, kept = not self._resuming(), (np.float64, np.float32)
        return validate_data(self, X, y, reset=reset, ensure_min_samples=2, dtype=kept, **checks)

    def _drawn(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, labels: Any = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        which, weights = rows.draw(weights, labels, self.max_samples, self._run_seed)
        if len(which) < len(y):
            X, y = X[which], y[which]
        return X.astype(float, copy=False), y, weights

    def _resuming(self) -> bool:
        return self.warm_start and hasattr(self, "manager_")

    def _evolve(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Model:
        """Run the manager on standardised rows."""
        fingerprint = joblib.hash((X, y, weights))
        if not self._resuming():
            self.manager_ = self._new_manager(X, y, weights)
            self._fingerprint = fingerprint
        elif fingerprint != self._fingerprint:
            raise ValueError("warm_start goes on with the same rows; these are different")
        self.manager_.n_jobs, self.manager_.client = self.n_jobs, self.client
        self.manager_.evolve(max(self.max_generations - self.manager_.generation, 0))
        self.n_generations_ = self.manager_.generation
        return self.manager_.model

    def _new_manager(self, X: Any, y: Any, weights: Any) -> EnsembleManager:
        manager = EnsembleManager(
            X,
            y,
            self._run_seed,
            sample_weight=weights,
            n_jobs=self.n_jobs,
            client=self.client,
            cache_bytes=2**24,
        )
        toolboxes = self._default_toolboxes if self.toolboxes is None else self.toolboxes
        toolboxes = toolboxes(X.shape[1]) if callable(toolboxes) else toolboxes
        if not isinstance(toolboxes, list | tuple):
            toolboxes = [toolboxes]
        # Each row is left out by one member of each group.
        shared: dict[str, Any] = {
            "count": self.n_members,
            "sample": 1 - 1 / min(max(self.n_members, 5), len(X)),
        }
        for entry in toolboxes:
            own = dict(entry) if isinstance(entry, Mapping) else {"toolbox": entry}
            manager.add(**shared | own)
        if self.pruning == "auto":
            manager.register(pruning.Auto())
        else:
            if not isinstance(self.pruning, pruning.Auto):
                manager.register(callbacks.EarlyStopping(patience=25))
            if self.pruning is not None:
                manager.register(deepcopy(self.pruning))
        manager.register(self._deadline)
        return manager


def semantic_toolbox(pset: Any) -> dict[str, Any]:
    """A fitted step always helps, so one individual is enough."""
    toolbox = gsgp.toolbox(pset)
    toolbox.register("mutate", gsgp.mutFitted, terms=16)
    return {"toolbox": toolbox, "size": 1, "elite": 0, "cxpb": 0.0, "mutpb": 1.0}


def importances(model: Model, X: np.ndarray, seed: int) -> np.ndarray:
    """Each column's share of how much the predictions move when it alone is shuffled."""
    used, rng = model.program.columns(), np.random.default_rng(seed)
    cost = (len(model.program.instructions) + 10 * X.shape[1]) * max(len(used), 1)
    count = int(np.clip(_IMPORTANCE_BUDGET // cost, 32, 512))
    chosen, donors = X[rng.integers(len(X), size=(2, count))]
    predict = model.predict_proba if model.n_classes else model.predict
    before, moved = predict(chosen), np.zeros(X.shape[1])
    for column in used:
        changed = chosen.copy()
        changed[:, column] = donors[:, column]
        moved[column] = np.mean(((predict(changed) - before) / model.target.spread) ** 2)
    return moved / (moved.sum() or 1.0)
