"""A pairwise model's search for modes.

Chains start from data rows, from the cached modes, and from random states of every composition.
"""

import math

import numpy as np
from scipy.special import log_softmax, softmax

from logz.checks import within
from logz.models.mixture import cluster
from logz.models.pairwise.compiled import CompiledPairwise, counts_of
from logz.models.pairwise.paths import FromMixture, Sites
from logz.models.search import CACHED, SEARCH_SWEEPS, Found, Modal, ModeSearch, Proposal, Summation
from logz.numerics.weights import far_apart, resample

_MOST_CELLS = 2**23  # sites × states, over the chains that are looked at together
_FAVOURED = 256  # states; as many as the samples that they are weighed beside
_SLACK = 3.0  # nats; about the error of a mode's rough weight
_CHAINS, _LIGHT = 64, 0.15  # that stand for all; a share of Z that may go without any
_RUNS = 1.0  # the frequency that is added for a state that surely goes on in a run
_MARGIN = 0.01  # half of the chance that a component leaves a site to any state


def mode_masses(model: CompiledPairwise, states: np.ndarray) -> np.ndarray:
    """Return ``log q(s) − Σ_i log p(s_i | the rest)``: a mode's log mass, were it a product."""
    logits = log_softmax(model.local_fields(states), axis=2)
    own = np.take_along_axis(logits, states[..., None], 2).sum(axis=(1, 2), dtype=float)
    return model.log_q(states) - own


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

    def propose(
        self, name: str, model: CompiledPairwise, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        """Temper from the rows' frequencies, raised for each state that holds itself in a run.

        From the frequencies alone, long runs of gaps would appear only at the end of the path, and
        most replicas would lack them.
        """
        if not len(self.rows):
            return super().propose(name, model, starts, sweeps)
        counts = 1.0 + counts_of(self.rows, model.levels)
        staying = softmax(model.local_fields(model.runs()), axis=2).diagonal(0, 0, 2)
        reference = model.independent(counts + _RUNS * counts.sum(axis=1, keepdims=True) * staying)
        return Proposal(reference, self.backend.tempering(reference, model)), 0.0

    def explore(
        self, model: CompiledPairwise, count: int, more: int, hints: np.ndarray, thorough: bool
    ) -> Found:
        rng, rows = self.rng, self.rows
        count = min(count + more, max(_MOST_CELLS // model.allowed.size, CACHED)) // 2
        scattered = model.reference(None).draw(count, rng)
        leaning = rng.integers(model.levels, size=(count, 1), dtype=np.uint8)
        leans = rng.random(scattered.shape, np.float32) < rng.random((count, 1))
        starts = [*self.cached_modes, np.where(leans, leaning, scattered)]
        if len(rows):
            starts.append(rows[rng.choice(len(rows), min(count, len(rows)), replace=False)])
        ends = model.gibbs(np.concatenate(starts), rng, 2 * SEARCH_SWEEPS)
        weights = mode_masses(model, ends)
        favoured = ends[resample(weights / _SLACK, min(_FAVOURED, len(ends)), rng)]
        return Found(ends, favoured, self.lower_bound(model, ends), slack=math.inf)

    def mixture(self, model: CompiledPairwise, starts: np.ndarray, sweeps: float) -> Modal:
        """Cluster the sites' conditional distributions, given these states."""
        starts = starts[:: 1 + len(starts) * model.allowed.size // _MOST_CELLS]
        means = softmax(model.local_fields(starts), axis=2).swapaxes(1, 2).reshape(len(starts), -1)
        components, sites = within(math.sqrt(sweeps) / 4, 16, 48), Sites(model.allowed)
        return FromMixture(cluster(means, components, _MARGIN, sites), model, sites)

    def remember(
        self, model: CompiledPairwise, states: np.ndarray, modes: np.ndarray | None
    ) -> None:
        """Keep the most probable state, and then each time the one farthest from those kept."""
        first, places = int(model.log_q(states).argmax()), self.backend.coordinates(states)
        kept = states[np.unique(far_apart(places, first, CACHED)[0])]
        self.cached_modes = [kept, *self.cached_modes][:2]
