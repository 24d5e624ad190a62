"""A pairwise model's search for modes.

Chains start from data rows, from the cached modes, and from random states of every composition.
"""

import math

import numpy as np
from scipy.special import log_softmax, softmax

from logz.models.mixture import over_modes
from logz.models.pairwise.compiled import CompiledPairwise
from logz.models.pairwise.paths import FromMixture, Sites
from logz.models.search import CACHED, FAVOURED, SEARCH_SWEEPS, Found, Modal, ModeSearch
from logz.numerics.weights import resample

_MOST_CELLS = 2**23  # sites × states, over the chains that are looked at together
_BLOCKS = 4  # of those chains, since a softmax makes about as many copies
_SLACK = 3.0  # nats; about the error of a mode's rough weight
_TWINS = 16  # chains from one state, whose scatter shows that error
_SDS = 5  # of that scatter, by which the best of many chains can lead most others of its mode
_CHAINS, _LIGHT = 64, 0.15  # that stand for all; a share of Z that may go without any


def mode_masses(model: CompiledPairwise, states: np.ndarray) -> np.ndarray:
    """Return ``log q(s) − Σ_i log p(s_i | the rest)``: a mode's log mass, were it a product."""
    owns = []
    for block in np.array_split(states, min(_BLOCKS, len(states))):
        logits = log_softmax(model.local_fields(block), axis=2)
        owns.append(np.take_along_axis(logits, block[..., None], 2).sum(axis=(1, 2), dtype=float))
    return model.log_q(states) - np.concatenate(owns)


def excess_of(
    model: CompiledPairwise, states: np.ndarray, chains: np.ndarray, log_z: float
) -> np.ndarray:
    """Return the log of each mode's share of Z, over twice the share of the chains that it has.

    A chain counts if its own mode is about as heavy. Chains hardly pass between subfamilies, so a
    mode can outgrow the few that are in it.
    """
    masses, of_chains = mode_masses(model, states), mode_masses(model, chains[:_CHAINS])
    held = (of_chains > masses[:, None] - _SLACK).mean(axis=1)
    return np.where(2 * held + _LIGHT < 1, masses - log_z - np.log(2 * held + _LIGHT), -np.inf)


class PairwiseSearch(ModeSearch[CompiledPairwise]):
    """Offers a mixture over the modes. No bound shows their masses, so it is always tried."""

    def explore(
        self, model: CompiledPairwise, count: int, more: int, hints: np.ndarray, thorough: bool
    ) -> Found:
        rng, rows = self.rng, self.rows
        count = min(count + more, max(_MOST_CELLS // model.allowed.size, CACHED)) // 2
        scattered = model.reference(None).draw(count, rng)
        leaning = rng.integers(model.levels, size=(count, 1), dtype=np.uint8)
        leans = rng.random(scattered.shape, np.float32) < rng.random((count, 1))
        # Each phase of an ordered model needs a chain, however few the chains are.
        pure = np.arange(model.levels, dtype=np.uint8)[:, None].repeat(scattered.shape[1], 1)
        starts = [*self.cached_modes, pure, np.where(leans, leaning, scattered)]
        if len(rows):
            starts.append(rows[rng.choice(len(rows), min(count, len(rows)), replace=False)])
        ends = model.gibbs(np.concatenate(starts), rng, 2 * SEARCH_SWEEPS)
        weights = mode_masses(model, ends)
        # On a large model, two states of one mode differ in weight by far more than the slack.
        best = model.gibbs(ends[[weights.argmax()] * _TWINS], rng, SEARCH_SWEEPS)
        scatter = float(mode_masses(model, best).std())
        favoured = ends[np.unique(resample(weights / max(_SLACK, scatter), FAVOURED, rng))]
        fresh = weights[sum(map(len, self.cached_modes)) :]
        lone = bool(np.sum(fresh > weights.max() - max(_SDS * scatter, 1.0)) < 2)
        return Found(ends, favoured, self.lower_bound(model, ends), slack=math.inf, lone=lone)

    def mixture(
        self, model: CompiledPairwise, starts: np.ndarray, sweeps: float, rng: np.random.Generator
    ) -> Modal:
        """Cluster the sites' conditional distributions, given these states."""
        starts = starts[:: 1 + len(starts) * model.allowed.size // _MOST_CELLS]
        blocks = np.array_split(starts, min(_BLOCKS, len(starts)))
        means = np.concatenate(
            [softmax(model.local_fields(each), axis=2).swapaxes(1, 2) for each in blocks]
        ).reshape(len(starts), -1)
        sites = Sites(model.allowed)
        return FromMixture(over_modes(means, sweeps, sites), model, sites)
