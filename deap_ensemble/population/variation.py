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

# Takes one cohort of parents for each argument of the operator, and the number of children wanted
# from each event.
Stage = Callable[[Sequence[Cohort], int, np.ndarray], list[Cohort]]


def through_kernel(kind: Kind, operator: Callable[..., Any], limits: Sequence[Limit]) -> Stage:
    def stage(parents: Sequence[Cohort], wanted: int, rng: np.ndarray) -> list[Cohort]:
        one, other = parents[0].genes, parents[-1].genes
        broods = (
            [operator(one, rng)] if len(parents) == 1 else operator(one, other, wanted == 2, rng)
        )
        for genes in broods:
            for limit in limits:
                trees.enforce(kind.graph.table, genes, one, other, *limit, rng)
        return [cohort.children(genes) for cohort, genes in zip(parents, broods, strict=False)]

    return stage


def through_python(kind: Kind, role: str, function: Callable, clone: Callable | None) -> Stage:
    def stage(parents: Sequence[Cohort], wanted: int, rng: np.ndarray) -> list[Cohort]:
        arguments = [cohort.individuals(kind) for cohort in parents]
        if clone is not None:
            arguments = [list(map(clone, individuals)) for individuals in arguments]
        results = list(map(function, *arguments))
        for result in results:
            if (
                not isinstance(result, tuple | list)
                or hasattr(result, "fitness")
                or len(result) < wanted
            ):
                raise TypeError(
                    f"{role} must return a tuple of individuals, as DEAP's operators "
                    f"do, not {type(result).__name__}"
                )
        n_scores = parents[0].scores.shape[1]
        broods = [Cohort.of(kind, [each[k] for each in results], n_scores) for k in range(wanted)]
        one, other = parents[0].genes, parents[-1].genes
        for brood in broods:
            trees.enforce(kind.graph.table, brood.genes, one, other, *kind.guard, rng)
        return broods

    return stage


def apply(stage: Stage, cohort: Cohort, which: Any, rng: np.ndarray) -> None:
    """Replace some of a cohort by what a stage with one argument makes of them."""
    parents = cohort.take(which)
    if len(parents.genes):
        cohort.put(which, *stage([parents], 1, rng))


def var_or(
    pool: Cohort, count: int, mate: Stage, mutate: Stage, cxpb: float, mutpb: float, rng: np.ndarray
) -> Cohort:
    """Each child comes from crossover, or from mutation, or is a copy."""
    parents, mates, mutated = draw_events(len(pool.genes), count, cxpb, mutpb, rng)
    offspring, crossed = pool.take(parents), len(mates)
    if crossed:
        offspring.put(
            slice(crossed), *mate([offspring.take(slice(crossed)), pool.take(mates)], 1, rng)
        )
    apply(mutate, offspring, slice(crossed, crossed + mutated), rng)
    return offspring


def var_and(
    pool: Cohort, count: int, mate: Stage, mutate: Stage, cxpb: float, mutpb: float, rng: np.ndarray
) -> Cohort:
    """Neighbours may cross, and then each may mutate."""
    offspring = pool.take(np.arange(count) % len(pool.genes))
    firsts = 2 * np.flatnonzero(uniforms(rng, count // 2) < cxpb)
    if len(firsts):
        one, other = mate([offspring.take(firsts), offspring.take(firsts + 1)], 2, rng)
        offspring.put(firsts, one)
        offspring.put(firsts + 1, other)
    apply(mutate, offspring, uniforms(rng, count) < mutpb, rng)
    return offspring
