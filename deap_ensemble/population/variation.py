"""Crossover and mutation over whole cohorts, by a kernel or by the user's own function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import trees
from ..engine.rng import uniforms
from ..engine.selection import draw_events
from .cohort import Cohort
from .kind import Kind
from .operators import Limit


class ByKernel:
    """Replaces some of a cohort by their children; if `both`, second children follow the first."""

    def __init__(self, kind: Kind, operator: Callable[..., Any], limits: Sequence[Limit]) -> None:
        self.kind, self.operator, self.limits = kind, operator, limits

    def mutate(self, cohort: Cohort, which: np.ndarray, rng: np.ndarray) -> None:
        parents = cohort.genes[which]
        cohort.put(which, self._limited(self.operator(parents, rng), parents, parents, rng))

    def mate(self, cohort: Cohort, which: Any, mates: Cohort, both: bool, rng: np.ndarray) -> None:
        one, other = cohort.genes[which], mates.genes
        first, *second = self.operator(one, other, both, rng)
        cohort.put(which, self._limited(first, one, other, rng))
        if both:
            cohort.put(which + 1, self._limited(second[0], one, other, rng))

    def _limited(self, children: np.ndarray, one: Any, other: Any, rng: np.ndarray) -> np.ndarray:
        for limit in self.limits:
            trees.enforce(self.kind.graph.table, children, one, other, *limit, rng)
        return children


class ByFunction:
    """The same, through DEAP individuals."""

    def __init__(self, kind: Kind, role: str, function: Callable, clone: Callable | None) -> None:
        self.kind, self.role, self.function, self.clone = kind, role, function, clone

    def mutate(self, cohort: Cohort, which: np.ndarray, rng: np.ndarray) -> None:
        self._call(cohort, [which], [cohort.take(which)], rng)

    def mate(self, cohort: Cohort, which: Any, mates: Cohort, both: bool, rng: np.ndarray) -> None:
        self._call(cohort, [which, which + 1][: 1 + both], [cohort.take(which), mates], rng)

    def _call(self, cohort: Cohort, places: list, parents: list[Cohort], rng: np.ndarray) -> None:
        kind, arguments = self.kind, [each.individuals(self.kind) for each in parents]
        if self.clone is not None:
            arguments = [list(map(self.clone, individuals)) for individuals in arguments]
        results = list(map(self.function, *arguments))
        for result in results:
            if type(result) not in (tuple, list) or len(result) < len(places):
                raise TypeError(
                    f"{self.role} must return a tuple of individuals, as DEAP's operators do, "
                    f"not {type(result).__name__}"
                )
        for k, which in enumerate(places):
            cohort.put_individuals(which, kind, [result[k] for result in results])
            genes, one, other = cohort.genes[which], parents[0].genes, parents[-1].genes
            trees.enforce(kind.graph.table, genes, one, other, *kind.guard, rng)
            cohort.put(which, genes)


Stage = ByKernel | ByFunction


def var_or(
    pool: Cohort, count: int, cx: Stage, mut: Stage, cxpb: float, mutpb: float, rng: np.ndarray
) -> Cohort:
    """Each child comes from crossover, or from mutation, or is a copy."""
    parents, mates, mutated = draw_events(len(pool.genes), count, cxpb, mutpb, rng)
    offspring, crossed = pool.take(parents), len(mates)
    if crossed:
        cx.mate(offspring, np.arange(crossed), pool.take(mates), False, rng)
    if mutated:
        mut.mutate(offspring, np.arange(crossed, crossed + mutated), rng)
    return offspring


def var_and(
    pool: Cohort, count: int, cx: Stage, mut: Stage, cxpb: float, mutpb: float, rng: np.ndarray
) -> Cohort:
    """Neighbours may cross, and then each may mutate."""
    offspring = pool.take(np.arange(count) % len(pool.genes))
    if len(crossed := 2 * np.flatnonzero(uniforms(rng, count // 2) < cxpb)):
        cx.mate(offspring, crossed, offspring.take(crossed + 1), True, rng)
    if len(mutated := np.flatnonzero(uniforms(rng, count) < mutpb)):
        mut.mutate(offspring, mutated, rng)
    return offspring
