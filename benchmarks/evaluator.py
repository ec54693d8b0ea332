"""How near the evaluator comes to the core's limits, counting only the nodes that it computes."""

import time

import common
import numba
import numpy as np
from sklearn.datasets import make_friedman1

from deap_ensemble import datasets, paper
from deap_ensemble.engine import tape
from deap_ensemble.engine.jit import pointer

ROWS = 512


@numba.njit
def add_vectors(vectors, steps):
    """Nothing but `out = a + b`, on vectors that lie where `steps` say."""
    for k in range(len(steps)):
        out, a = pointer(vectors, steps[k, 0] * ROWS), pointer(vectors, steps[k, 1] * ROWS)
        b = pointer(vectors, steps[k, 2] * ROWS)
        for i in range(vectors.shape[1]):
            out[i] = a[i] + b[i]


def limit(n_bytes):
    """Billions of additions a second, with one operand anywhere in so much memory."""
    vectors = tape.aligned(n_bytes // (8 * ROWS), ROWS)
    vectors[:] = 0.0
    steps = np.tile([[0, 1, 0], [1, 0, 0]], (100_000, 1))
    steps[:, 2] = np.random.default_rng(0).integers(2, len(vectors), size=len(steps))
    seconds = min(common.timed(add_vectors, vectors, steps)[0] for _ in range(5))
    return len(steps) * ROWS / seconds / 1e9


def achieved(job):
    """Billions of results a second while tapes run, and the share of the job that they take."""
    run, totals = tape.Tape.run, np.zeros(2)

    def counted(self, rows, *args):
        start = time.perf_counter()
        run(self, rows, *args)
        totals[:] += time.perf_counter() - start, len(self.instructions) * len(rows.target)

    tape.Tape.run = counted
    seconds, _ = common.timed(job)
    tape.Tape.run = run
    return totals[1] / totals[0] / 1e9, f"{totals[0] / seconds:.0%}"


def main():
    common.header("Additions with an operand in", "Billions a second")
    for name, n_bytes in {"16 kB": 2**14, "512 kB": 2**19, "16 MB": 2**24, "1 GB": 2**30}.items():
        common.row(name, limit(n_bytes))
    common.header("Job", "Billions a second", "Share of the job's time")
    sets = {
        "airfoil": datasets.load("airfoil"),
        "20,000 rows": make_friedman1(20_000, random_state=0),
    }
    for name, (X, y) in sets.items():
        for kind, counts in (("STGP", (1, 0)), ("GSGP", (0, 1))):
            manager = paper.manager(X, y, "standard", 0, *counts, max_height=17)
            manager.evolve(100)
            common.row(f"{kind}, {name}", *achieved(lambda manager=manager: manager.evolve(400)))
    model = paper.manager(*sets["airfoil"], "standard", 0, 4, 0, max_height=17)
    model.evolve(200)
    rows = np.tile(sets["airfoil"][0], (100, 1))
    common.row("Predicting with trees", *achieved(lambda: model.predict(rows)))


if __name__ == "__main__":
    main()
