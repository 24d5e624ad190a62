"""One fresh estimate of a model's log Z, and a check for mass that it has missed."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from logz.models.target import Search, Target
from logz.numerics.weights import log_mean_exp, log_sum_exp, shares
from logz.samplers.follower import within
from logz.samplers.swarm import Swarm

_CHECK = 0.04  # the share of the sweeps that look for more mass
_BY_CHANCE = 4  # families' worth of mass that may lie beyond all the particles without a fault
_MOST_DRAWS = 200_000  # in one census, which keeps every state
_SAMPLES = 256  # that stand for the model, in the check and from a census


class Level(NamedTuple):
    """An estimate of log Z, in ``swarm.log_z``, with the weighted samples behind it."""

    swarm: Swarm
    variance: float
    missed: float  # the share of Z that annealing missed, and the check found
    floor: float  # a sure lower bound on log Z
    sweeps: int


def measure(model: Target, search: Search, sweeps: int, hints: np.ndarray) -> Level:
    """Estimate log Z in about so many sweeps of one chain. `hints` may be samples of the model."""
    rng = search.rng
    if model.narrow:
        sweeps = min(sweeps, _MOST_DRAWS)
        found = search.weigh(model, sweeps, hints[:64], _SAMPLES)
        return Level(Swarm(found.states, found.log_z), found.variance, 0.0, found.floor, sweeps)
    explorers = search.explore(model, within(sweeps * _CHECK / 20, 48, 4096))
    starts = _mixed(hints, explorers, rng)
    swarm = _annealed(model, search, starts, sweeps * (1 - _CHECK), again=True)
    level = Level(swarm, swarm.variance, 0.0, search.floor(model, explorers), sweeps)
    level = _checked(level, model, search, explorers)
    search.remember(model, level.swarm.drawn(_SAMPLES, rng).states)
    return level


def pooled(levels: Sequence[Level]) -> Level:
    """Average estimates of one model as estimates of Z, for which each is unbiased."""
    swarm, sweeps = levels[0].swarm, levels[0].sweeps
    for level in levels[1:]:
        total = sweeps + level.sweeps
        swarm, sweeps = swarm.joined(level.swarm, sweeps / total, level.sweeps / total), total
    parts = shares(np.array([each.swarm.log_z + math.log(each.sweeps) for each in levels]))
    _, variances, missed, floors, _ = zip(*levels, strict=True)
    return Level(swarm, np.square(parts) @ variances, parts @ missed, max(floors), sweeps)


def _annealed(
    model: Target, search: Search, starts: np.ndarray, sweeps: float, again: bool
) -> Swarm:
    """Run SMC along a path that leads to the modes of these states."""
    reference, path = search.approach(model, starts, sweeps * search.fit_share, again)
    # More particles give a steadier variance, and more steps less of it.
    count = within(math.sqrt(sweeps) / 2.5, 32, 1024)
    swarm = Swarm(reference.draw(count, search.rng), reference.log_z)
    swarm.anneal(path, max(round(sweeps * (1 - search.fit_share) / count), 2), search.rng)
    return swarm


def _checked(level: Level, model: Target, search: Search, explorers: np.ndarray) -> Level:
    """Add the mass that lies further from the particles than they lie from each other.

    If the particles are samples of the model, that region holds about as much as one family. If it
    holds far more, the explorers have found a mode that the path does not lead to.
    """
    swarm = level.swarm
    beyond = _outskirts(swarm.drawn(_SAMPLES, search.rng))
    if not len(strays := explorers[beyond(explorers)]):
        return level
    starts = strays[search.rng.integers(len(strays), size=len(explorers))]
    other = _annealed(model, search, starts, level.sweeps * _CHECK, again=False)
    if not (outside := beyond(other.states)).any():
        return level
    log_weights = np.where(outside, other.log_weights, -np.inf)
    log_z = other.log_z + float(log_mean_exp(log_weights))
    extra = Swarm(other.states[outside], log_z, log_weights[outside], other.families[outside])
    missed = math.exp(extra.log_z - log_sum_exp(np.array([extra.log_z, swarm.log_z])))
    if missed * swarm.size < _BY_CHANCE:
        return level
    # Where one mode was missed, more may be, so what was found is doubted as a whole.
    doubt = 0.25 + min(other.variance + 1 / extra.size, 1)
    variance = (1 - missed) ** 2 * level.variance + missed**2 * doubt
    return level._replace(swarm=swarm.joined(extra, 1, 1), variance=variance, missed=missed)


def unseen(level: Level, swarm: Swarm, rng: np.random.Generator) -> float:
    """Return the nats by which other particles fall short, for want of modes that a level has.

    Their own variance cannot show this, and a rough level's log Z would not outvote them.
    """
    some = swarm.drawn(_SAMPLES, rng)
    share = shares(level.swarm.log_weights) @ _outskirts(some)(level.swarm.states)
    return -math.log1p(-max(share - _BY_CHANCE / some.size, 0))


def _outskirts(swarm: Swarm) -> Callable[[np.ndarray], np.ndarray]:
    """Return a test for states further from these particles than any is from another family."""
    between = _distances(swarm.states, swarm.states)
    related = swarm.families[:, None] == swarm.families
    reach = (between if related.all() else np.where(related, np.inf, between).min(axis=1)).max()
    return lambda states: _distances(states, swarm.states).min(axis=1) > reach


def _mixed(hints: np.ndarray, explorers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return both in a random order, in which any first few are about half hints."""
    ranks = np.concatenate([rng.permutation(len(hints)), rng.permutation(len(explorers))])
    return np.concatenate([hints, explorers])[ranks.argsort(kind="stable")]


def _distances(states: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared distance of each pair."""
    states, others = states.astype(np.float32), others.astype(np.float32)
    squares = np.square(states).sum(axis=1)[:, None] + np.square(others).sum(axis=1)
    return squares - 2 * (states @ others.T)
