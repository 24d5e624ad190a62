"""Where replicas run: in turn, on threads, or on Dask.

Each replica has a seed of its own and reads nothing that another writes, so the results are the
same bits wherever they run.
"""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from logz.diagnostics import InputError, option
from logz.models.backend import Backend
from logz.models.search import Sampling
from logz.numerics import cluster, threads
from logz.numerics.progress import swept
from logz.sampling.routes import Route, Run

# Runs a route for so many sweeps once for each seed, and returns the runs in that order.
Runner = Callable[[Route, float, Sequence[int]], list[Run]]
_WORTH_A_THREAD = 0.01  # seconds of one replica, which repay a copy of the route


def in_turn(route: Route, sweeps: float, seeds: Sequence[int]) -> list[Run]:
    """Run replicas one after another."""
    return [route.run(sweeps, np.random.default_rng(seed)) for seed in seeds]


@contextmanager
def runner_for(backend: Backend, scheduler: Any = None) -> Iterator[Runner]:
    """Yield what runs replicas on a Dask scheduler, or else on the threads that are allowed."""
    if scheduler is None:
        yield partial(_on_threads, backend)
        return
    cluster.check(scheduler, None)
    with cluster.connect(scheduler, None, 1) as client:
        yield partial(_on_cluster, client)


def worth_a_thread(backend: Sampling, sweeps: float) -> bool:
    """Say whether a second thread is allowed, and would gain by taking on so many sweeps."""
    long = backend.threaded and sweeps * backend.sweep_seconds >= _WORTH_A_THREAD
    return long and threads.count() > 1


def _on_threads(backend: Backend, route: Route, sweeps: float, seeds: Sequence[int]) -> list[Run]:
    if len(seeds) < 2 or not worth_a_thread(backend, sweeps):
        return in_turn(route, sweeps, seeds)
    own = threading.local()  # a path changes as it is walked

    def replica(seed: int) -> Run:
        if not hasattr(own, "route"):
            own.route = copy.deepcopy(route)
        return _alone(own.route, sweeps, seed)

    with closing(threads.side_by_side(replica, seeds)) as runs:
        return [*map(_counted, runs)]


def _on_cluster(client: Any, route: Route, sweeps: float, seeds: Sequence[int]) -> list[Run]:
    tasks, runs = {n: partial(_alone, route, sweeps, seed) for n, seed in enumerate(seeds)}, {}
    with closing(cluster.dispatch(client, tasks, None)) as outcomes:
        for number, outcome in outcomes:
            if isinstance(outcome, cluster.Failure):
                raise InputError(f"A replica failed on the {option('scheduler')}: {outcome.reason}")
            runs[number] = _counted(outcome)
    return [runs[number] for number in tasks]


def _alone(route: Route, sweeps: float, seed: int) -> Run:
    with threads.limit(1):
        return route.run(sweeps, np.random.default_rng(seed))


def _counted(run: Run) -> Run:
    swept(round(run.sweeps))
    return run
