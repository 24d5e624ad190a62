"""The region that a system of particles has not visited, and the mass that others find there.

Take the distance from each particle to the nearest one of another ancestor. The unvisited region is
all that lies further than the largest of these from every particle. If the particles are true
samples, a new sample is exchangeable with their ancestors, so it falls there with a probability of
about one over the effective number of ancestors. Much more mass than that is a missed mode.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from logz.numerics.weights import normalised, squared_distances
from logz.sampling.smc import Particles

SAMPLES = 256  # that stand for a system of particles
BY_CHANCE = 4  # ancestors' worth of mass that may lie in the region without a fault


class Unvisited(NamedTuple):
    """The states whose squared distance from each of `states` is above `reach`."""

    states: np.ndarray
    reach: float
    by_chance: float  # the largest share of Z that it would hold, were no mode missed

    @classmethod
    def of(cls, particles: Particles, rng: np.random.Generator) -> Self:
        """Return the region that these particles have not visited."""
        some = particles.resampled(SAMPLES, rng)
        between = squared_distances(some.states, some.states)
        related = some.ancestors[:, None] == some.ancestors
        nearest = between if related.all() else np.where(related, np.inf, between).min(axis=1)
        return cls(some.states, nearest.max(), min(BY_CHANCE / some.effective_ancestors, 0.5))

    def holds(self, states: np.ndarray) -> np.ndarray:
        """Say which of these states lie in it."""
        return squared_distances(states, self.states).min(axis=1) > self.reach


def shortfall(particles: Particles, fresh: Particles, rng: np.random.Generator) -> float:
    """Return ``−log(1 − s)``: the nats that particles lack, if they missed a share s of Z.

    s is the weight of the `fresh` particles in the region that the others have not visited, beyond
    chance. The variance from the others' own ancestry cannot show it.
    """
    region = Unvisited.of(particles, rng)
    share = normalised(fresh.log_weights) @ region.holds(fresh.states)
    return -math.log1p(-max(share - region.by_chance, 0))
