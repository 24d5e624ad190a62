"""One independent estimate of a model's log Z, with checks for mass that it has missed.

1. Short chains look for modes, and give a lower bound on log Z.
2. SMC runs from a reference, along a path that is fitted to those modes.
3. If the SMC is in doubt, AIS from a mixture weighs the heaviest modes by themselves.
4. A second, short SMC leads to the modes that no particle has visited.
"""

import math
from typing import NamedTuple

import numpy as np

from logz.checks import within
from logz.models.base import Model
from logz.models.search import ModeSearch
from logz.numerics.weights import log_mean_exp, log_sum_exp, relative_variance, resample
from logz.sampling.smc import Particles
from logz.sampling.unvisited import BY_CHANCE, SAMPLES, Unvisited

_EXPLORE = 0.05  # the share of the sweeps that look for modes
_DEEPER, _MIXTURE = 0.25, 0.15  # on a rugged model: that look further, and that weigh the heaviest
_CHECK = 0.04  # of each check on the path
_CHAIN_SWEEPS = 15  # the work of one chain of the search
_FEWEST, _MOST = 192, 4096  # such chains; a path that is sure of one mode still needs a search
_NEAR = 12.0  # nats; modes whose bound is further below log Z than this have never held much of it
_ROUGH = 0.05**2  # a variance; above it, the path may have weighed its modes wrongly
_MEMORY = 0.8  # per estimate; a rugged model stays so, even where a search finds nothing
_SMALL_MODES = 0.25**2  # the variance of mass that only the search found, for those that it missed
_MOST_HIGH = 3.0  # nats; an unbiased estimate of Z is too high by more at most one time in 20
_MOST_SUMMED = 200_000  # draws in one sum over a narrow layer, which keeps every state


class Replica(NamedTuple):
    """An estimate of log Z, in ``particles.log_z``, with the weighted samples behind it.

    Attributes
    ----------
    particles : Particles
    variance : float
    missed : float
        The share of Z that annealing missed, and the checks found.
    lower_bound : float
        On log Z.
    sweeps : int
    """

    particles: Particles
    variance: float
    missed: float
    lower_bound: float
    sweeps: int


def replicate(
    model: Model, search: ModeSearch, sweeps: int, hints: np.ndarray, samples: int = SAMPLES
) -> Replica:
    """Estimate log Z in about so many sweeps of one chain.

    `hints` may be samples of the model. A sum over a narrow layer gives so many `samples`.
    """
    rng, draws = search.rng, min(sweeps, _MOST_SUMMED)
    if summed := search.sum_states(model, draws, hints[:64], samples):
        particles = Particles(summed.states, summed.log_z)
        return Replica(particles, summed.variance, 0.0, summed.lower_bound, draws)
    deeper, mixture = (sweeps * search.ruggedness * share for share in (_DEEPER, _MIXTURE))
    count = within(sweeps * _EXPLORE / _CHAIN_SWEEPS, _FEWEST, _MOST)
    found = search.explore(model, count, round(deeper / _CHAIN_SWEEPS))
    starts = _interleaved([hints, found.states] + [found.favoured] * found.rare, rng)
    particles = _annealed(model, search, starts, sweeps * (1 - _EXPLORE) - deeper - mixture, True)
    replica = Replica(particles, particles.variance, 0.0, found.lower_bound, sweeps)
    search.ruggedness *= _MEMORY
    suspect = found.rare or replica.variance > _ROUGH or found.lower_bound > particles.log_z
    if suspect and found.lower_bound > particles.log_z - _NEAR:
        some = _interleaved([hints, particles.resampled(SAMPLES, rng).states], rng)[:SAMPLES]
        starts, effort = np.concatenate([found.favoured, some]), max(mixture, sweeps * _CHECK)
        if modes := _weighed_modes(particles.log_z, model, search, starts, round(effort)):
            share = math.exp(min(log_mean_exp(modes[1]) - particles.log_z, 0))
            search.ruggedness = max(search.ruggedness, share * found.rare)
            replica = _with_modes(replica, *modes, rng)
    replica = _with_second_path(replica, model, search, found.states)
    search.remember(model, replica.particles.resampled(SAMPLES, rng).states)
    return replica


