"""Geometric semantic genetic programming, with cached semantics and no trees built."""

from collections.abc import Sequence
from typing import Any

from deap import base, gp, tools

from ..population.kind import CACHE_BYTES
from ..population.language import Language
from ..population.standalone import CachedError, whole_sample
from .ancestry import Ancestry, Individual
from .kind import Geometric
from .operators import cxGeometric, mutFitted, mutGeometric

__all__ = ["Individual", "cxGeometric", "mutFitted", "mutGeometric", "toolbox"]


def toolbox(pset: Any, X: Any = None, y: Any = None) -> base.Toolbox:
    """A DEAP toolbox for geometric semantic individuals.

    With `X` and `y` it has an `evaluate` too, and runs under DEAP's own algorithms.
    `toolbox.individual(tree)` makes an individual of a tree of your own.
    """
    language = Language(pset)
    box = base.Toolbox()
    box.pset = pset
    if X is None and y is None:
        ancestry = Ancestry(language)
    else:
        evaluate = _Evaluate(Geometric(language, whole_sample(language, X, y), CACHE_BYTES))
        ancestry = evaluate.kind.ancestry
        box.register("evaluate", evaluate)
        box.register("map", evaluate.map)
    box.register("expr", list, [gp.Terminal(0.0, False, pset.ret)])  # the steps do the rest
    box.register("individual", _individual, ancestry, expr=box.expr)
    box.register("population", _population, ancestry, expr=box.expr)
    box.register("select", tools.selTournament, tournsize=4)
    box.register("mate", cxGeometric)
    box.register("mutate", mutFitted)
    return box


def _individual(ancestry: Ancestry, tree: Any = None, *, expr: Any) -> Individual:
    return Individual(ancestry, ancestry.admit([expr() if tree is None else tree])[0])


def _population(ancestry: Ancestry, n: int, *, expr: Any) -> list[Individual]:
    ancestry.graph.tidy()
    return [Individual(ancestry, node) for node in ancestry.admit([expr() for _ in range(n)])]


class _Evaluate(CachedError):
    """The root mean squared error of a GSGP individual, from its parents' cached outputs."""

    kind: Geometric

    def _evaluate(self, individuals: Sequence[Any]) -> list[tuple[float]]:
        ancestry = self.kind.ancestry
        strangers = [i for i in individuals if getattr(i, "ancestry", ancestry) is not ancestry]
        for stranger, node in zip(strangers, ancestry.admit(strangers), strict=True):
            stranger.become(ancestry, node)  # or each of its children would bring its ancestry anew
        return super()._evaluate(individuals)
