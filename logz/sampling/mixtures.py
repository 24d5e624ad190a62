"""The trial of a mixture over some modes, which shows the region that it can weigh."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logz.models.base import Model
from logz.models.search import ModeSearch
from logz.numerics.threads import ahead
from logz.numerics.weights import normalised
from logz.sampling.regions import Covered
from logz.sampling.routes import Annealing, Run
from logz.sampling.runners import worth_a_thread
from logz.sampling.schedule import Schedule

_MOST_SWEEPS = 40_000


class MixtureTrial(NamedTuple):
    """A mixture's route, a short run of it, and the region that this run has covered."""

    route: Annealing
    run: Run
    region: Covered


@contextmanager
def mixture_trial(
    search: ModeSearch,
    model: Model,
    starts: np.ndarray,
    efforts: tuple[float, float],
    expected: bool = False,
) -> Iterator[Callable[[], MixtureTrial | None]]:
    """Yield what gives the trial of a mixture over these states' modes, if the search has one.

    The `efforts` are the sweeps of the trial, and of the replicas that may follow. Its steps are
    too small to share among threads, so a trial that is `expected` runs beside the block. It has
    a generator of its own, and is the same wherever it runs.
    """
    tried, rng = min(efforts[0], _MOST_SWEEPS), np.random.default_rng(search.rng.integers(2**63))
    early = expected and worth_a_thread(search.backend, tried)
    own = copy.deepcopy(model) if early else model  # it packs its weights on first use
    trial = partial(_tried, search, own, starts, tried, efforts[1], rng)
    if not early:
        yield trial
        return
    with ahead(trial) as result:
        yield result


def _tried(
    search: ModeSearch,
    model: Model,
    starts: np.ndarray,
    tried: float,
    sweeps: float,
    rng: np.random.Generator,
) -> MixtureTrial | None:
    if not (modal := search.mixture(model, starts, sweeps, rng)):
        return None
    route = Annealing(modal.proposal, Schedule.even(), search.backend.breadth)
    first = route.run(tried / 4, rng)  # finds which components lead to the mass
    modal = modal.reweighted(first.particles.states, normalised(first.particles.log_weights))
    route = replace(route.respaced([first]), proposal=modal.proposal)
    run = route.run(tried * 0.75, rng)
    return MixtureTrial(route.respaced([run]), run, Covered.of(modal, run.particles, rng))
