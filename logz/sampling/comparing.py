"""Comparing runs on one model: which is surely higher, and which path should lead."""

import math
from collections.abc import Mapping

import numpy as np

from logz.sampling.regions import Coordinates, Unvisited
from logz.sampling.routes import Run
from logz.sampling.schedule import Schedule

_FAIR = 0.1  # a variance, of about ten ancestors


def share_of(part: Run, whole: Run) -> float:
    """Return the share of one estimate of Z that another makes up, to at most 1."""
    return math.exp(min(part.log_z - whole.log_z, 0))


def surely_above(run: Run, other: Run, sds: float = 3) -> float:
    """Return the nats by which one run is above another, beyond so many sd."""
    return max(run.log_z - other.log_z - sds * math.hypot(_sd(run), _sd(other)), 0.0)


def shows_something(trial: Run, leader: Run) -> bool:
    """Say whether a short trial has kept enough ancestors to be judged, or is surely higher."""
    return trial.variance < _FAIR or surely_above(trial, leader) > 0


def elected(
    runs: Mapping[str, Run],
    leader: str,
    schedules: Mapping[str, Schedule],
    sweeps: float,
    coordinates: Coordinates,
    rng: np.random.Generator,
) -> str:
    """Return the path whose squared error in so many sweeps is clearly the least.

    That is the square of the nats by which another path shows it to be low, plus its variance.
    A run shows too little of that when it is far from converged, but never less than its
    squared length over its sweeps. A sum has no length, so its trial must show something.
    The log of an unbiased estimate is low by half its variance, so a rival that is d nats
    below the leader counts as having a variance of 2d, whatever its own particles say.
    """
    losses, leading = {}, runs[leader]
    for name, run in runs.items():
        if name not in {leader, *schedules} and not shows_something(run, leading):
            continue
        region = Unvisited.of(run.particles, coordinates, rng)
        lows = [_shortfall(run, region, runs[other], rng) for other in runs if other != name]
        low = max(lows, default=0.0)
        length = schedules[name].length if name in schedules else 0.0
        behind = leading.log_z - _sd(leading) / 2 - run.log_z  # the leader may have been lucky
        variance = max(min(run.variance, 1), 2 * behind)
        losses[name] = low**2 + max(variance * run.sweeps, length**2) / sweeps
    best = min(losses, key=losses.__getitem__)
    return best if 1.5 * losses[best] < losses[leader] else leader


def _shortfall(run: Run, unvisited: Unvisited, other: Run, rng: np.random.Generator) -> float:
    """Return the nats by which a run is low, if another is higher or has mass elsewhere."""
    elsewhere = unvisited.share_of(other.particles, rng)
    least = math.exp(min(other.log_z - run.log_z, 0) - 3 * _sd(other))
    # Two sd will do for a choice: a path that is low costs more than one that is noisy.
    return max(surely_above(other, run, 2), math.log1p(elsewhere * least))


def _sd(run: Run) -> float:
    """Return a run's sd, up to 1: any estimate is 3 nats too high at most one time in 20."""
    return min(math.sqrt(run.variance), 1.0)
