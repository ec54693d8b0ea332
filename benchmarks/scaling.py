"""Cores, a cluster, large data: scaling.py [cores] [dask] [cluster] [million] [tenfold] [memory].

Times are wall-clock, so nothing else may be running.
"""

import multiprocessing
import os
import random
import re
import sys
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import common
import numpy as np
import psutil
from sklearn.datasets import make_friedman1

from deap_ensemble import (
    EM3GPClassifier,
    EnsembleManager,
    GPEnsembleClassifier,
    GPEnsembleRegressor,
    M3GPClassifier,
    datasets,
    paper,
    pruning,
)


def seconds(function, *args, **keywords):
    start = time.perf_counter()
    function(*args, **keywords)
    return time.perf_counter() - start


def apart(function, *args):
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def peak_gb():
    """From Linux itself: `ru_maxrss` starts at the parent process's."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def friedman(rows, features=10, classes=False, noise=1):
    X, y = make_friedman1(rows, features, noise=noise, random_state=0)
    return X, np.digitize(y, [12, 17]) if classes else y


def published(data, ngen, each=10, height=17, **where):
    manager = EnsembleManager(*data, 0, **where)
    pset = paper.primitive_set(data[0].shape[1])
    manager.add(paper.stgp_toolbox(pset, height), count=each)
    manager.add(paper.gsgp_toolbox(pset), count=each)
    manager.register(pruning.Entropy(0.05))
    manager.evolve(ngen)
    return manager


def own_select(data, ngen, **where):
    def select(individuals, k):
        return [max(random.choices(individuals, k=4), key=lambda i: i.fitness) for _ in range(k)]

    manager = EnsembleManager(*data, 0, **where)
    toolbox = paper.stgp_toolbox(paper.primitive_set(data[0].shape[1]), 10)
    toolbox.register("select", select)
    manager.add(toolbox, count=10)
    manager.evolve(ngen)


def fit(estimator, data, **settings):
    return estimator(random_state=0, **settings).fit(*data)


def cores():
    concrete, large, classes = datasets.load("concrete"), friedman(20_000), friedman(5000, 10, True)
    cases = {
        "Published, concrete, 1,000 generations": partial(published, concrete, 1000, height=None),
        "The same with height 17": partial(published, concrete, 1000),
        "Height 17, 20,000 rows, 40 generations": partial(published, large, 40),
        "Own select (processes), concrete, 1,000 generations": partial(own_select, concrete, 1000),
        "Regressor, concrete": partial(fit, GPEnsembleRegressor, concrete),
        "Regressor, 20,000 rows": partial(fit, GPEnsembleRegressor, large, max_generations=40),
        "Classifier, 5,000 rows": partial(fit, GPEnsembleClassifier, classes, max_generations=40),
        "M3GP, 5,000 rows": partial(fit, M3GPClassifier, classes, generations=25),
        "eM3GP, 5,000 rows": partial(fit, EM3GPClassifier, classes, generations=25),
    }
    common.header("Run", "One worker, s", "Two workers, s", "Ratio")
    for name, case in cases.items():
        one, two = np.min([[seconds(case, n_jobs=n) for n in (1, 2)] for _ in range(2)], axis=0)
        common.row(name, one, two, f"{one / two:.2f}")


def dask():
    """Two local workers, with Dask's settings for the allocator and with roomier ones."""
    from dask import config
    from distributed import Client

    concrete, key = datasets.load("concrete"), "distributed.nanny.pre-spawn-environ"
    roomy = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}
    published(concrete, 10, 2)
    alone = seconds(published, concrete, 1000, height=None)
    common.header("Allocator", "No cluster, s", "Two workers, s", "Ratio")
    for name, settings in {"Dask's": {}, "Roomy": roomy}.items():
        with (
            config.set({key: config.get(key) | settings}),
            Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client,
        ):
            published(concrete, 10, 2, client=client)
            two = seconds(published, concrete, 1000, height=None, client=client)
        common.row(name, alone, two, f"{alone / two:.2f}")


