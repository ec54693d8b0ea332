"""Individuals as arrays."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from .kind import Kind


class Cohort(NamedTuple):
    genes: np.ndarray
    scores: np.ndarray  # DEAP's weighted fitness values, one row each; NaN until evaluated
    attributes: np.ndarray  # whatever else the user's code has set on each, as a dict, or None

    def take(self, which: Any) -> "Cohort":
        return Cohort(self.genes[which], self.scores[which], self.attributes[which])

    def put(self, which: Any, other: "Cohort") -> None:
        self.genes[which], self.scores[which], self.attributes[which] = other

    def children(self, genes: np.ndarray) -> "Cohort":
        """Children inherit their parents' attributes, as clones would."""
        return Cohort(genes, np.full_like(self.scores, np.nan), self.attributes)

    @classmethod
    def join(cls, *parts: "Cohort") -> "Cohort":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of(cls, kind: Kind, individuals: Sequence[Any], n_scores: int) -> "Cohort":
        scores = np.full((len(individuals), n_scores), np.nan)
        return cls(kind.encode(individuals), scores, attributes_of(individuals))

    def individuals(self, kind: Kind) -> list[Any]:
        individuals = kind.decode(self.genes)
        for individual, scores, attributes in zip(
            individuals, self.scores.tolist(), self.attributes, strict=True
        ):
            if scores[0] == scores[0]:
                individual.fitness.wvalues = tuple(scores)
            if attributes:
                vars(individual).update(deepcopy(attributes))
        return individuals


def attributes_of(individuals: Sequence[Any]) -> np.ndarray:
    attributes = np.full(len(individuals), None)
    for i, individual in enumerate(individuals):
        if len(vars(individual)) > 1:
            attributes[i] = {k: v for k, v in vars(individual).items() if k != "fitness"}
    return attributes
