"""Moves that use the gradient of log q. Each is corrected by Metropolis' rule, so any is valid."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # its submodules load on first use

from logz.numerics.progress import swept

LEAPS = 4  # evaluations of the energy in one move; each counts as a sweep
MOST_DENSE = 256  # coordinates; with more, the mass matrix is diagonal
_RIDGE = 0.03  # limits by how much one iteration can stretch the mass matrix


class Points(NamedTuple):
    """States with log q, its gradient, and anything else that the density keeps for each."""

    states: np.ndarray
    log_q: np.ndarray
    gradient: np.ndarray
    cache: tuple[np.ndarray, ...] = ()

    def after(self, offered: "Points", accepted: np.ndarray) -> "Points":
        """Return these points, with the accepted ones replaced."""
        pairs = zip((*self[:3], *self.cache), (*offered[:3], *offered.cache), strict=True)
        states, log_q, gradient, *cache = (np.where(accepted, new.T, old.T).T for old, new in pairs)
        return Points(states, log_q, gradient, tuple(cache))


Target = Callable[[np.ndarray], Points]


def accepts(log_ratios: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Accept each with probability ``min(1, exp(log_ratio))``, and none whose ratio is NaN."""
    return log_ratios > -rng.standard_exponential(len(log_ratios))


def spread_of(states: np.ndarray) -> np.ndarray:
    """Return each coordinate's sd from its deciles, which outliers leave alone; or 1 for none."""
    spread = np.ptp(np.quantile(states, [0.1, 0.9], axis=0), axis=0) / 2.56
    return np.where(spread > 0, spread, 1.0)


class GradientMove(ABC):
    """A proposal whose reach is set by a step size for each chain."""

    largest_step = np.inf

    @abstractmethod
    def propose(
        self, target: Target, points: Points, steps: np.ndarray, leaps: int, rng: Any
    ) -> tuple[Points, np.ndarray]:
        """Return proposals, after up to so many evaluations, and their log Metropolis ratios."""

    def __call__(
        self, target: Target, points: Points, steps: np.ndarray, leaps: int, rng: Any
    ) -> Points:
        """Return the points after one move. `steps` has a row for each."""
        offered, log_ratios = self.propose(target, points, steps, leaps, rng)
        return points.after(offered, accepts(log_ratios, rng))

    def reshaped(self, points: Points, offered: Points) -> Self:
        """Return the move, adapted to what these proposals have shown of the density."""
        return self

    @abstractmethod
    def steps_for(self, precision: Any) -> Any:
        """Return the steps that would suit a reference of this precision, as `Fitted` has it."""


