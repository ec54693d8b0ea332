"""The three plots of a pruned run, written to a new temporary folder."""

import tempfile
from pathlib import Path

from matplotlib import pyplot

from deap_ensemble import EnsembleManager, datasets, gsgp, plots, primitive_set, pruning, stgp

X, y = datasets.load("concrete")
pset = primitive_set(X.shape[1])

manager = EnsembleManager(X, y, seed=0)
manager.add(stgp.toolbox(pset), count=10, size=50)
manager.add(gsgp.toolbox(pset), count=10, size=50)
manager.register(pruning.Correlation(threshold=0.98))
manager.evolve(30)

folder = Path(tempfile.mkdtemp(prefix="plots-"))
for plot in (plots.history, plots.timeline, plots.similarity):
    path = folder / f"{plot.__name__}.png"
    figure = plot(manager).figure
    figure.savefig(path, dpi=100)
    pyplot.close(figure)
    print("Wrote", path)
