"""Save a run as it goes, and go on with it in a new manager."""

import tempfile
from pathlib import Path

from deap_ensemble import callbacks, datasets, paper


def build(path):
    manager = paper.manager(*datasets.load("yacht"), "prob-entropy", max_height=17)
    manager.register(callbacks.Checkpoint(path, every=10))
    if path.exists():
        manager.restore(path)
    return manager


with tempfile.TemporaryDirectory() as folder:
    checkpoint = Path(folder) / "run.checkpoint"
    build(checkpoint).evolve(25)

    manager = build(checkpoint)
    print("Going on from generation", manager.generation)
    print(manager.evolve(40 - manager.generation)[-1])
