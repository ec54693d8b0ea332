"""A population's course, which may be some generations ahead of its manager."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..model.program import Program
from ..population import records
from ..population.population import Champion, Generation, Population


class Report(NamedTuple):
    """What the manager hears of a generation."""

    champion: int  # its key in the track
    semantics: np.ndarray
    error: float
    evaluations: int


class Track(NamedTuple):
    """Every method returns the track to go on with, and its answer. None changes this one."""

    population: Population
    start: Generation  # any age from this one's to the latest can be reached again
    latest: Generation
    champions: dict[int, Champion]

    @classmethod
    def begin(cls, population: Population, generation: Generation) -> tuple["Track", Report]:
        track = cls(population, generation, generation, {})
        return track, track._report(generation)

    def advance(
        self, count: int, keep: Collection[int], cancelled: Callable[[], bool] = bool
    ) -> tuple["Track", list[Report]]:
        """Run more generations, and forget the earlier champions whose keys are not kept."""
        track, generation, reports = self._restarted(keep), self.latest, list[Report]()
        while len(reports) < count and not cancelled():
            generation = self.population.step(generation)
            reports.append(track._report(generation))
        return track._replace(latest=generation), reports

    def follow(
        self, record: dict[str, Any], evaluations: Sequence[int], keep: Collection[int]
    ) -> tuple["Track", list[Report]]:
        """Like `advance`, but from the dump of a copy that has advanced."""
        self.population.kind.graph.tidy()
        track, (copy, _) = self._restarted(keep), Track.load(self.population, record)
        reports = [
            track._report(copy.latest._replace(champion=champion, evaluations=count))
            for champion, count in zip(copy.champions.values(), evaluations, strict=True)
        ]
        return track._replace(latest=copy.latest), reports

    def _restarted(self, keep: Collection[int]) -> "Track":
        kept = {key: self.champions[key] for key in sorted(keep)}
        return self._replace(start=self.latest, champions=kept)

    def rewind(self, age: int) -> tuple["Track", None]:
        generation = self.latest if age == self.latest.age else self.start
        while generation.age < age:
            generation = self.population.step(generation)
        return self._replace(start=generation, latest=generation), None

    def individuals(self) -> tuple["Track", list[Any]]:
        return self, self.latest.held.cohort.individuals(self.population.kind)

    def replace(self, individuals: Sequence[Any]) -> tuple["Track", Report | None]:
        """The report is None if they are the individuals that it had."""
        generation = self.population.replace(self.latest, individuals)
        track = Track(self.population, generation, generation, dict(self.champions))
        unchanged = generation.held.roots is self.latest.held.roots
        return track, None if unchanged else track._report(generation)

    def best(self, key: int) -> tuple["Track", Any]:
        return self, self.champions[key].held.cohort.individuals(self.population.kind)[0]

    def program(self, key: int) -> tuple["Track", Program]:
        return self, self.population.kind.program(self.champions[key].held.roots.ids)

    def release(self) -> tuple["Track", None]:
        self.population.kind.release()
        return self, None

    def dump(self, keys: Sequence[int]) -> tuple["Track", dict[str, Any]]:
        champions = [self.latest.champion, *(self.champions[key] for key in keys)]
        cohorts = [self.latest.held.cohort, *(champion.held.cohort for champion in champions)]
        graph, memory = self.population.kind.graph, self.latest.memory
        extras = {"age": self.latest.age, "memory": memory and records.dump(graph, [memory.cohort])}
        return self, records.dump(graph, cohorts) | extras

    @classmethod
    def load(cls, population: Population, record: dict[str, Any]) -> tuple["Track", list[Report]]:
        """With a report for each champion that `dump` was asked for."""
        graph, hold = population.kind.graph, population.hold
        cohort, own, *others = records.load(graph, record)
        memory = record["memory"] and hold(records.load(graph, record["memory"])[0])
        generation = Generation(int(record["age"]), hold(cohort), population.crown(own), memory)
        track = cls(population, generation, generation, {})
        return track, [
            track._report(generation._replace(champion=population.crown(other))) for other in others
        ]

    def _report(self, generation: Generation) -> Report:
        """Only for a track that nobody else has yet."""
        champion, key = generation.champion, next(reversed(self.champions), -1) + 1
        self.champions[key] = champion
        return Report(key, champion.semantics, champion.error, generation.evaluations)
