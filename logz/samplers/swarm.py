"""Sequential Monte Carlo along a path, with a variance from the particles' genealogy.

A *family* is all the descendants of one independent draw. Had every family kept its share of the
weight, the estimate would be the same whichever of them had been drawn. So the squared changes of
those shares add up to its relative variance.
"""

from typing import Any, Self

import numpy as np

from logz.checks import unpack
from logz.models.paths import Path, even_schedule
from logz.numerics.weights import log_mean_exp, relative_variance, resample, shares

_UNEVEN = 1.0  # the relative variance of the weights at which half of the particles count
_LONE = 0.01  # keeps the variance finite once a single family is left


class Swarm:
    """Weighted samples of one density, and their own estimate of its log Z."""

    def __init__(
        self, states: np.ndarray, log_z: float, log_weights: Any = None, families: Any = None
    ) -> None:
        self.states, self.log_z = states, log_z
        self.log_weights = np.zeros(len(states))
        if log_weights is not None:
            self.log_weights = log_weights - log_mean_exp(log_weights)
        self.families = np.arange(len(states))
        if families is not None:
            self.families = np.unique(families, return_inverse=True)[1]
        self.mark()

    def mark(self) -> None:
        """Count `variance` from here."""
        self._marked, self._independent = self._shares(), 0.0

    @property
    def size(self) -> float:
        """The effective number of families."""
        return float(1 / np.square(self._shares()).sum())

    @property
    def variance(self) -> float:
        """That of the change in `log_z` since the mark."""
        now, before = self._shares(), self._marked
        moved = max(np.square(now - before).sum(), self._independent)
        # A family cannot gain on itself, so large ones hide their errors.
        hidden = max(now @ now, before @ before)
        return float(moved / max(1 - hidden, _LONE) ** 2)

    def anneal(self, path: Path, steps: int, rng: np.random.Generator) -> float:
        """Carry the particles from a path's start to its end; return the change in `log_z`."""
        count, positions, start = len(self.states), even_schedule(steps), self.log_z
        particles = path.place(self.states)
        for first in range(0, steps, path.stride):
            if count * relative_variance(self.log_weights) > _UNEVEN:
                order = resample(self.log_weights, count, rng)
                particles, self.families = particles.take(order), self.families[order]
                self.log_weights = np.zeros(count)
            particles, change = path.advance(particles, positions[first:][: path.stride + 1], rng)
            before = shares(self.log_weights)
            gain = float(log_mean_exp(self.log_weights + change))
            self.log_z, self.log_weights = self.log_z + gain, self.log_weights + change - gain
            self._independent += np.square(shares(self.log_weights) - before).sum()
        self.states = particles.states
        return self.log_z - start

    def drawn(self, count: int, rng: np.random.Generator) -> Self:
        """Return so many particles of equal weight."""
        order = resample(self.log_weights, count, rng)
        return type(self)(self.states[order], self.log_z, None, self.families[order])

    def joined(self, other: Self, own: float, others: float) -> Self:
        """Return both, with an estimate of Z that is the sum of theirs times these factors."""
        parts = np.log(own) + self.log_z, np.log(others) + other.log_z
        log_weights = [
            swarm.log_weights + part - np.log(len(swarm.states))
            for swarm, part in zip((self, other), parts, strict=True)
        ]
        return type(self)(
            np.concatenate([self.states, other.states]),
            float(np.logaddexp(*parts)),
            np.concatenate(log_weights),
            np.concatenate([self.families, -1 - other.families]),
        )

    def _shares(self) -> np.ndarray:
        return np.bincount(self.families, shares(self.log_weights), len(self.states))

    def state(self) -> dict[str, Any]:
        """Return the particles, and the mark."""
        return {
            "states": self.states,
            "log_z": self.log_z,
            "log_weights": self.log_weights,
            "families": self.families,
            "marked": self._marked,
            "independent": self._independent,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        *particles, self._marked, self._independent = unpack(state, "the particles", *self.state())
        self.states, self.log_z, self.log_weights, self.families = particles
