"""Mixtures of independent units: proposals that can be both drawn from and evaluated."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from logz.checks import within
from logz.models.base import Reference
from logz.models.layers import BINARY, Joint, Layer
from logz.models.paths import Chains, StepwisePath
from logz.models.search import Modal, Proposal
from logz.numerics.weights import far_apart

_DEFENCE = 0.3  # of a mixture's weight stays as it was, since a short pilot misses modes
_MARGIN = 0.01  # the least chance that a component over a mode gives either value of a unit


class Mixture:
    """Components with the given means, kept `margin` inside their range."""

    def __init__(
        self,
        means: np.ndarray,
        weights: np.ndarray,
        margin: float = 0.0,
        layer: Layer | Joint = BINARY,
    ) -> None:
        self.means, self.layer = layer.inside(means, margin).astype(np.float32), layer
        self.weights = weights / weights.sum(dtype=np.float64)
        self.logits = layer.natural(self.means)
        self._normalisers = layer.log_partition(self.logits).astype(self.logits.dtype)

    def blended(self, other: Self, share: float) -> "Mixture":
        """Return the mixture of both, with `share` of the weight on the other."""
        weights = np.concatenate([(1 - share) * self.weights, share * other.weights])
        return Mixture(np.concatenate([self.means, other.means]), weights, 0.0, self.layer)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return independent samples, and the component of each."""
        weights = self.weights.astype(np.float64)
        component = np.repeat(
            np.arange(len(weights)), rng.multinomial(count, weights / weights.sum())
        )
        return self.layer.draw(self.logits.take(component, 0), rng), component

    def log_components(self, states: np.ndarray) -> np.ndarray:
        """Return log densities over the base measure, as (component, state)."""
        densities = self.logits @ states.astype(self.logits.dtype, copy=False).T
        densities -= self._normalisers[:, None]
        return densities

    def explain(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each state's log density, and each component's share of it."""
        parts = self.log_components(states)
        parts += np.log(self.weights, dtype=np.float32)[:, None]
        top = parts.max(axis=0)
        parts -= top
        np.exp(np.maximum(parts, -60, out=parts), out=parts)  # denormal numbers are very slow
        total = parts.sum(axis=0)
        parts /= total
        return top + np.log(total, dtype=np.float64), parts


class MixturePath(StepwisePath, Modal):
    """From a mixture to a model: ``q(x)^β Σ_k w_k m_k(x)^(1−β)``.

    A chain stays in the mode of its component, so it needs no passage between modes, and no mode is
    counted twice.
    """

    mixture: Mixture

    @abstractmethod
    def with_mixture(self, mixture: Mixture) -> Self:
        """Return the path from another mixture."""

    @abstractmethod
    def score(self, states: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Return the model's log q, and anything that `sweep` will want in the chains' cache."""

    @abstractmethod
    def sweep(self, chains: Chains, position: float, component: np.ndarray, rng: Any) -> np.ndarray:
        """Move each chain under ``q^β m_k^(1−β)``, for its component k."""

    def features(self, states: np.ndarray) -> np.ndarray:
        """Return its states as the mixture's layer has them."""
        return states

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent samples of the mixture."""
        return self.mixture.draw(count, rng)[0]

    @property
    def proposal(self) -> Proposal:
        return Proposal(Reference(None, 0.0, self.draw), self)

    def log_ratios(self, extended: np.ndarray) -> np.ndarray:
        return np.asarray(self.reweight(self.place(extended), 0.0, 1.0)[0])

    def reweighted(self, extended: np.ndarray, weights: np.ndarray) -> Self:
        mixture = self.mixture
        found = mixture.explain(self.features(np.asarray(extended)))[1] @ weights
        shares = (1 - _DEFENCE) * found + _DEFENCE * mixture.weights
        return self.with_mixture(Mixture(mixture.means, shares, 0.0, mixture.layer))

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        """Return the change in log q, and the chains with their components' running odds."""
        log_q, cache = self.score(chains.states)
        log_m = self.mixture.log_components(self.features(chains.states))
        powers = np.array([1 - before, 1 - after])[:, None, None]
        both = np.log(self.mixture.weights)[:, None] + powers * log_m
        top = both.max(axis=1)
        running = np.exp(both - top[:, None]).cumsum(axis=1)
        totals = top + np.log(running[:, -1])
        change = (after - before) * log_q + totals[1] - totals[0]
        return change, Chains(chains.states, (*cache, running[1].T))

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        return Chains(self.sweep(chains, position, self.components_of(chains, rng), rng))

    @staticmethod
    def components_of(chains: Chains, rng: np.random.Generator) -> np.ndarray:
        """Draw each chain's component, by the odds that `reweight` has left."""
        running = chains.cache[-1]
        return (running.T[:-1] < rng.random(len(running)) * running[:, -1]).sum(axis=0)


def fit(
    states: np.ndarray, shares: np.ndarray, margin: float, layer: Layer | Joint = BINARY
) -> Mixture:
    """Return the mixture that fits states with these (component, state) weights: EM's M step."""
    totals = shares.sum(axis=1)
    used = totals > 1e-6 * totals.sum()
    means = (shares @ states.astype(np.float32, copy=False))[used] / totals[used, None]
    return Mixture(
        means.clip(states.min(initial=0), states.max(initial=1)), totals[used], margin, layer
    )


def over_modes(states: np.ndarray, sweeps: float, layer: Layer | Joint) -> Mixture:
    """Return as many evenly weighted components as so many sweeps can try.

    They are seeded far apart, so that a lone mode gets its own.
    """
    states, count = np.asarray(states, np.float32), within(math.sqrt(sweeps) / 4, 16, 48)
    members = far_apart(states, 0, count)[1].argmin(axis=0) == np.arange(count)[:, None]
    means = fit(states, members.astype(np.float32), _MARGIN, layer).means
    return Mixture(means, np.ones(len(means)), 0.0, layer)
