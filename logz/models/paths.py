"""Paths: densities ``q_t`` along a position t from 0 to 1, with a move at each.

One idea serves annealing from a reference to a model, the training trajectory from one averaged
model to the next, and the gap from the averaged model to the live one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from logz.models.base import Model
from logz.models.moves import Move

_KEPT_MODELS = 64  # along one path; enough for a ladder's rungs, each of which is asked for thrice


class Density(Protocol):
    """Anything that has an unnormalised log density."""

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the unnormalised log probability of each row."""


class Chains(NamedTuple):
    """States on a path, with any results that the path has cached for them."""

    states: np.ndarray
    cache: tuple[np.ndarray, ...] = ()  # each has a row per state

    def take(self, order: np.ndarray) -> "Chains":
        """Return these rows."""
        return Chains(self.states.take(order, 0), tuple(each.take(order, 0) for each in self.cache))


class Path(ABC):
    """All that AIS and SMC need of a sequence of densities."""

    stride = 1  # the moves that SMC takes in one `advance`, between two looks at the weights
    least_stride = 1  # the fewest that are worth an `advance`
    doomed = 0.0  # the share of the chains that may be lost without adding to the path's length
    batch = 0  # so many chains cost about as much to move as the call itself does

    def place(self, states: np.ndarray) -> Chains:
        """Return chains in these states."""
        return Chains(states)

    @abstractmethod
    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Reweight and move at each position after the first; return the log weights too.

        A chain's log weight is ``Σ_k log q_k(x_{k−1}) − log q_{k−1}(x_{k−1})``, where ``x_k`` is
        its state after the move at the k-th position.
        """

    def ais(
        self, states: np.ndarray, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS (Neal 2001) from samples at the first position; return states and log weights."""
        chains, log_weights = self.advance(self.place(states), positions, rng)
        return chains.states, log_weights


class StepwisePath(Path):
    """A path that is walked one reweighting and one move at a time."""

    @abstractmethod
    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        """Return ``log q_after − log q_before``, and the chains, ready to move at `after`."""

    @abstractmethod
    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        """Take one step of a Markov chain that leaves the density at this position unchanged."""

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        log_weights: Any = np.zeros(len(chains.states))
        for before, after in pairwise(positions):
            change, chains = self.reweight(chains, before, after)
            log_weights = change + log_weights  # on a device, if that is where the change is
            chains = self.move(chains, after, rng)
        return chains, np.asarray(log_weights)


class TemperedPath(StepwisePath):
    """A path on which each chain may stand at a position of its own, as on a ladder."""

    @abstractmethod
    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        """Return log q at a position, or at a row of them, for each chain.

        It may lack a term that is the same all along the path.
        """

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        old, new = self.log_q(chains, np.array([[before, after]])).T
        return new - old, chains

    def temper(
        self, states: np.ndarray, around: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> tuple[Chains, np.ndarray, np.ndarray]:
        """Move each state at the second of its three positions, which are neighbouring rungs.

        Returns the chains, their log q there before, and their log q at all three afterwards.
        """
        own, chains = around[:, 1].copy(), self.place(states)
        before = self.log_q(chains, own)
        for _ in range(sweeps):
            chains = self.move(chains, own, rng)
        return chains, before, self.log_q(chains, around)

    def energies(self, states: np.ndarray, betas: np.ndarray, rng: np.random.Generator) -> Any:
        """Return energies E such that ``q_β ∝ q_0 exp(−β E)``, if the path is geometric."""
        return -self.reweight(self.place(states), 0.0, 1.0)[0]


def geometric(start: np.ndarray, end: np.ndarray, positions: Any) -> np.ndarray:
    """Return ``(1 − t) start + t end`` at a position t, or at a row of them, for each chain."""
    if np.ndim(positions) == 2:
        start, end = start[:, None], end[:, None]
    # A density with the exponent 0 counts for nothing, even where it is 0.
    start, end = np.where(positions < 1, start, 0), np.where(positions > 0, end, 0)
    return (1 - positions) * start + positions * end


class Geometric(TemperedPath):
    """``log q_t = (1 − t) log q_start + t log q_end``, between any two densities."""

    def __init__(self, start: Density, end: Density, move: Move) -> None:
        self.start, self.end, self._move = start, end, move

    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        return geometric(self.start.log_q(chains.states), self.end.log_q(chains.states), positions)

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        states = chains.states
        return (after - before) * (self.end.log_q(states) - self.start.log_q(states)), chains

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        return Chains(self._move(lambda x: self.log_q(Chains(x), position), chains.states, rng))


class Interpolation(TemperedPath):
    """The models that `Model.interpolate` gives between two of one class, with their own moves.

    If log q is linear in the parameters, this is the geometric path.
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

    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        log_q = np.empty(positions.shape)
        for position in np.unique(positions):
            where = np.nonzero(positions == position)
            log_q[where] = self.at(position).log_q(chains.states[where[0]])
        return log_q

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        return self.at(after).log_q(chains.states) - self.at(before).log_q(chains.states), chains

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        if np.ndim(position) == 0:
            return Chains(self.at(position).move(chains.states, rng))
        states = chains.states.copy()
        for each in np.unique(position):
            states[position == each] = self.at(each).move(states[position == each], rng)
        return Chains(states)


class Through(Path):
    """The paths between each of several models and the next, which share the positions equally."""

    def __init__(self, leg: Callable[[Any, Any], Path], models: Sequence[Any]) -> None:
        self._leg_between, self._models = leg, models
        self._leg = leg(models[0], models[1])
        self.stride, self.least_stride = self._leg.stride, self._leg.least_stride

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        scaled, log_weights = positions * (len(self._models) - 1), np.zeros(len(chains.states))
        for number in range(math.floor(scaled[0]), math.ceil(scaled[-1])):
            within = np.unique((scaled - number).clip(0, 1))
            if within[0] == 0:
                self._leg = self._leg_between(*self._models[number : number + 2])
                chains = self._leg.place(chains.states)
            chains, change = self._leg.advance(chains, within, rng)
            log_weights += change
        return chains, log_weights


def even_schedule(steps: int) -> np.ndarray:
    """Return evenly spaced positions from 0 to 1."""
    return np.linspace(0, 1, steps + 1)


def thesis_schedule(steps: int) -> np.ndarray:
    """Return βs in the proportions of Desjardins et al. (2011): 1 : 10 : 10, cut at 0.5 and 0.9."""
    return np.interp(np.linspace(0, 21, steps + 1), [0, 1, 11, 21], [0, 0.5, 0.9, 1])


SCHEDULES = {"even": even_schedule, "thesis": thesis_schedule}
