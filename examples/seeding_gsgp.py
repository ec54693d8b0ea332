"""Start a GSGP population from the champions of short STGP and GSGP runs."""

from deap_ensemble import EnsembleManager, datasets, paper

X, y = datasets.load("yacht")
demes = paper.manager(X, y, "standard", max_height=8)
demes.evolve(25)

manager = EnsembleManager(X, y, seed=1)
toolbox = paper.gsgp_toolbox(paper.primitive_set(X.shape[1]))
plain, seeded = manager.add(toolbox, count=2, sample="all")
seeded.population[:20] = [member.best for member in demes.members]
manager.evolve(100)
print(f"Training RMSE: {plain.error:.2f} from random trees, {seeded.error:.2f} from champions")
