"""Mixtures of independent units: proposals that can be both drawn from and evaluated."""

from typing import Self

import numpy as np

from logz.models.layers import BINARY, Joint, Layer
from logz.numerics.weights import far_apart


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


def cluster(states: np.ndarray, count: int, margin: float, layer: Layer | Joint) -> Mixture:
    """Return evenly weighted components, seeded far apart so that a lone mode gets its own."""
    states = np.asarray(states, np.float32)
    members = far_apart(states, 0, count)[1].argmin(axis=0) == np.arange(count)[:, None]
    means = fit(states, members.astype(np.float32), margin, layer).means
    return Mixture(means, np.ones(len(means)), 0.0, layer)
