"""The cost of pruning and of the study, a published run's memory, and a first generation's time.

python benchmarks/overheads.py
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import common

from deap_ensemble import datasets, paper, pruning
from deap_ensemble.study.trials import Trial

FIRST = """
from deap_ensemble import datasets, paper
paper.manager(*datasets.load("airfoil"), "entropy").evolve(1)
"""


def pruning_share(rule, X, y):
    """Its threshold is one that nothing passes, so all 20 members are compared every time."""
    manager, spent = paper.manager(X, y, "standard", max_height=17), []

    def timed_rule(manager):
        spent.append(common.timed(rule, manager)[0])

    timed_rule.champions_only = True
    manager.register(timed_rule)
    seconds, _ = common.timed(manager.evolve, 1000)
    assert len(manager.members) == 20
    return f"{100 * sum(spent) / seconds:.1f}% of {seconds:.1f} ms"


def replay_cost(name):
    trial = Trial(*datasets.load(name), 0, 1000, None)
    alone, _ = common.timed(lambda: paper.manager(*trial.train, "standard").evolve(1000))
    return f"{common.timed(trial.published, with_kinds=False)[0] / alone:.2f}x"


def first_generation(cache):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", FIRST], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return f"{time.perf_counter() - start:.1f} s"


if __name__ == "__main__":
    X, y, _, _ = common.split(*datasets.load("airfoil"), 0)
    common.header("What", "Figure")
    with tempfile.TemporaryDirectory() as folder:
        common.row("Import and a first generation, cold", first_generation(folder))
        common.row("Import and a first generation, warm", first_generation(folder))
    for method in ("entropy", "correlation"):
        paper.manager(X, y, method).evolve(50)  # compile
    common.row("Correlation, of a generation", pruning_share(pruning.Correlation(1.0), X, y))
    common.row("Entropy, of a generation", pruning_share(pruning.Entropy(0.0), X, y))
    seconds, _ = common.timed(paper.manager(X, y, "standard").evolve, 1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    common.row("20 populations, no height limit", f"{seconds:.0f} s, {peak:.2f} GB")
    for name in ("slump", "concrete"):
        common.row(f"The study's seven methods over Standard alone, {name}", replay_cost(name))
