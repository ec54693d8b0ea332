"""The generation loop: select, vary, evaluate, keep the elite."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from ..engine.graph import Roots
from ..engine.rng import stream
from . import randomness
from .blueprint import Blueprint
from .cohort import Cohort
from .kind import Kind
from .selection import fittest
from .stages import Stages


class Held(NamedTuple):
    """A cohort that outlasts the graph's collections."""

    roots: Roots
    scores: np.ndarray
    attributes: np.ndarray | None

    @property
    def cohort(self) -> Cohort:
        return Cohort(self.roots.ids, self.scores, self.attributes)


class Champion(NamedTuple):
    held: Held
    semantics: np.ndarray
    error: float


class Generation(NamedTuple):
    """A population at one age. It never changes, so an interrupted step loses nothing."""

    age: int
    held: Held
    champion: Champion
    memory: Held | None
    evaluations: int = 0


class Population:
    """Makes each generation from the last. The result depends on that and the seed alone."""

    def __init__(
        self, blueprint: Blueprint, kind: Kind, weights: Sequence[float], seed: int
    ) -> None:
        self.blueprint, self.kind, self.seed = blueprint, kind, seed
        self.weights = tuple(weights)
        self.stages = Stages(blueprint, kind, weights)
        self.reasons = (*self.stages.reasons, *kind.language.reasons)  # to run in Python

    def first(self, individuals: Sequence[Any]) -> Generation:
        rng, self.kind.memory = stream(self.seed, 0), None
        with self._python_ready(rng):
            cohort = Cohort.of(self.kind, individuals, len(self.weights))
            self._tune(cohort, rng)
            return self._finish(0, cohort, None, rng)

    def step(self, last: Generation) -> Generation:
        plan, stages = self.blueprint, self.stages
        rng = stream(self.seed, 2 * last.age + 2)
        self.kind.graph.tidy()
        cohort = self._resume(last)
        size = len(cohort.genes)
        elite = cohort.take(fittest(stages.scoring.merit(cohort), plan.elite))
        count = size - len(elite.genes)
        with self._python_ready(rng):
            pool = stages.select(cohort, count or 1, rng)
            young = plan.vary(pool, count, stages.mate, stages.mutate, plan.cxpb, plan.mutpb, rng)
            self._tune(young, rng)
            return self._finish(last.age + 1, elite + young, last.champion, rng)

    def replace(self, last: Generation, individuals: Sequence[Any]) -> Generation:
        """The same age with other individuals. Those that it did not have are evaluated."""
        if not individuals:
            raise ValueError("a population needs at least one individual; prune the member instead")
        cohort, old = Cohort.of(self.kind, individuals, len(self.weights)), self._resume(last)
        if np.array_equal(cohort.genes, old.genes):
            return last._replace(held=last.held._replace(attributes=cohort.attributes))
        places = {gene: i for i, gene in enumerate(old.genes.tolist())}
        for i, gene in enumerate(cohort.genes.tolist()):
            if gene in places:
                cohort.scores[i] = old.scores[places[gene]]
        rng = stream(self.seed, 2 * last.age + 1)
        with self._python_ready(rng):
            return self._finish(last.age, cohort, last.champion, rng)

    def hold(self, cohort: Cohort, relic: bool = False) -> Held:
        return Held(Roots(self.kind.graph, cohort.genes, relic), cohort.scores, cohort.attributes)

    def crown(self, cohort: Cohort) -> Champion:
        """A cohort of one as a champion."""
        (semantics,) = self.kind.outputs(cohort.genes)
        error = self.kind.sample.data.error(semantics)
        semantics.flags.writeable = False
        return Champion(self.hold(cohort, relic=True), semantics, error)

    def _resume(self, last: Generation) -> Cohort:
        """A generation's cohort, with the kind's memory put back to what it was then."""
        self.kind.memory = last.memory and last.memory.cohort
        return last.held.cohort

    def _tune(self, cohort: Cohort, rng: np.ndarray) -> None:
        if self.stages.tune is not None:
            (new,) = np.isnan(cohort.scores[:, 0]).nonzero()
            if len(new):
                self.stages.tune.mutate(cohort, new, rng)

    def _finish(
        self, age: int, cohort: Cohort, previous: Champion | None, rng: np.ndarray
    ) -> Generation:
        (new,) = np.isnan(cohort.scores[:, 0]).nonzero()
        if len(new):
            self.stages.scoring.evaluate(cohort, new)
        if self.stages.polish is not None:
            self._polish(cohort, rng)
        memory = self.kind.memory and self.hold(self.kind.memory)
        return Generation(
            age, self.hold(cohort), self._champion(cohort, previous), memory, len(new)
        )

    def _polish(self, cohort: Cohort, rng: np.ndarray) -> None:
        """Replace the best by what `polish` makes of it, unless that is worse."""
        scoring, where = self.stages.scoring, fittest(self.stages.scoring.merit(cohort), 1)
        pair = cohort.take(where.repeat(2))
        self.stages.polish.mutate(pair, np.arange(1), rng)
        scoring.evaluate(pair, np.arange(1))
        if fittest(scoring.merit(pair), 1)[0] == 0:
            cohort.put(where, pair.genes[0], pair.scores[0])
            if pair.attributes is not None:
                cohort.note_attributes(where, pair.take(np.arange(1)).individuals(self.kind))

    def _champion(self, cohort: Cohort, previous: Champion | None) -> Champion:
        """The fittest that is finite on every training row, in its sample or not."""
        merit = self.stages.scoring.merit(cohort)
        for count in (1, len(merit)):  # the first nearly always is
            for which in fittest(merit, count)[:, None]:
                best = cohort.take(which)
                if previous is not None and best.genes[0] == previous.held.roots.ids[0]:
                    return Champion(self.hold(best, relic=True), previous.semantics, previous.error)
                champion = self.crown(best)
                if math.isfinite(champion.error):
                    return champion
        if previous is None:
            raise ValueError("no individual of the first population is finite on all training rows")
        return previous

    def _python_ready(self, rng: np.ndarray) -> AbstractContextManager:
        if not self.stages.reasons:
            return nullcontext()
        return self.kind.language.repeatable(randomness.draw_seed(rng))

    def __reduce__(self) -> tuple:
        return Population, (self.blueprint, self.kind, self.weights, self.seed)
