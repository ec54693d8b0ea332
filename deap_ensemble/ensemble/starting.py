"""Starting populations."""

from functools import partial
from typing import Any

from .. import kinds
from ..engine import threads
from ..population.blueprint import Blueprint
from ..population.population import Population
from . import capacity, sampling
from .course import Course
from .state import State, member_seed
from .track import Track

_INDIVIDUAL_BYTES = 1000  # the least that one takes as a DEAP object


def start(
    state: State, blueprint: Blueprint, count: int, sample: Any, n_threads: int, leaving: bool
) -> list[Course]:
    """The next `count` members. If they are `leaving` for a cluster, only one need fit here."""
    staying = [] if leaving else [course.track.population for course in state.members.values()]
    used = sum(kinds.footprint(p.blueprint, p.kind.sample, p.kind.example) for p in staying)

    def require(each: int) -> None:
        needed = state.data.columns.nbytes + used + each * (1 if leaving else count)
        capacity.require(needed, count, blueprint.size, len(state.data.y))

    require(blueprint.size * _INDIVIDUAL_BYTES)
    cache_bytes = capacity.cache_share(state.cache_bytes, 1 if leaving else len(staying) + count)
    tasks: list[partial] = []
    for index in range(len(state.blueprints), len(state.blueprints) + count):
        rows = sampling.draw(state.data, sample, state.seed, index)
        seed = member_seed(state.seed, index)
        individuals, example = kinds.first_individuals(blueprint, rows, seed)
        if not tasks:
            require(kinds.footprint(blueprint, rows, example))
        population = kinds.build(blueprint, rows, cache_bytes, seed, example)
        tasks.append(partial(_begin, population, individuals, leaving))
        if population.reasons:
            n_threads = 1  # the user's functions stay in the user's thread
    return threads.run(tasks, n_threads)


def _begin(population: Population, individuals: list[Any], leaving: bool) -> Course:
    course = Course(*Track.begin(population, population.first(individuals)))
    if leaving:
        population.kind.release()
    return course
