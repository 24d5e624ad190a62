"""The scout: search for modes first, then weigh what was found.

Annealing cannot weigh a mode that it never visits. The scout starts chains from data rows, from
random states of every density, and from the best states of its last outings.
"""

import math
from typing import NamedTuple

import numpy as np

from logz.models.rbm import census
from logz.models.rbm.kernels import Machine, bernoulli, sigmoid
from logz.models.rbm.mixture import Mixture, cluster
from logz.numerics.weights import (
    distinct_rows,
    log_mean_exp,
    log_sum_exp,
    relative_variance,
    resample,
    shares,
)
from logz.samplers.annealing import anneal_from_mixture

_SURVIVORS = 32
_SENTINELS = 24
_SEARCH_SWEEPS = 5


class Finding(NamedTuple):
    """An estimate of log Z, and the weighted samples behind it."""

    log_z: float
    variance: float
    visible: np.ndarray  # resampled, so unweighted
    floor: float  # a sure lower bound


def is_narrow(model: Machine) -> bool:
    """Say whether one layer is small enough to be sampled state by state."""
    return min(model.n_visible, model.n_hidden) <= census.MAX_UNITS


def scout_for(model: Machine, rows: np.ndarray, rng: np.random.Generator) -> "Scout":
    """Return the scout that suits models of this shape."""
    return (NarrowScout if is_narrow(model) else WideScout)(rows, rng)


class Scout:
    """Estimates log Z afresh each time; only where it starts to search is remembered."""

    saved = ("survivors", "heights")

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.survivors: list[np.ndarray] = []  # of the last outings, since modes come back
        self.heights = np.zeros(0)  # log q of the first few, when they were found

    def weigh(
        self, model: Machine, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too.

        The samples come in `groups` equal runs that are independent of each other.
        """
        raise NotImplementedError

    def glance(self, model: Machine) -> tuple[float, float]:
        """Return a lower bound on a nearby model's log Z, and how unevenly the peaks moved."""
        return -np.inf, 0.0

    def _search(self, model: Machine, count: int, hints: list[np.ndarray]) -> np.ndarray:
        rng, count = self.rng, min(max(count, 48), 4096)
        density = np.linspace(0, 1, count // 3)[:, None]
        hidden = (rng.random((len(density), model.n_hidden)) < density).view(np.uint8)
        density = density[::4]
        visible = (rng.random((len(density), model.n_visible), np.float32) < density).view(np.uint8)
        starts = [*hints, model.sample_visible(hidden, rng), visible]
        if len(self.rows):
            starts.append(self.rows[rng.integers(len(self.rows), size=count // 2)])
        return model.gibbs(np.concatenate(starts), rng, _SEARCH_SWEEPS)


class NarrowScout(Scout):
    """Takes a census of the narrow layer. Its survivors are states of that layer."""

    def weigh(
        self, model: Machine, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too."""
        ends, rng = self._search(model, sweeps // 40, [hints]), self.rng
        flipped = model.n_visible < model.n_hidden
        if flipped:
            model = Machine(model.weights.T, model.hidden_bias, model.visible_bias)
        else:
            ends = bernoulli(model.hidden_fields(ends), rng)
        count = census.estimate(model, np.concatenate([ends, *self.survivors]), sweeps, rng)
        self.survivors = [count.peaks, *self.survivors[:7]]
        self.heights = model.log_q_hidden(count.peaks[:_SENTINELS])
        states = count.states[rng.permutation(resample(count.log_weights, samples, rng))]
        visible = states if flipped else model.sample_visible(states, rng)
        return Finding(count.log_z, count.variance, visible, count.floor)

    def glance(self, model: Machine) -> tuple[float, float]:
        """Return a lower bound on a nearby model's log Z, and how unevenly the peaks moved."""
        if not self.survivors:
            return -np.inf, 0.0
        log_q = model.log_q_visible if model.n_visible < model.n_hidden else model.log_q_hidden
        heights = log_q(self.survivors[0][:_SENTINELS])
        moves = heights - self.heights
        moves -= moves.sum() / len(moves)
        return float(np.logaddexp.reduce(heights)), math.sqrt(moves @ moves / len(moves))


class WideScout(Scout):
    """Anneals from a mixture fitted to the modes found. Its survivors are visible states."""

    def weigh(
        self, model: Machine, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too."""
        ends, rng = self._search(model, sweeps // 80, [hints, *self.survivors]), self.rng
        log_q = model.log_q_visible(ends := ends[distinct_rows(ends)])
        ends, log_q = ends[order := np.argsort(-log_q)], log_q[order]
        fields = model.hidden_fields(ends)
        visible = sigmoid(model.visible_fields(bernoulli(fields, rng)))
        chains = min(max(round(sweeps**0.5 / 2), 48), 256)
        mixture = cluster(np.hstack([visible, sigmoid(fields)]), min(chains // 3, 48), margin=0.01)

        # A short pilot finds which components lead to the mass.
        steps = max(sweeps // (5 * chains), 1)
        _, log_weights, origin = anneal_from_mixture(model, mixture, chains, steps, rng)
        found = np.bincount(origin, shares(log_weights), len(mixture.weights))
        mixture = Mixture(mixture.means, 0.7 * found + 0.3 * mixture.weights)
        visible, log_weights, _ = anneal_from_mixture(model, mixture, chains, 4 * steps, rng)
        log_z, variance = float(log_mean_exp(log_weights)), float(relative_variance(log_weights))

        self.survivors = [_far_apart(model, np.concatenate([visible[:32], ends]))]
        if (floor := float(log_sum_exp(log_q))) > log_z + variance**0.5:
            # There are more modes than components, and how many more is unknown.
            log_z, variance, visible, log_weights = floor, 1.0, ends, log_q
        parts = np.array_split(
            np.resize(rng.permutation(len(visible)), max(len(visible), groups)), groups
        )
        chosen = [
            rng.permutation(p[resample(log_weights[p], samples // groups, rng)]) for p in parts
        ]
        return Finding(log_z, variance, visible[np.concatenate(chosen)], floor)


def _far_apart(model: Machine, visible: np.ndarray) -> np.ndarray:
    """Return the most probable state, and then each time the one farthest from those taken."""
    states = visible.astype(np.float32)
    ones, apart = states.sum(axis=1), np.full(len(states), np.inf)
    chosen = [int(model.log_q_visible(visible).argmax())]
    for _ in range(_SURVIVORS - 1):
        apart = np.minimum(apart, ones + ones[chosen[-1]] - 2 * (states @ states[chosen[-1]]))
        chosen.append(int(apart.argmax()))
    return visible[np.unique(chosen)]
