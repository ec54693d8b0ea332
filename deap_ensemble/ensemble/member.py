"""One population of an ensemble, as callbacks see it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..model.program import Program
from .track import Report, Track


class Member:
    """A population and its place in the ensemble.

    Attributes
    ----------
    index : int
        Its number, in the order of adding. Pruning does not change it.
    group : int
        The index of the first member that was added by the same call.
    kind : str
        A label, such as "STGP" or "GSGP".
    sample : ndarray
        Its weight for each training row; 0 means that the row is left out.
    path_reasons : tuple of str
        What keeps it from the compiled path.
    frozen : bool
        Whether it has stopped evolving.
    """

    def __init__(self, index: int, group: int, track: Track, report: Report) -> None:
        population = track.population
        self.index, self.group = index, group
        self.kind = population.kind.name
        self.sample = population.kind.sample.row_weights
        self.path_reasons = (*population.stages.reasons, *population.kind.language.reasons)
        self.frozen = False
        self._weight = 1.0
        self.track: Any = track
        self._age = track.latest.age
        self._report = report
        self._ahead: list[Report] = []
        self._bookmark: Report | None = None
        self._lent: list[Any] | None = None  # the list that `population` gave out
        self._lent_outline: list[tuple[Any, int]] = []

    @property
    def path(self) -> str:
        """ "compiled", or "python" if any of `path_reasons` holds."""
        return "python" if self.path_reasons else "compiled"

    @property
    def weight(self) -> float:
        """Its share of the prediction, before dividing by the sum of all."""
        return self._weight

    @weight.setter
    def weight(self, weight: float) -> None:
        if not (math.isfinite(weight) and weight >= 0):
            raise ValueError(f"a weight must be finite and not negative, not {weight!r}")
        self._weight = float(weight)

    @property
    def semantics(self) -> np.ndarray:
        """The champion's outputs on all training rows."""
        return self.report.semantics

    @property
    def error(self) -> float:
        """The root mean squared error of `semantics`, whatever the fitness is."""
        return self.report.error

    @property
    def best(self) -> Any:
        """The champion: the fittest individual that is finite on all training rows."""
        return self._ask(Track.best, self.report.champion)

    @property
    def population(self) -> list[Any]:
        """This generation's individuals. Edit the list, or them, and the edits take effect."""
        if self._lent is None:
            self._lend([])
        self._glance_for_edits()
        assert self._lent is not None
        return self._lent

    @population.setter
    def population(self, individuals: Sequence[Any]) -> None:
        self.population[:] = individuals
        self.take_edits()

    def bookmark(self) -> None:
        """Remember the present champion, for `freeze` to go back to."""
        self._bookmark = self.report

    def freeze(self, at_bookmark: bool = False) -> None:
        """Stop evolving, and go on predicting with the champion, or with the bookmarked one."""
        if at_bookmark and self._bookmark is None:
            raise ValueError(f"member {self.index} has no bookmark")
        self.take_edits()
        if at_bookmark and self._bookmark is not None:
            self._report = self._bookmark
        self.frozen, self._lent = True, None
        self._ask(Track.release)

    def __repr__(self) -> str:
        state = " (pruned)" if self.track is None else " (frozen)" * self.frozen
        figures = f"weight {self.weight:g}, error {self.error:.4g}"
        return f"<{self.kind} member {self.index}{state}: {figures}>"

    # The rest is for the manager.

    def needs_advance(self) -> bool:
        return not self.frozen and not self._ahead

    def advance(self, count: int, cancelled: Callable[[], bool] = bool) -> None:
        self.track, self._ahead = self.track.advance(count, self._champion_keys(), cancelled)

    def follow(self, record: dict[str, Any], evaluations: Sequence[int]) -> None:
        self.track, self._ahead = self.track.follow(record, evaluations, self._champion_keys())

    def _champion_keys(self) -> list[int]:
        return [report.champion for report in (self._report, self._bookmark) if report]

    def next_state(self) -> dict[str, Any]:
        """The attributes that make the next generation, which has been run, the present one."""
        report, *ahead = self._ahead
        return {"_age": self._age + 1, "_report": report, "_ahead": ahead, "_lent": None}

    def individuals(self) -> list[Any]:
        self._rewind()
        return self._ask(Track.individuals)

    def program(self) -> Program:
        return self._ask(Track.program, self.report.champion)

    def take_edits(self) -> None:
        if self._lent is None:
            return
        lent, self._lent = self._lent, None  # edits that fail are dropped, not met again
        if report := self._ask(Track.replace, lent):
            self._report = report
            self._lend(lent)
        else:
            self._lent, self._lent_outline = lent, [(each, len(each)) for each in lent]

    def discard(self) -> None:
        self.track = self._lent = self._bookmark = None
        self._lent_outline = []
        self._ahead.clear()

    def dump(self) -> dict[str, Any]:
        self.take_edits()
        self._rewind()
        keys = self._champion_keys()
        state = {
            "index": self.index,
            "group": self.group,
            "weight": self.weight,
            "frozen": self.frozen,
        }
        return state | {"sample": self.sample, "population": self._ask(Track.dump, keys)}

    @classmethod
    def load(cls, population: Any, record: dict[str, Any]) -> "Member":
        track, (report, *bookmark) = Track.load(population, record["population"])
        member = cls(int(record["index"]), int(record["group"]), track, report)
        member.weight, member.frozen = record["weight"], bool(record["frozen"])
        member._bookmark = bookmark[0] if bookmark else None
        return member

    def _lend(self, container: list[Any]) -> None:
        container[:] = self.individuals()
        self._lent, self._lent_outline = container, [(each, len(each)) for each in container]

    @property
    def report(self) -> Report:
        self._glance_for_edits()
        return self._report

    def _glance_for_edits(self) -> None:
        """Quick enough for every read. Before the next generation, `take_edits` finds the rest."""
        lent, outline = self._lent, self._lent_outline
        if lent is not None and (
            len(lent) != len(outline)
            or any(a is not b or len(a) != n for a, (b, n) in zip(lent, outline, strict=True))
        ):
            self.take_edits()

    def _rewind(self) -> None:
        if self._ahead:
            self._ask(Track.rewind, self._age)
            self._ahead.clear()

    def _ask(self, method: Callable[..., tuple[Track, Any]], *args: Any) -> Any:
        if self.track is None:
            raise ValueError(f"member {self.index} has been pruned, and its population is gone")
        self.track, answer = method(self.track, *args)
        return answer
