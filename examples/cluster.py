"""Evolve on a Dask cluster: the one at DASK_SCHEDULER_ADDRESS, or else two local workers.

To make one, run `dask scheduler` on one machine, and `dask worker ITS_ADDRESS` on the others.
"""

import os

from dask.distributed import Client

from deap_ensemble import EnsembleManager, datasets, gsgp, primitive_set, pruning, stgp

if __name__ == "__main__":
    X, y = datasets.load("concrete")
    pset = primitive_set(X.shape[1])
    address = os.environ.get("DASK_SCHEDULER_ADDRESS")

    with Client(address) if address else Client(n_workers=2, threads_per_worker=1) as client:
        manager = EnsembleManager(X, y, seed=0, client=client)
        manager.add(stgp.toolbox(pset), count=4, size=20)
        manager.add(gsgp.toolbox(pset), count=4, size=20)
        manager.register(pruning.Entropy(threshold=0.5))
        manager.evolve(30)

    print(*manager.members, sep="\n")
    print(manager.predict(X[:3]))  # the champions have come back; the populations have not
