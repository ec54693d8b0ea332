import pickle
import random
import threading

import numpy as np
import pytest
from deap import base, creator, gp, tools
from helpers import hand_built, mixed, outcome, typed_pset

from deap_ensemble import (
    EnsembleManager,
    GPEnsembleRegressor,
    callbacks,
    gsgp,
    paper,
    primitive_set,
    pruning,
    stgp,
)


def migrate(manager):
    populations = [member.population for member in manager.members if member.group == 4]
    if populations:
        tools.migRing(populations, 2, tools.selBest, tools.selWorst)


@pytest.mark.filterwarnings("ignore:A class named")
@pytest.mark.parametrize("with_migration", [False, True])
def test_threads_and_processes_give_the_serial_result(with_migration, data):
    creator.create("ParallelFitness", base.Fitness, weights=(-1.0,))
    creator.create("ParallelTree", gp.PrimitiveTree, fitness=creator.ParallelFitness)
    Tree, pset = creator.ParallelTree, typed_pset()
    trees, semantic = hand_built(pset, Tree), gsgp.toolbox(primitive_set(3))
    trees.register("mate", lambda one, other: gp.cxOnePoint(one, other))
    trees.register("mutate", lambda tree: gp.mutUniform(tree, trees.expr_mut, pset))
    semantic.register("select", lambda individuals, k: random.choices(individuals, k=k))
    results = []
    for n_jobs in (None, 2):
        manager = mixed(data, n_jobs=n_jobs)
        manager.add(trees, pset, count=2, size=20)
        for toolbox in (semantic, stgp.toolbox(primitive_set(3))):
            manager.add(toolbox, size=6)
        manager.register(pruning.Correlation(0.98, probabilistic=True))
        manager.register(callbacks.EarlyStopping(patience=15))
        if with_migration:
            manager.register(callbacks.Schedule(migrate, every=4))
        manager.evolve(24)
        populations = [[*map(str, member.population)] for member in manager.members]
        results.append((outcome(manager), populations))
    assert results[0] == results[1]
    assert creator.ParallelTree is Tree


def test_the_estimator_gives_the_serial_result(data):
    one, two = (
        GPEnsembleRegressor(max_generations=15, n_jobs=n, random_state=0).fit(*data) for n in (1, 2)
    )
    assert np.array_equal(one.predict(data[0]), two.predict(data[0]))


def test_an_error_in_a_worker_brings_its_traceback(data):
    def my_select(individuals, k):
        raise LookupError("mine")

    toolbox = paper.stgp_toolbox(paper.primitive_set(3))
    toolbox.register("select", my_select)
    manager = EnsembleManager(*data, n_jobs=2)
    manager.add(toolbox, count=2, size=5)
    with pytest.raises(LookupError, match="mine") as caught:
        manager.evolve(3)
    assert "my_select" in str(caught.value.__cause__)
    assert manager.generation == 0


def test_ctrl_c_stops_the_threads_at_a_whole_generation(data):
    from _thread import interrupt_main

    interrupted, whole = mixed(data, n_jobs=2), mixed(data)
    interrupted.evolve(1)
    timer = threading.Timer(0.1, interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        interrupted.evolve(10**7)
    timer.join()
    interrupted.evolve(5)
    whole.evolve(interrupted.generation)
    assert outcome(interrupted)[:3] == outcome(whole)[:3]


def test_unpickling_leaves_the_ephemerals_following_the_seed(data):
    pset = primitive_set(3)
    pickle.loads(pickle.dumps(gsgp.toolbox(pset, *data).individual()))
    random.seed(0)
    assert pset.mapping["constant"]().value == random.Random(0).uniform(-1, 1)
