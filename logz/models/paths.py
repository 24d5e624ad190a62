"""Paths: densities along a position from 0 to 1, and how particles are weighed and moved on them.

One idea serves tempering (from the reference to a model), the training trajectory (from one average
to the next) and the link (from the averaged model to the live one).
"""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from logz.models.base import Model

_KEPT_MODELS = 64  # along one line; enough for a ladder's rungs, each of which is asked for thrice


class Particles(NamedTuple):
    """States on a path, with any work on them that the path can use again."""

    states: np.ndarray
    work: tuple[np.ndarray, ...] = ()  # each has a row per state

    def take(self, order: np.ndarray) -> "Particles":
        """Return these rows."""
        return Particles(self.states.take(order, 0), tuple(w.take(order, 0) for w in self.work))


class Path(ABC):
    """All that annealing needs: a log ratio and a move at each position."""

    stride = 1  # the moves that SMC takes in one `advance`, between two looks at the weights

    def place(self, states: np.ndarray) -> Particles:
        """Return particles with these states."""
        return Particles(states)

    @abstractmethod
    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Return log q at `after` less at `before`, and the particles, ready to move at `after`."""

    @abstractmethod
    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Take one step of a Markov chain that leaves the density at this position unchanged."""

    def advance(
        self, particles: Particles, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        """Reweight and move at each position after the first; return the log weights too."""
        log_weights: Any = np.zeros(len(particles.states))
        for before, after in pairwise(positions):
            change, particles = self.reweight(particles, before, after)
            log_weights = change + log_weights  # on a device, if that is where the change is
            particles = self.move(particles, after, rng)
        return particles, np.asarray(log_weights)

    def anneal(
        self, states: np.ndarray, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS (Neal 2001) from samples at the first position; return states and log weights."""
        particles, log_weights = self.advance(self.place(states), positions, rng)
        return particles.states, log_weights


class Line(Path):
    """The models that `Model.interpolate` gives between two others.

    Each particle may stand at a position of its own, as on a ladder.
    """

    def __init__(self, start: Model, end: Model) -> None:
        self.start, self.end = start, end
        self._models: dict[float, Model] = {}

    def at(self, position: float) -> Model:
        """Return the model at a position."""
        if position in (0, 1):
            return self.end if position else self.start
        if position not in self._models:
            if len(self._models) >= _KEPT_MODELS:
                del self._models[next(iter(self._models))]
            self._models[position] = self.start.interpolate(self.end, float(position))
        return self._models[position]

    def log_q(self, particles: Particles, positions: np.ndarray) -> np.ndarray:
        """Return log q at a position, or a row of them, for each particle.

        It may lack a term that is the same all along the path.
        """
        log_q = np.empty(positions.shape)
        for position in np.unique(positions):
            where = np.nonzero(positions == position)
            log_q[where] = self.at(position).log_q(particles.states[where[0]])
        return log_q

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Return log q at `after` less at `before`, and the particles."""
        states = particles.states
        return self.at(after).log_q(states) - self.at(before).log_q(states), particles

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Move every particle at one position, or each at its own."""
        if np.ndim(position) == 0:
            return Particles(self.at(position).move(particles.states, rng))
        states = particles.states.copy()
        for each in np.unique(position):
            states[position == each] = self.at(each).move(states[position == each], rng)
        return Particles(states)

    def temper(
        self, states: np.ndarray, around: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> tuple[Particles, np.ndarray, np.ndarray]:
        """Move each state at the second of its three positions, as on a ladder.

        Returns the particles, their log q there before, and their log q at all three afterwards.
        """
        own, particles = around[:, 1].copy(), self.place(states)
        before = self.log_q(particles, own)
        for _ in range(sweeps):
            particles = self.move(particles, own, rng)
        return particles, before, self.log_q(particles, around)


def even_schedule(steps: int) -> np.ndarray:
    """Return evenly spaced positions from 0 to 1."""
    return np.linspace(0, 1, steps + 1)


def thesis_schedule(steps: int) -> np.ndarray:
    """Return βs in the proportions of Desjardins et al. (2011): 1 : 10 : 10, cut at 0.5 and 0.9."""
    return np.interp(np.linspace(0, 21, steps + 1), [0, 1, 11, 21], [0, 0.5, 0.9, 1])


SCHEDULES = {"even": even_schedule, "thesis": thesis_schedule}
