"""Ten STGP and ten GSGP populations on concrete, pruned by entropy."""

import numpy as np

from deap_ensemble import EnsembleManager, datasets, gsgp, primitive_set, pruning, stgp

X, y = datasets.load("concrete")
train, test = np.split(np.random.default_rng(0).permutation(len(y)), [int(0.7 * len(y))])
pset = primitive_set(X.shape[1])

manager = EnsembleManager(X[train], y[train], seed=0)
manager.add(stgp.toolbox(pset), count=10, size=50)
manager.add(gsgp.toolbox(pset), count=10, size=50)
manager.register(pruning.Entropy(threshold=0.5))
manager.evolve(200)

print("Prunings:", *manager.prunings, sep="\n  ")
print("Members:", *(f"{member}, {member.path}" for member in manager.members), sep="\n  ")
print(f"Test RMSE: {np.sqrt(np.mean((manager.predict(X[test]) - y[test]) ** 2)):.2f}")
