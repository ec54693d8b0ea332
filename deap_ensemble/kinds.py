"""Starting a population of whichever kind a toolbox makes."""

from typing import Any

from . import gsgp
from .gsgp.kind import Geometric
from .m3gp.kind import RULES
from .population.blueprint import Blueprint
from .population.operators import supply, unwrap
from .population.population import Population
from .population.sample import Sample
from .population.selection import LEXICASE
from .population.standalone import check_arguments
from .stgp.adf import Branches
from .stgp.kind import Trees


def first_individuals(blueprint: Blueprint, sample: Sample, seed: int) -> tuple[list[Any], Any]:
    """They, and the one that tells their kind."""
    check_arguments(blueprint.language, sample.data)
    with blueprint.language.repeatable(seed % 2**32):
        individuals = list(supply(blueprint.toolbox.population, sample=sample)(n=blueprint.size))
    if not individuals or not all(hasattr(individual, "fitness") for individual in individuals):
        raise TypeError("toolbox.population must make individuals that have a DEAP fitness")
    semantic = (each for each in individuals if isinstance(each, gsgp.Individual))
    return individuals, next(semantic, individuals[0])


def footprint(blueprint: Blueprint, sample: Sample, example: Any) -> int:
    """About how many bytes a population needs for its rows, apart from its cache."""
    by_case = unwrap(blueprint.toolbox.select).function in LEXICASE
    vectors = 4 + 4 * blueprint.size * by_case
    own = _kind_class(blueprint, example).footprint(sample, blueprint.size)
    return own + vectors * sample.data.y.nbytes


def build(
    blueprint: Blueprint, sample: Sample, cache_bytes: int, seed: int, example: Any
) -> Population:
    """A population for individuals like the example, with no generation yet."""
    kind = _kind_class(blueprint, example)(blueprint.language, sample, cache_bytes, example)
    kind.seed(seed)
    return Population(blueprint, kind, example.fitness.weights, seed)


def _kind_class(blueprint: Blueprint, example: Any) -> Any:
    if isinstance(example, gsgp.Individual):
        return Geometric
    if (rule := getattr(blueprint.toolbox, "rule", None)) is not None:
        if rule not in RULES:
            raise ValueError(f"toolbox.rule must be one of {list(RULES)}, not {rule!r}")
        return RULES[rule]
    return Branches if len(blueprint.language.psets) > 1 else Trees