def _annealed(
    model: Model, search: ModeSearch, starts: np.ndarray, sweeps: float, refit: bool
) -> Particles:
    """Run SMC along a path that leads to the modes of these states."""
    reference, path = search.path_to(model, starts, sweeps * search.fit_share, refit)
    # More particles give a steadier variance, and more steps less of it.
    breadth = search.backend.breadth
    count = within(math.sqrt(sweeps * breadth) / 2.5, 32, 1024 * breadth)
    particles = Particles(reference.draw(count, search.rng), reference.log_z)
    particles.anneal(path, max(round(sweeps * (1 - search.fit_share) / count), 2), search.rng)
    return particles


def _weighed_modes(
    log_z: float, model: Model, search: ModeSearch, starts: np.ndarray, sweeps: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Weigh the modes of these states. A rough result above `log_z` is replaced by a second run."""
    if not (found := search.weigh_modes(model, starts, sweeps)):
        return None
    states, log_weights = found
    if relative_variance(log_weights) < _SMALL_MODES or log_mean_exp(log_weights) < log_z:
        return found
    heavy = states[resample(log_weights, len(starts) // 4, search.rng)]
    return search.weigh_modes(model, np.concatenate([heavy, starts]), sweeps)


def _with_modes(
    replica: Replica, states: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> Replica:
    """Combine the SMC with importance samples of the heaviest modes.

    The one that is surely higher, or else more precise, gives the estimate. The other adds the mass
    that it has in the region which the first has not visited.
    """
    modes = Particles(states, float(log_mean_exp(log_weights)), log_weights)
    path, variance = replica.particles, min(float(relative_variance(log_weights)), 1)
    lead = modes.log_z - path.log_z
    surely_higher = lead > 3 * math.sqrt(variance + replica.variance)
    margin = min(replica.variance**0.5, _MOST_HIGH) - math.sqrt(variance + _SMALL_MODES)
    safer = margin > max(-lead, 0)  # the more precise, and no lower by more than that is worth
    if not (surely_higher or safer):
        return _completed(replica, modes, variance, Unvisited.of(path, rng))
    # The mixture covers only the modes that were found, so its variance gains the squared distance
    # to the SMC estimate.
    variance += min(lead**2 + replica.variance, _SMALL_MODES)
    both = replica._replace(particles=modes, variance=variance)
    both = _completed(both, path, replica.variance, Unvisited.of(modes, rng))
    return both._replace(missed=max(-math.expm1(path.log_z - both.particles.log_z), 0))


def _with_second_path(
    replica: Replica, model: Model, search: ModeSearch, ends: np.ndarray
) -> Replica:
    """Anneal again, along a path that is fitted to the search's chains in the unvisited region."""
    region = Unvisited.of(replica.particles, search.rng)
    if not len(strays := ends[region.holds(ends)]):
        return replica
    starts = strays[search.rng.integers(len(strays), size=len(ends))]
    other = _annealed(model, search, starts, replica.sweeps * _CHECK, refit=False)
    return _completed(replica, other, other.variance, region)


def _completed(replica: Replica, other: Particles, variance: float, region: Unvisited) -> Replica:
    """Add the other particles' estimate of the mass in the region, if it is beyond chance."""
    if not (inside := region.holds(other.states)).any():
        return replica
    own, log_weights = replica.particles, np.where(inside, other.log_weights, -np.inf)
    log_z = other.log_z + float(log_mean_exp(log_weights))
    extra = Particles(other.states[inside], log_z, log_weights[inside], other.ancestors[inside])
    added = math.exp(extra.log_z - log_sum_exp(np.array([extra.log_z, own.log_z])))
    if added < max(region.by_chance, BY_CHANCE / len(other.states)):
        return replica
    of_extra = _SMALL_MODES + min(variance + 1 / extra.effective_ancestors, 1)
    return replica._replace(
        particles=own.joined(extra, 1, 1),
        variance=(1 - added) ** 2 * replica.variance + added**2 * of_extra,
        missed=added + (1 - added) * replica.missed,
    )


def _interleaved(groups: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return their states in a random order, in which any first few come evenly from each."""
    ranks = np.concatenate([rng.permutation(len(group)) for group in groups])
    return np.concatenate(groups)[ranks.argsort(kind="stable")]
