"""Callbacks that do not prune."""

from operator import methodcaller
from typing import Any

import numpy as np

from .ensemble.manager import Callback, EnsembleManager
from .model.archive import FilePath
from .population.blueprint import check_count

__all__ = ["Checkpoint", "EarlyStopping", "Schedule"]


class Schedule:
    """Call a callback only at every `every`-th generation after the first `warmup`."""

    def __init__(self, callback: Callback, warmup: int = 0, every: int = 1) -> None:
        check_count("warmup", warmup, 0)
        check_count("every", every, 1)
        self.callback, self.warmup, self.every = callback, warmup, every

    @property
    def champions_only(self) -> bool:
        return getattr(self.callback, "champions_only", False)

    @property
    def state(self) -> Any:
        return self.callback.state  # type: ignore[attr-defined]

    @state.setter
    def state(self, state: Any) -> None:
        self.callback.state = state  # type: ignore[attr-defined]

    def __call__(self, manager: EnsembleManager) -> None:
        since = manager.generation - self.warmup
        if since > 0 and since % self.every == 0:
            self.callback(manager)


class Checkpoint(Schedule):
    """Save the manager at every `every`-th generation, over the previous file."""

    def __init__(self, path: FilePath, every: int = 1) -> None:
        super().__init__(methodcaller("save", path), every=every)


class EarlyStopping:
    """Freeze each member whose error on its left-out rows has not fallen for `patience` generations.

    The member goes back to the champion with the lowest such error. `evolve` ends when all are
    frozen.
    """

    champions_only = True

    def __init__(self, patience: int = 50) -> None:
        check_count("patience", patience, 1)
        self.patience = patience
        self.state: dict[int, tuple[float, int]] = {}  # each member's lowest error, and when

    def __call__(self, manager: EnsembleManager) -> None:
        for member in manager.members:
            if member.frozen:
                continue
            weights = manager.sample_weight * (member.sample == 0)
            if not weights.any():
                raise ValueError(
                    f"early stopping needs left-out rows, and member {member.index} trains on all; "
                    "add it with a bootstrap or a fraction as its sample"
                )
            error = float(np.average((member.semantics - manager.y) ** 2, weights=weights))
            lowest, when = self.state.get(member.index, (np.inf, 0))
            if error < lowest:
                self.state[member.index] = error, manager.generation
                member.bookmark()
            elif manager.generation - when >= self.patience:
                member.freeze(at_bookmark=True)
