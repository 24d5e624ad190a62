"""One fresh estimate of a model's log Z, and a check for mass that it has missed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logz.models.target import Search, Target
from logz.numerics.weights import (
    log_mean_exp,
    log_sum_exp,
    relative_variance,
    resample,
    shares,
    squared_distances,
)
from logz.samplers.follower import within
from logz.samplers.swarm import Swarm

_EXPLORE = 0.05  # the share of the sweeps that look for modes
_DEEPER, _AROUND = 0.25, 0.15  # on a rugged model: that look further, and that weigh the heaviest
_CHECK = 0.04  # of each check on the path
_EXPLORER = 15  # sweeps' worth of work
_FEWEST, _MOST = 192, 4096  # explorers; a path that is sure of one mode still needs a search
_NEAR = 12.0  # nats; modes whose bound is further below log Z than this have never held much of it
_ROUGH = 0.05**2  # a variance; above it, the path may have weighed its modes wrongly
_MEMORY = 0.8  # per level; a rugged model stays so, even where a search finds nothing
_DOUBT = 0.25**2  # the variance of mass that only the search found, for the small modes it missed
_MOST_HIGH = 3.0  # nats; an unbiased estimate of Z is too high by more at most one time in 20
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


class _Outskirts(NamedTuple):
    """The states that are further from some particles than any of those is from another family.

    If the particles are samples of the model, this region holds about as much as one family.
    """

    states: np.ndarray
    reach: float  # a squared distance
    by_chance: float  # the most that it would then hold, as a share of Z

    def holds(self, states: np.ndarray) -> np.ndarray:
        """Say which of these states lie in it."""
        return squared_distances(states, self.states).min(axis=1) > self.reach


def measure(model: Target, search: Search, sweeps: int, hints: np.ndarray) -> Level:
    """Estimate log Z in about so many sweeps of one chain. `hints` may be samples of the model."""
    rng = search.rng
    if model.narrow:
        sweeps = min(sweeps, _MOST_DRAWS)
        found = search.weigh(model, sweeps, hints[:64], _SAMPLES)
        return Level(Swarm(found.states, found.log_z), found.variance, 0.0, found.floor, sweeps)
    deeper, around = (sweeps * search.rugged * share for share in (_DEEPER, _AROUND))
    count = within(sweeps * _EXPLORE / _EXPLORER, _FEWEST, _MOST)
    explorers = search.explore(model, count, round(deeper / _EXPLORER))
    starts = _mixed([hints, explorers.states] + [explorers.favoured] * explorers.rare, rng)
    swarm = _annealed(model, search, starts, sweeps * (1 - _EXPLORE) - deeper - around, again=True)
    level = Level(swarm, swarm.variance, 0.0, explorers.floor, sweeps)
    search.rugged *= _MEMORY
    suspect = explorers.rare or level.variance > _ROUGH or level.floor > swarm.log_z
    if suspect and level.floor > swarm.log_z - _NEAR:
        samples = _mixed([hints, swarm.drawn(_SAMPLES, rng).states], rng)[:_SAMPLES]
        starts = np.concatenate([explorers.favoured, samples])
        if peaks := _peaks(level, model, search, starts, round(max(around, sweeps * _CHECK))):
            share = math.exp(min(log_mean_exp(peaks[1]) - swarm.log_z, 0))
            search.rugged = max(search.rugged, share * explorers.rare)
            level = _with_peaks(level, *peaks, rng)
    level = _checked(level, model, search, explorers.states)
    search.remember(model, level.swarm.drawn(_SAMPLES, rng).states)
    return level


def pooled(levels: Sequence[Level]) -> Level:
    """Average estimates of one model as estimates of Z, for which each is unbiased."""
    swarm, sweeps = levels[0].swarm, levels[0].sweeps
    for level in levels[1:]:
        total = sweeps + level.sweeps
        swarm, sweeps = swarm.joined(level.swarm, sweeps / total, level.sweeps / total), total
    parts = shares(np.array([each.swarm.log_z + math.log(each.sweeps) for each in levels]))
    variances = [_capped(each, levels) for each in levels]
    missed, floor = [each.missed for each in levels], max(each.floor for each in levels)
    return Level(swarm, np.square(parts) @ variances, parts @ missed, floor, sweeps)


def _capped(level: Level, levels: Sequence[Level]) -> float:
    """Past 1 a variance says little, so a short level that collapsed must not drown longer ones."""
    cost = min(each.variance * each.sweeps for each in levels if each.sweeps >= level.sweeps)
    return min(level.variance, max(cost / level.sweeps, 1))


def _annealed(
    model: Target, search: Search, starts: np.ndarray, sweeps: float, again: bool
) -> Swarm:
    """Run SMC along a path that leads to the modes of these states."""
    reference, path = search.approach(model, starts, sweeps * search.fit_share, again)
    # More particles give a steadier variance, and more steps less of it.
    count = within(math.sqrt(sweeps * model.breadth) / 2.5, 32, 1024 * model.breadth)
    swarm = Swarm(reference.draw(count, search.rng), reference.log_z)
    swarm.anneal(path, max(round(sweeps * (1 - search.fit_share) / count), 2), search.rng)
    return swarm


def _peaks(
    level: Level, model: Target, search: Search, starts: np.ndarray, sweeps: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Weigh the modes of these states. A rough result that beats the level has to recur."""
    if not (found := search.around(model, starts, sweeps)):
        return None
    states, log_weights = found
    if relative_variance(log_weights) < _DOUBT or log_mean_exp(log_weights) < level.swarm.log_z:
        return found
    heavy = states[resample(log_weights, len(starts) // 4, search.rng)]
    return search.around(model, np.concatenate([heavy, starts]), sweeps)


def _with_peaks(
    level: Level, states: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> Level:
    """Take in importance samples of the heaviest modes. The better estimate leads."""
    peaks = Swarm(states, float(log_mean_exp(log_weights)), log_weights)
    path, variance = level.swarm, float(relative_variance(log_weights))
    lead, variance = peaks.log_z - path.log_z, min(variance, 1)
    surely_higher = lead > 3 * math.sqrt(variance + level.variance)
    margin = min(level.variance**0.5, _MOST_HIGH) - math.sqrt(variance + _DOUBT)
    safer = margin > max(-lead, 0)  # the more precise, and no lower by more than that is worth
    if not (surely_higher or safer):
        return _completed(level, peaks, variance, _outskirts(path, rng))
    # Only the path can vouch that the peaks are all there is.
    both = level._replace(swarm=peaks, variance=variance + min(lead**2 + level.variance, _DOUBT))
    both = _completed(both, path, level.variance, _outskirts(peaks, rng))
    return both._replace(missed=max(-math.expm1(path.log_z - both.swarm.log_z), 0))


def _checked(level: Level, model: Target, search: Search, explorers: np.ndarray) -> Level:
    """Anneal along a second path, which is fitted to the explorers that no particle is near."""
    outskirts = _outskirts(level.swarm, search.rng)
    if not len(strays := explorers[outskirts.holds(explorers)]):
        return level
    starts = strays[search.rng.integers(len(strays), size=len(explorers))]
    other = _annealed(model, search, starts, level.sweeps * _CHECK, again=False)
    return _completed(level, other, other.variance, outskirts)


def _completed(level: Level, other: Swarm, variance: float, outskirts: _Outskirts) -> Level:
    """Add the mass that other particles have found in the outskirts, if it is beyond chance."""
    if not (outside := outskirts.holds(other.states)).any():
        return level
    swarm, log_weights = level.swarm, np.where(outside, other.log_weights, -np.inf)
    log_z = other.log_z + float(log_mean_exp(log_weights))
    extra = Swarm(other.states[outside], log_z, log_weights[outside], other.families[outside])
    added = math.exp(extra.log_z - log_sum_exp(np.array([extra.log_z, swarm.log_z])))
    if added < max(outskirts.by_chance, _BY_CHANCE / len(other.states)):
        return level
    doubt = _DOUBT + min(variance + 1 / extra.size, 1)
    return level._replace(
        swarm=swarm.joined(extra, 1, 1),
        variance=(1 - added) ** 2 * level.variance + added**2 * doubt,
        missed=added + (1 - added) * level.missed,
    )


def unseen(level: Level, swarm: Swarm, rng: np.random.Generator) -> float:
    """Return the nats by which other particles fall short, for want of modes that a level has.

    Their own variance cannot show this, and a rough level's log Z would not outvote them.
    """
    outskirts = _outskirts(swarm, rng)
    share = shares(level.swarm.log_weights) @ outskirts.holds(level.swarm.states)
    return -math.log1p(-max(share - outskirts.by_chance, 0))


def _outskirts(swarm: Swarm, rng: np.random.Generator) -> _Outskirts:
    some = swarm.drawn(_SAMPLES, rng)
    between = squared_distances(some.states, some.states)
    related = some.families[:, None] == some.families
    reach = (between if related.all() else np.where(related, np.inf, between).min(axis=1)).max()
    return _Outskirts(some.states, reach, min(_BY_CHANCE / some.size, 0.5))


def _mixed(groups: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return their states in a random order, in which any first few come evenly from each."""
    ranks = np.concatenate([rng.permutation(len(group)) for group in groups])
    return np.concatenate(groups)[ranks.argsort(kind="stable")]
