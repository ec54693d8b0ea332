"""Two ways to write a pruning criterion."""

import numpy as np

from deap_ensemble import callbacks, datasets, paper, pruning

X, y = datasets.load("yacht")


def close(a, b):
    return np.abs(a - b).mean() < 0.05 * y.std()


def drop_stragglers(manager):
    best = min(manager.members, key=lambda member: member.error)
    for member in manager.members:
        if member.error > 2 * best.error:
            manager.prune(member, into=best, reason="twice the best error")


manager = paper.manager(X, y, "standard", max_height=17)
manager.register(pruning.Pairwise(close))
manager.register(callbacks.Schedule(drop_stragglers, warmup=20, every=10))
manager.evolve(60)
print(*manager.prunings, sep="\n")
