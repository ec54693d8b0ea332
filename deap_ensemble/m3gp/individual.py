"""A transformation of the features."""

from typing import Any

from deap import base


class FitnessMax(base.Fitness):
    weights = (1.0,)


class Individual(list):
    """One DEAP tree for each dimension.

    Under eM3GP, `team` has the transformation that serves each class, once it is evaluated.
    """

    __slots__ = ("__dict__", "team")

    def __init__(self, trees: Any = ()) -> None:
        super().__init__(trees)
        self.fitness = FitnessMax()
        self.team: list[list[Any]] | None = None

    @property
    def height(self) -> int:
        return max(tree.height for tree in self)

    def __str__(self) -> str:
        return "[" + ", ".join(map(str, self)) + "]"
