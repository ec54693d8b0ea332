"""Populations of trees."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from deap import gp

from ..engine.evaluator import Evaluator
from ..engine.graph import Graph
from ..population.kind import FitnessMin, Kind
from ..population.language import Language
from ..population.operators import Limit, Operator, stand_in
from ..population.sample import Sample
from . import variation

MAX_TREE_NODES = 1_000_000


class Individual(gp.PrimitiveTree):
    """A DEAP tree with a fitness to minimise."""

    def __init__(self, content: Any) -> None:
        super().__init__(content)
        self.fitness = FitnessMin()


class Trees(Kind):
    name = "STGP"
    guard = Limit(length=MAX_TREE_NODES)

    def __init__(self, language: Language, sample: Sample, cache_bytes: int, example: Any) -> None:
        super().__init__(language, sample)
        self.container = type(example)
        self.graph = Graph([*language.symbols, *self.extra_symbols])
        if sample.row_weights.all():
            self.on_sample = self.on_all_rows = Evaluator(self.graph, sample.all_rows, cache_bytes)
        else:  # only champions need all rows
            self.on_sample = Evaluator(self.graph, sample.own_rows, cache_bytes * 7 // 8)
            self.on_all_rows = Evaluator(self.graph, sample.all_rows, cache_bytes // 8)

    def encode(self, individuals: Sequence[Any]) -> np.ndarray:
        for individual in individuals:
            if not isinstance(individual, list):
                raise TypeError(
                    f"only trees can join an STGP population, not {individual!r:.60}: "
                    "a GSGP individual is far too large to write out as one"
                )
        return self.language.encode(self.graph, individuals)

    def decode(self, genes: np.ndarray) -> list[Any]:
        return list(map(self.container, self.language.decode(self.graph, genes)))

    def compile(self, role: str, operator: Operator) -> Callable[..., Any]:
        known: Any = variation.CROSSOVERS if role == "mate" else variation.MUTATIONS
        return stand_in(operator, known, self)
