"""Dividing Z between two routes, each of which weighs the region where it does better.

For any fixed α(x) from 0 to 1, ``Z = ∫ α q + ∫ (1 − α) q``, and a run's weighted particles estimate
either integral without bias. The regions are what a path has not visited, and what a mixture over
some modes covers.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy  # its submodules load on first use

from logz.models.search import Modal
from logz.numerics.weights import squared_distances
from logz.sampling.routes import Run
from logz.sampling.smc import Particles

SAMPLES = 256  # that stand for a system of particles
_BY_CHANCE = 4  # ancestors' worth of mass that may lie in an unvisited region without a fault
_SURELY = 50.0  # a logit

Coordinates = Callable[[np.ndarray], np.ndarray]  # of states, as the back end gives them


class Unvisited(NamedTuple):
    """The states whose squared distance from each of some particles is above `reach`.

    That is the largest distance from any particle to the nearest one of another ancestor. If the
    particles are true samples, a new sample is exchangeable with their ancestors, so it falls in
    the region with a probability of about one over their effective number. Much more mass than
    that is a missed mode.
    """

    points: np.ndarray
    reach: float
    by_chance: float  # the largest share of Z that it would hold, were no mode missed
    coordinates: Coordinates

    @classmethod
    def of(cls, particles: Particles, coordinates: Coordinates, rng: np.random.Generator) -> Self:
        """Return the region that these particles have not visited."""
        some = particles.resampled(SAMPLES, rng)
        between = squared_distances(points := coordinates(some.states), points)
        related = some.ancestors[:, None] == some.ancestors
        nearest = between if related.all() else np.where(related, np.inf, between).min(axis=1)
        by_chance = min(_BY_CHANCE / some.effective_ancestors, 0.5)
        return cls(points, nearest.max(), by_chance, coordinates)

    def logits(self, states: np.ndarray) -> np.ndarray:
        """Return the logit of α: large inside the region, and its negative outside."""
        inside = squared_distances(self.coordinates(states), self.points).min(axis=1) > self.reach
        return np.where(inside, _SURELY, -_SURELY)

    def share_of(self, others: Particles, rng: np.random.Generator) -> float:
        """Return the share of other particles' weight that lies in it, beyond chance."""
        inside = self.logits(others.resampled(SAMPLES, rng).states) > 0
        return max(float(inside.mean()) - self.by_chance, 0.0)


class Covered(NamedTuple):
    """The states that annealing from a mixture m reaches: ``α = sigmoid(2 (reach − log q/m))``.

    This is the power heuristic (Veach and Guibas 1995) between m and a path that samples the
    model itself. `reach` lies beyond the ``log q − log m`` of all the particles of a trial. With a
    power of 1, 2% of a frozen mode's mass would be left to a path that may never come there.
    """

    modal: Modal
    reach: float

    @classmethod
    def of(cls, modal: Modal, trial: Particles, rng: np.random.Generator) -> Self:
        """Return the region that a trial run from the mixture has shown it to cover."""
        ratios = modal.log_ratios(trial.resampled(SAMPLES, rng).states)
        # With less room, the mixture's own tail would be left to a path that may never come there.
        return cls(modal, float(ratios.max() + 2 * ratios.std() + 4))

    def logits(self, extended: np.ndarray) -> np.ndarray:
        """Return the logit of α, for states as the mixture has them."""
        return 2 * (self.reach - self.modal.log_ratios(extended))


def part_of(run: Run, logits: np.ndarray) -> Run:
    """Return a run's estimate of ``∫ α q``, given the logit of α at each of its particles."""
    return run.reweighted(scipy.special.log_expit(logits))
