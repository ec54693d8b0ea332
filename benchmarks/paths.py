"""Every feature through every interface, at every shape: paths.py [ROWSxFEATURES]...

Each cell is the CPU seconds of a small, fixed job on one core, so that a gap stands out.
"""

import os
import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import common
import numpy as np
from deap import algorithms, tools

import deap_ensemble
from deap_ensemble import EnsembleManager, gsgp, paper, primitive_set, pruning, stgp

SHAPES = [f"{rows}x{features}" for rows in (100, 10_000, 1_000_000) for features in (5, 1000)]
MOST_CELLS_AS_TEXT = 10**8


def make(rows, features):
    """Skewed features on many scales, a kinked target, and four uneven classes."""
    rng = np.random.default_rng(8)
    X = rng.standard_exponential((rows, features), np.float32)
    y = np.abs(X[:, 0] - X[:, 1]) * np.tanh(X[:, 2]) + np.sqrt(X[:, 3]) + rng.normal(0, 0.2, rows)
    X *= 10 ** rng.uniform(-2, 3, features).astype(np.float32)
    return X, y, np.digitize(y, np.quantile(y, [0.1, 0.5, 0.8]))


def in_deap(toolbox, size):
    random.seed(0)
    algorithms.eaSimple(toolbox.population(n=size), toolbox, 0.6, 0.3, 5, verbose=False)


def stgp_alone(X, y):
    toolbox = paper.stgp_toolbox(paper.primitive_set(X.shape[1]), 17)
    evaluator = stgp.evaluator(toolbox.pset, X, y)
    toolbox.register("evaluate", evaluator)
    toolbox.register("map", evaluator.map)
    in_deap(toolbox, 50)


def managed(X, y, ngen, python=False):
    manager, pset = EnsembleManager(X, y, 0), primitive_set(X.shape[1])
    for toolbox in (stgp.toolbox(pset), gsgp.toolbox(pset)):
        if python:
            toolbox.register("select", lambda individuals, k: tools.selBest(individuals, k))
        manager.add(toolbox, count=2, size=20)
    manager.register(pruning.Entropy(0.1))
    manager.evolve(ngen)
    return manager


def published(X, y):
    paper.manager(X, y, "correlation", n_stgp=1, n_gsgp=1).evolve(5)


def command(*arguments):
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def measure(rows, features, folder):
    """The seconds of each job, by name."""
    (X, y, labels), found = make(rows, features), {}

    def time(name, function, *args):
        found[name], result = common.timed(function, *args)
        print(f"{rows}x{features} {name}: {found[name]:.3g}", file=sys.stderr)
        return result

    time("stgp.evaluator in eaSimple", stgp_alone, X, y)
    time(
        "gsgp.toolbox in eaSimple", lambda: in_deap(gsgp.toolbox(primitive_set(features), X, y), 10)
    )
    time("Manager, published", published, X, y)
    time("Manager, Python path", managed, X, y, 5, True)
    manager = time("Manager, compiled", managed, X, y, 5)
    time("Checkpoint: save", manager.save, folder / "run")
    time("Checkpoint: restore", manager.restore, folder / "run")
    del manager
    for name in ("M2GP", "M3GP", "EM3GP"):
        time(
            name, getattr(deap_ensemble, f"{name}Classifier")(50, 3, random_state=0).fit, X, labels
        )
    settings = {"max_generations": 10, "random_state": 0}
    classifier = time("Classifier", deap_ensemble.GPEnsembleClassifier(**settings).fit, X, labels)
    time("Classifier: predict", classifier.predict, X)
    del classifier
    regressor = time("Regressor", deap_ensemble.GPEnsembleRegressor(**settings).fit, X, y)
    time("Regressor: predict", regressor.predict, X)
    time("Model: save", regressor.model_.save, folder / "model")
    model = time("Model: load", deap_ensemble.load, folder / "model")
    time("Model: to_numpy", model.to_numpy)
    time("Formula: to_sympy", model.formula.model.to_sympy)
    if X.size <= MOST_CELLS_AS_TEXT:
        np.savetxt(table := folder / "table.csv", np.column_stack([X, y]), "%.6g", ",")
        cli = partial(command, "-m", "deap_ensemble.cli")
        options = "-o", folder / "fitted", "--jobs", 1, "--max-time", 1
        found["Command: fit --max-time 1"] = cli("fit", table, *options)
        found["Command: predict"] = cli("predict", folder / "fitted", table)
    found["Import"] = command("-c", "import deap_ensemble")
    return found


def main(shapes):
    with tempfile.TemporaryDirectory() as folder:
        measure(60, 4, Path(folder))  # compile
        columns = [measure(*map(int, shape.split("x")), Path(folder)) for shape in shapes]
    common.header("Job", *shapes)
    for name in max(columns, key=len):
        common.row(name, *(f"{each[name]:.2g}" if name in each else "" for each in columns))


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)
