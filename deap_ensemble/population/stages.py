"""Choosing, for each stage of a generation, between a kernel and the user's own function."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from . import selection, variation
from .blueprint import Blueprint
from .cohort import Cohort
from .kind import Kind
from .operators import Limit, Unknown, stand_in, supply, unwrap
from .scoring import RowScoring, Scoring, UserScoring
from .standalone import CachedError


class Stages:
    def __init__(self, blueprint: Blueprint, kind: Kind, weights: Sequence[float]) -> None:
        self._toolbox, self._kind = blueprint.toolbox, kind
        self.reasons: list[str] = []  # why a stage runs in Python
        self.scoring = self._scoring(weights)
        self.select = self._select()
        self.mate: Any = self._variation("mate") if blueprint.cxpb else None
        self.mutate: Any = self._variation("mutate") if blueprint.mutpb else None
        self.tune = self._variation("tune") if hasattr(self._toolbox, "tune") else None
        self.polish: Any = self._variation("polish") if hasattr(self._toolbox, "polish") else None

    def _scoring(self, weights: Sequence[float]) -> Scoring:
        toolbox, kind = self._toolbox, self._kind
        if hasattr(toolbox, "evaluate"):
            operator = unwrap(toolbox.evaluate)
            if not (isinstance(operator.function, CachedError) and operator.function.is_of(kind)):
                self.reasons.append(f"evaluate: {operator.name} is the toolbox's own")
                by_case = any(unwrap(toolbox.select).function is f for f in selection.LEXICASE)
                return UserScoring(kind, weights, toolbox.evaluate, toolbox.map, by_case)
        if len(weights) == 1:
            return Scoring(kind, weights)
        if len(weights) == len(kind.sample.data.y):
            return RowScoring(kind, weights)
        raise ValueError(
            f"the fitness has {len(weights)} weights, but the manager supplies one error, or one "
            "for each row; register an evaluate"
        )

    def _select(self) -> selection.Select:
        try:
            return stand_in(
                unwrap(self._toolbox.select),
                {**selection.KNOWN, **self._kind.selections},
                self.scoring,
            )
        except Unknown as reason:
            self.reasons.append(f"select: {reason}")
            function = supply(self._toolbox.select, sample=self._kind.sample)
            return selection.through_python(self.scoring, function)

    def _variation(self, role: str) -> Any:
        kind, function = self._kind, getattr(self._toolbox, role)
        operator, clone = unwrap(function), unwrap(self._toolbox.clone)
        own_clone = None if clone.function is deepcopy else self._toolbox.clone
        try:
            if own_clone and role in ("mate", "mutate"):
                raise Unknown(f"its parents are cloned by {clone.name}")
            if role == "polish" and isinstance(self.scoring, UserScoring):
                raise Unknown("it needs the toolbox's own evaluate")
            limits = [limit for limit in (*operator.limits, kind.guard) if limit != Limit()]
            return variation.ByKernel(kind, kind.compile(role, operator), limits)
        except Unknown as reason:
            self.reasons.append(f"{role}: {reason}")
            adapted = kind.adapt(
                role, supply(function, sample=kind.sample, evaluate=self._evaluate)
            )
            return variation.ByFunction(kind, role, adapted, own_clone)

    def _evaluate(self, individual: Any) -> tuple[float, ...]:
        """A trial evaluation for the user's operators; it leaves no trace."""
        kind, weights, memory = self._kind, self.scoring.weights, self._kind.memory
        cohort = Cohort.of(kind, [individual], len(weights))
        self.scoring.evaluate(cohort, np.arange(1))
        kind.memory = memory
        return tuple((cohort.scores[0] / weights).tolist())
