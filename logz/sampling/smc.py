"""Sequential Monte Carlo along a path (Del Moral, Doucet and Jasra 2006).

At each step the particles are reweighted and moved. They are resampled, systematically, whenever
their effective sample size has fallen below half of their number. The product of the mean
incremental weights estimates the ratio of the ends' partition functions without bias.
"""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from logz.checks import unpack
from logz.models.paths import Path
from logz.numerics.weights import log_mean_exp, normalised, relative_variance, resample
from logz.sampling.schedule import Profile

_BLOCKS = 16  # the fewest looks at the weights, however long a path's stride
_UNEVEN = 1.0  # the relative variance of the weights at which half of the particles count
_LOST = 20.0  # nats below the mean weight, at which it no longer matters how far
_LONE = 0.01  # keeps the variance finite once a single ancestor is left


class Particles:
    """One system of weighted samples of a density, with its estimate of that density's log Z.

    Attributes
    ----------
    states : ndarray
    log_z : float
    log_weights : ndarray
        Their mean weight is 1.
    ancestors : ndarray
        The Eve index: the number of the independent draw from which each particle descends.
    """

    def __init__(
        self, states: np.ndarray, log_z: float, log_weights: Any = None, ancestors: Any = None
    ) -> None:
        self.states, self.log_z = states, log_z
        self.log_weights = np.zeros(len(states))
        if log_weights is not None:
            self.log_weights = log_weights - log_mean_exp(log_weights)
        self.ancestors = np.arange(len(states))
        if ancestors is not None:
            self.ancestors = np.unique(ancestors, return_inverse=True)[1]
        self.mark()

    def mark(self) -> None:
        """Count `variance` from here."""
        self._marked, self._least_variance = self._ancestor_weights(), 0.0

    @property
    def effective_ancestors(self) -> float:
        """``1 / Σ f²``, where f is the normalised weight of each ancestor's descendants."""
        return float(1 / np.square(self._ancestor_weights()).sum())

    @property
    def variance(self) -> float:
        """The relative variance of the estimate of Z since `mark`, from the particles' ancestry.

        With f and f′ the ancestors' weights at the mark and now, it is ``Σ (f′ − f)² / (1 − h)²``,
        after Chan and Lai (2013). The divisor, with h the larger of ``Σ f²`` and ``Σ f′²``, allows
        for an ancestor that holds so much weight that its own error hardly changes its share.
        """
        now, before = self._ancestor_weights(), self._marked
        moved = max(np.square(now - before).sum(), self._least_variance)
        return float(moved / max(1 - max(now @ now, before @ before), _LONE) ** 2)

    def anneal(self, path: Path, positions: np.ndarray, rng: np.random.Generator) -> Profile:
        """Carry the particles along a path through these positions, and measure its length."""
        count, steps = len(self.states), len(positions) - 1
        chains, ends, squares = path.place(self.states), [], []
        stride = (
            path.stride
            if steps >= _BLOCKS * path.stride
            else max(path.least_stride, steps // _BLOCKS)
        )
        for first in range(0, steps, stride):
            if count * relative_variance(self.log_weights) > _UNEVEN:
                order = resample(self.log_weights, count, rng)
                chains, self.ancestors = chains.take(order), self.ancestors[order]
                self.log_weights = np.zeros(count)
            chains, change = path.advance(chains, block := positions[first:][: stride + 1], rng)
            before, gain = (
                normalised(self.log_weights),
                float(log_mean_exp(self.log_weights + change)),
            )
            self.log_z, self.log_weights = self.log_z + gain, self.log_weights + change - gain
            self._least_variance += np.square(normalised(self.log_weights) - before).sum()
            finite = np.where(np.isfinite(change), change, gain)
            if path.doomed:
                finite = np.maximum(finite, max(np.quantile(finite, path.doomed), gain - _LOST))
            ends.append(block[-1])
            squares.append((len(block) - 1) * before @ np.square(finite - before @ finite))
        self.states = chains.states
        return Profile(np.array(ends), np.array(squares))

    def reweighted(self, log_factors: np.ndarray) -> Self:
        """Return the same particles as samples of the density times these factors."""
        other, gain = copy.copy(self), float(log_mean_exp(self.log_weights + log_factors))
        other.log_z, other.log_weights = self.log_z + gain, self.log_weights + log_factors - gain
        return other

    def resampled(self, count: int, rng: np.random.Generator) -> Self:
        """Return so many particles of equal weight."""
        order = resample(self.log_weights, count, rng)
        return type(self)(self.states[order], self.log_z, None, self.ancestors[order])

    @classmethod
    def joined(cls, systems: Sequence[Self], factors: Any) -> Self:
        """Return several systems as one, whose estimate of Z is ``Σ factor × Z`` over theirs."""
        parts = np.log(factors) + [each.log_z for each in systems]
        sizes = np.array([len(each.states) for each in systems])
        return cls(
            np.concatenate([each.states for each in systems]),
            float(np.logaddexp.reduce(parts)),
            np.concatenate([e.log_weights for e in systems])
            + (parts - np.log(sizes)).repeat(sizes),
            np.concatenate([e.ancestors for e in systems]) + (sizes.cumsum() - sizes).repeat(sizes),
        )

    def _ancestor_weights(self) -> np.ndarray:
        return np.bincount(self.ancestors, normalised(self.log_weights), len(self.states))

    def state(self) -> dict[str, Any]:
        """Return the particles, and the mark."""
        return {
            "states": self.states,
            "log_z": self.log_z,
            "log_weights": self.log_weights,
            "ancestors": self.ancestors,
            "marked": self._marked,
            "least_variance": self._least_variance,
        }

    def restore(self, state: dict[str, Any]) -> None:
        *saved, self._marked, self._least_variance = unpack(state, "the particles", *self.state())
        self.states, self.log_z, self.log_weights, self.ancestors = saved
