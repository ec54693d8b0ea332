"""Islands: DEAP's ring migration as a callback."""

from deap import tools

from deap_ensemble import callbacks, datasets, paper


def migrate(manager):
    populations = [member.population for member in manager.members]
    tools.migRing(populations, 5, tools.selBest, replacement=tools.selWorst)


manager = paper.manager(*datasets.load("yacht"), "standard", n_stgp=4, n_gsgp=0, max_height=12)
manager.register(callbacks.Schedule(migrate, every=10))
manager.evolve(100)
print(*manager.members, sep="\n")