class Hamiltonian(GradientMove):
    """Hamiltonian Monte Carlo, in the coordinates y of ``x = A y``. One leap is Langevin's move.

    A leap is ``p += ε g / 2; y += ε p; p += ε g / 2``, where g is the gradient of log q in y, and p
    starts as a standard normal. The log Metropolis ratio is the change in ``log q − |p|² / 2``.
    The frame A is a matrix, or the vector of its diagonal.
    """

    def __init__(self, frame: np.ndarray) -> None:
        self.frame = frame

    @classmethod
    def first(cls, states: np.ndarray) -> Self:
        """Return a move on the scale of these states."""
        spread = spread_of(states)
        return cls(np.diag(spread) if len(spread) <= MOST_DENSE else spread)

    def propose(
        self, target: Target, points: Points, steps: np.ndarray, leaps: int, rng: Any
    ) -> tuple[Points, np.ndarray]:
        offered, first = points, rng.standard_normal(points.states.shape)
        with np.errstate(all="ignore"):  # a trajectory may overflow, and is then rejected
            momenta = first + steps / 2 * times(points.gradient, self.frame)
            for leap in range(leaps, 0, -1):
                offered = target(offered.states + times(steps * momenta, self.frame.T))
                momenta += steps / (1 if leap > 1 else 2) * times(offered.gradient, self.frame)
            swept(leaps * len(first))
            return offered, offered.log_q - points.log_q + (first**2 - momenta**2).sum(axis=1) / 2

    def reshaped(self, points: Points, offered: Points) -> Self:
        """Multiply A by ``cov(Δg)^(−1/4) cov(Δy)^(1/4)``, over the directions of the changes.

        For a Gaussian ``Δg = −H Δy``, so this whitens it, however far from it the chains still are.
        The changes are local, so separate modes do not widen the frame.
        """
        usable = np.isfinite(offered.log_q) & (offered.states != points.states).any(axis=1)
        if usable.sum() < len(usable) / 2:
            return self
        shift, frame = (offered.states - points.states)[usable], self.frame
        # Where log q is flat, the chains' own spread is the only scale there is.
        reach = 2 * np.hypot(spread_of(points.states), np.median(abs(shift), axis=0))
        bend = (offered.gradient - points.gradient)[usable] - shift / reach**2
        moved = in_frame(shift, frame)
        for changes, power in (times(bend, frame), -0.25), (moved, 0.25):
            frame = times(frame, _power_of_directions(changes, power, frame.ndim == 2))
        return type(self)(frame)

    def steps_for(self, precision: Any) -> Any:
        """Return ``0.8 d^(−1/5)`` times the reference's width along each axis of the frame."""
        if self.frame.ndim == 1:
            diagonal = np.square(precision).reshape(len(precision), -1).sum(axis=1)
            curvatures = self.frame**2 * diagonal
        else:
            curvatures = np.square(times(self.frame.T, precision)).sum(axis=1)
        return 0.8 * len(self.frame) ** -0.2 / np.sqrt(curvatures + 1e-30)


def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Multiply by a matrix, which may be given as the vector of its diagonal."""
    return rows @ matrix if matrix.ndim == 2 else rows * matrix


def in_frame(rows: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Return the y for which each row is ``A y``."""
    return np.linalg.solve(frame, rows.T).T if frame.ndim == 2 else rows / frame


def _power_of_directions(changes: np.ndarray, power: float, dense: bool) -> np.ndarray:
    """Return a power of the second moment of the rows, once each has been scaled to one length."""
    changes = changes / (abs(changes).max(axis=1, keepdims=True) + 1e-300)
    changes /= np.sqrt(np.square(changes).mean(axis=1, keepdims=True)) + 1e-300
    if not dense:
        return (np.square(changes).mean(axis=0) + _RIDGE) ** power
    values, vectors = np.linalg.eigh(changes.T @ changes / len(changes))
    return (vectors * (values + _RIDGE) ** power) @ vectors.T


class Flips(GradientMove):
    """Proposes to flip each bit with the probability ``ε sigmoid((1 − 2x) ∂ log q / ∂x)``.

    For independent bits and ε = 1 that is an exact draw. The gradient only guesses what a flip
    gains, so every bit keeps some chance of either outcome.
    """

    largest_step = 1.0

    def propose(
        self, target: Target, points: Points, steps: np.ndarray, leaps: int, rng: Any
    ) -> tuple[Points, np.ndarray]:
        there = self._chances(points, steps)
        flipped = rng.random(there.shape) < there
        offered = target(points.states ^ flipped)
        back = self._chances(offered, steps)
        odds = np.log(np.where(flipped, back / there, (1 - back) / (1 - there))).sum(axis=1)
        swept(len(odds))
        with np.errstate(invalid="ignore"):  # from one forbidden state to another
            return offered, offered.log_q - points.log_q + odds

    def __call__(
        self, target: Target, points: Points, steps: np.ndarray, leaps: int, rng: Any
    ) -> Points:
        for _ in range(leaps):
            points = super().__call__(target, points, steps, 1, rng)
        return points

    def steps_for(self, precision: Any) -> Any:
        return 1.0

    @staticmethod
    def _chances(points: Points, steps: np.ndarray) -> np.ndarray:
        least = 0.2 / (points.states.shape[1] + 1)
        return np.clip(
            steps * scipy.special.expit((1 - 2.0 * points.states) * points.gradient),
            least,
            1 - least,
        )
