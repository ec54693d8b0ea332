"""Starting a population of whichever kind a toolbox makes."""

from typing import Any

from . import gsgp
from .gsgp.kind import Geometric
from .m3gp.kind import RULES
from .population.blueprint import Blueprint
from .population.operators import supply
from .population.population import Generation, Population
from .population.sample import Sample
from .population.standalone import check_arguments
from .stgp.adf import Branches
from .stgp.kind import Trees


def start(
    blueprint: Blueprint, sample: Sample, cache_bytes: int, seed: int
) -> tuple[Population, Generation]:
    """A population and its generation 0."""
    language = blueprint.language
    check_arguments(language, sample.data)
    with language.repeatable(seed % 2**32):
        individuals = list(supply(blueprint.toolbox.population, sample=sample)(n=blueprint.size))
    if not individuals or not all(hasattr(individual, "fitness") for individual in individuals):
        raise TypeError("toolbox.population must make individuals that have a DEAP fitness")
    example = next((i for i in individuals if isinstance(i, gsgp.Individual)), individuals[0])
    kind = _kind_class(blueprint, example)(language, sample, cache_bytes, example)
    kind.seed(seed)
    population = Population(blueprint, kind, example.fitness.weights, seed)
    return population, population.first(individuals)


def _kind_class(blueprint: Blueprint, example: Any) -> Any:
    if isinstance(example, gsgp.Individual):
        return Geometric
    if (rule := getattr(blueprint.toolbox, "rule", None)) is not None:
        if rule not in RULES:
            raise ValueError(f"toolbox.rule must be one of {list(RULES)}, not {rule!r}")
        return RULES[rule]
    return Branches if len(blueprint.language.psets) > 1 else Trees
