"""Populations that live on a Dask cluster.

Each round of a population is a task that depends on its last. So Dask runs it where the population
is, moves it if another worker is idle, and repeats the chain if a worker is lost.
"""

import random
import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from distributed import Client, WorkerPlugin, get_worker

from ..model.program import Program
from ..population.sample import Data
from .course import Course
from .parcels import Parcel
from .track import Report, Track


class Cluster:
    def __init__(self, client: Client, data: Data) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
        self.client, self._name = client, f"deap_ensemble-{uuid.uuid4().hex}"
        self._require_open()
        _spare_global_generator()
        client.register_plugin(_Rows(data), name=self._name)
        weakref.finalize(self, _withdraw, client, self._name).atexit = False

    def advance(self, courses: Sequence[Course], count: int) -> None:
        keeps = [course.champion_keys() for course in courses]
        tracks = [self._adopt(c.track, keep) for c, keep in zip(courses, keeps, strict=True)]
        starts = [track.latest for track in tracks]
        parcels = self.map(_advance, starts, keeps, count=count)
        try:
            answers = self.gather(_reports, parcels)
        except BaseException:
            self.client.cancel(parcels)  # or the traceback would keep them alive
            raise
        for course, track, keep, parcel, reports in zip(
            courses, tracks, keeps, parcels, answers, strict=True
        ):
            course.follow(Remote(self, track.home, keep, course.age, track.latest, parcel), reports)

    def bring_champions(self, courses: Collection[Course]) -> None:
        """So that the manager can predict once the cluster has gone."""
        self.fetch([(c.track, c.report.champion) for c in courses if self._holds(c.track)])

    def fetch(self, champions: Sequence[tuple["Remote", int]]) -> None:
        if absent := [(track, key) for track, key in champions if key not in track.home.champions]:
            parcels, keys = [track.latest for track, _ in absent], [[key] for _, key in absent]
            records = self.gather(_ask, parcels, keys, method=Track.dump_champion)
            for (track, key), record in zip(absent, records, strict=True):
                track.home = track.home.with_champion(key, record)

    def map(self, function: Callable[..., Any], *arguments: Any, **shared: Any) -> list[Any]:
        self._require_open()
        return self.client.map(function, *arguments, pure=False, rows=self._name, **shared)

    def gather(self, function: Callable[..., Any], *arguments: Any, **shared: Any) -> list[Any]:
        return self.client.gather(self.map(function, *arguments, **shared))

    def _holds(self, track: Any) -> bool:
        return isinstance(track, Remote) and track.cluster is self

    def _adopt(self, track: Any, keep: Collection[int]) -> "Remote":
        if self._holds(track):
            return track
        home = track.at_home()
        home.release()
        parcel = Parcel.of(home, keep)
        return Remote(self, home, keep, home.latest.age, parcel, parcel)

    def _require_open(self) -> None:
        if self.client.status != "running":
            raise RuntimeError(
                "the Dask client is closed. Champions come back after each evolve, but populations "
                "stay on the cluster: to go on without it, save the manager before closing it"
            )


class Remote:
    """Stands in for a track that is on the cluster, with the same methods."""

    def __init__(
        self,
        cluster: Cluster,
        home: Track,
        keep: Collection[int],
        start_age: int,
        start: Any,
        latest: Any,
    ) -> None:
        self.cluster, self.keep, self.population = cluster, keep, home.population
        self.home = home.restarted(home.champions.keys() & keep)  # stale, but for its champions
        self.start_age, self.start, self.latest = start_age, start, latest
        self._whole: Track | None = None

    def at_home(self) -> Track:
        if self._whole is None:
            (packed,) = self.cluster.gather(_packed, [self.latest])
            self._whole = self.home = self.home.follow(packed).restarted(packed.keys)
        return self._whole

    def rewind(self, age: int) -> tuple["Remote", None]:
        count = age - self.start_age
        (parcel,) = self.cluster.map(_advance, [self.start], [self.keep], count=count)
        return Remote(self.cluster, self.home, self.keep, age, parcel, parcel), None

    def individuals(self) -> tuple["Remote", list[Any]]:
        return self, self.at_home().individuals()[1]

    def replace(self, individuals: Sequence[Any]) -> tuple[Track, Report | None]:
        return self.at_home().replace(individuals)

    def dump(self, keys: Sequence[int]) -> tuple["Remote", dict[str, Any]]:
        return self, self.at_home().dump(keys)[1]

    def best(self, key: int) -> tuple["Remote", Any]:
        self.cluster.fetch([(self, key)])
        return self, self.home.best(key)[1]

    def program(self, key: int) -> tuple["Remote", Program]:
        self.cluster.fetch([(self, key)])
        return self, self.home.program(key)[1]

    def release(self) -> tuple["Remote", None]:
        with suppress(RuntimeError):  # a closed cluster has nothing to free
            (self.latest,) = self.cluster.map(_released, [self.latest])
        return self, None


class _Rows(WorkerPlugin):
    """Dask hands a plugin to each worker once, and to any that joins later."""

    def __init__(self, data: Data) -> None:
        self.data = data

    def setup(self, worker: Any) -> None:
        _spare_global_generator()


def _withdraw(client: Client, name: str) -> None:
    def unregister() -> None:
        with suppress(Exception):  # the cluster may be closing
            client.unregister_worker_plugin(name)

    if client.status == "running":  # the collector may be running in Dask's own thread
        threading.Thread(target=unregister, daemon=True).start()


def _spare_global_generator() -> None:
    """Give Dask's threads a generator of their own, or they would take draws from DEAP's."""
    own = random.Random()
    methods = {name: getattr(own, name) for name in random.__all__ if hasattr(own, name)}
    swaps = {id(getattr(random, name)): method for name, method in methods.items()}
    swaps[id(random)] = SimpleNamespace(**vars(random) | methods)  # type: ignore[assignment]
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("dask", "distributed", "tornado"):
            names = vars(module)
            names.update({key: swaps[id(old)] for key, old in names.items() if id(old) in swaps})


def _data(rows: str) -> Data:
    return get_worker().plugins[rows].data  # type: ignore[attr-defined]


def _advance(parcel: Parcel, keep: Collection[int], count: int, rows: str) -> Parcel:
    return parcel.advance(_data(rows), count, keep)


def _reports(parcel: Parcel, rows: str) -> Sequence[Report]:
    return parcel.reports


def _packed(parcel: Parcel, rows: str) -> Any:
    return parcel.packed()


def _ask(parcel: Parcel, args: Sequence[Any], method: Callable[..., Any], rows: str) -> Any:
    return parcel.ask(_data(rows), method, *args)


def _released(parcel: Parcel, rows: str) -> Parcel:
    parcel.ask(_data(rows), Track.release)
    return parcel