def cluster():
    """The manager's process and the scheduler's are measured apart from the workers'."""
    from distributed import Client, LocalCluster

    data, options = datasets.load("concrete"), {"threads_per_worker": 1, "dashboard_address": None}
    common.header("Populations", "Start, ms each", "Coordinator, us", "Bytes", "Worker, us")
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        published(data, 10, 2, client=client)
        workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]

        def counters():
            loopback = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            busy = sum(sum(worker.cpu_times()[:2]) for worker in workers)
            return np.array([1e6 * time.process_time(), loopback, 1e6 * busy])

        for each in (10, 50):
            start, manager = common.timed(published, data, 0, each, client=client)
            manager.evolve(128)
            before, logbook = counters(), manager.evolve(320)
            count = sum(logbook.select("members")[-320:])
            common.row(2 * each, 500 * start / each, *(counters() - before) / count)
            del manager


def _million(classes):
    estimator = GPEnsembleClassifier if classes else GPEnsembleRegressor
    X, y = friedman(1_050_000, 20, classes)
    fit(estimator, (X[:300], y[:300]), max_generations=2)  # compile
    rows = []
    for settings in ({"max_time": 30}, {"max_time": 5}):
        model = estimator(n_jobs=2, random_state=0, **settings)
        taken = seconds(model.fit, X[: 10**6], y[: 10**6])
        score = model.score(X[10**6 :], y[10**6 :])
        rows.append((settings["max_time"], taken, model.n_generations_, score, peak_gb()))
    return rows


def million():
    common.header("Estimator", "max_time", "Seconds", "Generations", "Test score", "Peak GB")
    for name, classes in (("Regressor", False), ("Classifier", True)):
        for row in apart(_million, classes):
            common.row(name, *row)


def _cost(estimator, rows, features, n_members, max_generations):
    """Without noise, so that the run does not stop early."""
    data = friedman(rows, features, estimator is GPEnsembleClassifier, noise=0)
    fit(estimator, (data[0][:300], data[1][:300]), max_generations=2)
    before, model = peak_gb(), estimator(n_members=n_members, max_generations=max_generations)
    taken = seconds(model.set_params(random_state=0).fit, *data)
    return taken, peak_gb() - before, model.n_generations_


def _published_cost(rows, features, populations, generations):
    data = friedman(rows, features)
    published((data[0][:300], data[1][:300]), 5, 1)
    before = peak_gb()
    return seconds(published, data, generations, populations // 2), peak_gb() - before, generations


def tenfold():
    names = "rows", "features", "populations", "generations"
    jobs = {
        "Regressor": (partial(_cost, GPEnsembleRegressor), (5000, 20, 3, 30)),
        "Classifier": (partial(_cost, GPEnsembleClassifier), (5000, 20, 3, 30)),
        "Published, height 17": (_published_cost, (2000, 20, 2, 300)),
    }
    common.header("Run", "Ten times the", "Time", "Memory", "Generations run")
    for job, (cost, base) in jobs.items():
        small = apart(cost, *base)
        for k, name in enumerate(names):
            large = apart(cost, *base[:k], 10 * base[k], *base[k + 1 :])
            ratios = (f"{large[i] / small[i]:.1f}x" for i in range(2))
            common.row(job, name, *ratios, f"{small[2]} and {large[2]}")


def _long_run():
    manager = paper.manager(
        *datasets.load("concrete"), "standard", n_stgp=1, n_gsgp=0, max_height=17
    )
    sizes = []
    for _ in range(5):
        manager.evolve(2000)
        sizes.append(round(psutil.Process().memory_info().rss / 1e6))
    return sizes


def memory():
    print("MB after each 2,000 generations of STGP:", *apart(_long_run))
    model = fit(GPEnsembleRegressor, friedman(1000, 20), max_generations=20, n_jobs=2)
    common.header("Rows predicted", "Seconds", "MB beyond the input and the answer")
    for rows in (10**5, 10**6, 10**7):
        X = np.random.default_rng(0).random((rows, 20), np.float32)
        tracemalloc.start()
        taken = seconds(model.predict, X)
        common.row(f"{rows:,}", taken, (tracemalloc.get_traced_memory()[1] - 8 * rows) / 1e6)
        tracemalloc.stop()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cores, dask, cluster, million, tenfold, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
