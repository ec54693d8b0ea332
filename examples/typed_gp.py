"""A strongly typed primitive set, with a condition, on the compiled path."""

import operator
import random
from functools import partial

import numpy as np
from deap import gp

from deap_ensemble import EnsembleManager, paper

X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
y = np.where(X[:, 0] < X[:, 1], X[:, 0] * X[:, 1], X[:, 0])

pset = gp.PrimitiveSetTyped("MAIN", [float, float], float)
pset.addPrimitive(operator.add, [float, float], float)
pset.addPrimitive(operator.mul, [float, float], float)
pset.addPrimitive(operator.lt, [float, float], bool)
pset.addPrimitive(lambda test, a, b: a if test else b, [bool, float, float], float, "if_else")
pset.addTerminal(True, bool)
pset.addEphemeralConstant("number", partial(random.uniform, -1, 1), float)

manager = EnsembleManager(X, y, seed=0)
(member,) = manager.add(paper.stgp_toolbox(pset, max_height=3), size=500)
manager.evolve(40)
print(member, member.path, member.best)
