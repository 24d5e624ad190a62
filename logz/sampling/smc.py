"""Sequential Monte Carlo along a path (Del Moral, Doucet and Jasra 2006).

At each step the particles are reweighted and moved. They are resampled, systematically, whenever
their effective sample size has fallen below half of their number. The product of the mean
incremental weights estimates the ratio of the ends' partition functions without bias.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from logz.checks import unpack
from logz.models.paths import Path, even_schedule
from logz.numerics.weights import log_mean_exp, normalised, relative_variance, resample

_UNEVEN = 1.0  # the relative variance of the weights at which half of the particles count
_LONE = 0.01  # keeps the variance finite once a single ancestor is left


class Annealed(NamedTuple):
    """Systems of particles at the end of a path.

    Attributes
    ----------
    states : ndarray
        A row for each particle, one system after another.
    log_weights : ndarray of shape (systems, particles)
        The mean weight in each system is 1.
    origins : ndarray
        The row at the start from which each particle descends.
    log_ratios : ndarray of shape (systems,)
        The estimates of ``log Z_end − log Z_start``.
    variances : ndarray of shape (systems,)
        What their variances would be if every move gave an independent sample.
    """

    states: np.ndarray
    log_weights: np.ndarray
    origins: np.ndarray
    log_ratios: np.ndarray
    variances: np.ndarray


def anneal(
    path: Path, states: np.ndarray, log_weights: np.ndarray, steps: int, rng: np.random.Generator
) -> Annealed:
    """Carry systems of particles, which never mix, along a path in even steps.

    `log_weights` has a row for each system, whose mean weight is 1.
    """
    (systems, count), positions = log_weights.shape, even_schedule(steps)
    chains, origins = path.place(states), np.arange(log_weights.size)
    log_weights, log_ratios, variances = log_weights.copy(), np.zeros(systems), np.zeros(systems)
    for first in range(0, steps, path.stride):
        if (uneven := count * relative_variance(log_weights) > _UNEVEN).any():
            order = np.arange(log_weights.size).reshape(systems, count)
            order[uneven] = order[uneven, :1] + resample(log_weights[uneven], count, rng)
            chains, origins = chains.take(order.ravel()), origins[order.ravel()]
            log_weights[uneven] = 0
        chains, change = path.advance(chains, positions[first:][: path.stride + 1], rng)
        before, log_weights = normalised(log_weights), log_weights + change.reshape(systems, count)
        gains = log_mean_exp(log_weights)
        log_ratios, log_weights = log_ratios + gains, log_weights - gains[:, None]
        variances += np.square(normalised(log_weights) - before).sum(axis=1)
    return Annealed(chains.states, log_weights, origins, log_ratios, variances)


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

    def anneal(self, path: Path, steps: int, rng: np.random.Generator) -> float:
        """Carry the particles from a path's start to its end; return the change in `log_z`."""
        found = anneal(path, self.states, self.log_weights[None], steps, rng)
        self.states, self.log_weights = found.states, found.log_weights[0]
        self.ancestors = self.ancestors[found.origins]
        self._least_variance += found.variances.item()
        self.log_z += found.log_ratios.item()
        return found.log_ratios.item()

    def resampled(self, count: int, rng: np.random.Generator) -> Self:
        """Return so many particles of equal weight."""
        order = resample(self.log_weights, count, rng)
        return type(self)(self.states[order], self.log_z, None, self.ancestors[order])

    def joined(self, other: Self, own: float, others: float) -> Self:
        """Return both systems as one, whose estimate is ``own × Z_self + others × Z_other``."""
        parts = np.log(own) + self.log_z, np.log(others) + other.log_z
        log_weights = [
            each.log_weights + part - np.log(len(each.states))
            for each, part in zip((self, other), parts, strict=True)
        ]
        return type(self)(
            np.concatenate([self.states, other.states]),
            float(np.logaddexp(*parts)),
            np.concatenate(log_weights),
            np.concatenate([self.ancestors, -1 - other.ancestors]),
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
