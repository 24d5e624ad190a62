"""Where along a path to take the steps.

A stretch of a path adds about ``length² / steps`` to the variance of a particle's log weight, where
the length is ``∫ √(τ var(∂ log q_t / ∂t)) dt`` and τ is the autocorrelation time of the moves. For
a given number of steps, the variance is least if they are evenly spaced in that length. It is
measured from the weights themselves, so no step depends on the scale of the parameters.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_KEPT = 0.1  # the share of the steps that stay evenly spaced in t, in case the path has changed
_KNOTS = 64


class Profile(NamedTuple):
    """The positions at which a run's blocks of steps ended, and each block's squared length."""

    positions: np.ndarray
    squares: np.ndarray


class Schedule(NamedTuple):
    """Positions that cut a path into pieces of equal length, and its whole length if measured."""

    knots: np.ndarray
    length: float = np.inf

    @classmethod
    def first(cls) -> Self:
        """Return steps that are half even in t and half in log t, to find a path of any scale."""
        positions = np.concatenate([[0], np.geomspace(1e-4, 1, _KNOTS)])
        return cls(_evenly(positions, positions + np.linspace(0, 1, _KNOTS + 1)))

    @classmethod
    def even(cls) -> Self:
        """Return even steps, for a path that is known to be short."""
        return cls(np.linspace(0, 1, _KNOTS + 1), 0.0)

    @classmethod
    def measured(cls, profiles: Sequence[Profile]) -> Self:
        """Return the schedule that some runs with the same steps call for."""
        lengths = np.sqrt(np.mean([each.squares for each in profiles], axis=0))
        positions, so_far = np.append(0, profiles[0].positions), np.append(0, lengths.cumsum())
        shares = (1 - _KEPT) * so_far / max(so_far[-1], 1e-300) + _KEPT * positions
        return cls(_evenly(positions, shares), float(so_far[-1]))

    def positions(self, steps: int) -> np.ndarray:
        """Return the positions of so many steps from 0 to 1."""
        return np.interp(np.linspace(0, _KNOTS, steps + 1), np.arange(_KNOTS + 1), self.knots)


def _evenly(positions: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.interp(np.linspace(0, shares[-1], _KNOTS + 1), shares, positions)
