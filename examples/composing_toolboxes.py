"""Toolboxes are DEAP's own: register what you like, and mix the results in one ensemble."""

from deap import tools

from deap_ensemble import EnsembleManager, datasets, gsgp, primitive_set, stgp

X, y = datasets.load("yacht")
pset = primitive_set(X.shape[1])

lexicase = stgp.toolbox(pset)
lexicase.register("select", tools.selAutomaticEpsilonLexicase)

mine = stgp.toolbox(pset)
mine.register("select", lambda individuals, k: tools.selBest(individuals, k // 4))

careful = gsgp.toolbox(pset)
careful.register("mutate", gsgp.mutFitted, rate=0.1, terms=4)

manager = EnsembleManager(X, y, seed=0)
for toolbox in (lexicase, mine, careful):
    manager.add(toolbox, size=40)
manager.evolve(40)
for member in manager.members:
    print(member, member.path, *member.path_reasons)
