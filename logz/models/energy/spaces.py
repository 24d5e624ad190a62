"""The states of an energy, and the coordinates in which the samplers move them."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from logz.diagnostics import InputError
from logz.models.base import as_array
from logz.models.energy.moves import Flips, GradientMove, Hamiltonian, spread_of
from logz.models.energy.references import Bernoullis, Fitted, Students

LARGEST = 1e30  # of a value; the density is 0 beyond it, so that float32 does not overflow
_WIDEST = 1000.0  # times the spread of the known states, at which the search starts chains


class Space(ABC):
    """The states of one shape. A *row* is a flat state as the user has it.

    Attributes
    ----------
    low, high : ndarray
        The bounds of each coordinate of a row, which may be infinite.
    references : type
        The kind of reference that can be fitted to such states.
    """

    levels: int | None = None
    references: type[Fitted]

    def __init__(self, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray) -> None:
        self.shape, self.width, self.low, self.high = shape, math.prod(shape), low, high

    @abstractmethod
    def part(self, chosen: np.ndarray) -> "Space":
        """Return the space of these coordinates alone."""

    def states_of(self, rows: np.ndarray) -> np.ndarray:
        """Return rows in the samplers' coordinates."""
        return rows

    def rows_of(self, states: np.ndarray) -> tuple[np.ndarray, Any, Any, Any]:
        """Return the rows x, each ``dx/dz``, the log Jacobian, and its gradient."""
        return states, 1.0, 0.0, 0.0

    def inside(self, rows: np.ndarray, precision: np.finfo) -> np.ndarray:
        """Return a copy of the rows in this precision, which has rounded none onto a bound."""
        return rows.astype(precision.dtype)

    @abstractmethod
    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return states to start from, where there are no rows."""

    @abstractmethod
    def scattered(self, known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return states from which chains may find other modes than the known states are in."""

    @abstractmethod
    def first_move(self, states: np.ndarray) -> GradientMove:
        """Return a move for states like these, which has yet to be tuned."""

    def broad(self, states: np.ndarray) -> Fitted:
        """Return a reference of one component, which is fitted to these states."""
        return next(self.references.fitters(states, None))(np.ones(len(states)))


class Bits(Space):
    """States of 0s and 1s."""

    levels, references = 2, Bernoullis

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape, np.zeros(math.prod(shape)), np.ones(math.prod(shape)))

    def part(self, chosen: np.ndarray) -> "Bits":
        return Bits((int(chosen.sum()),))

    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(2, size=(count, self.width), dtype=np.uint8)

    def scattered(self, known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return (rng.random((count, self.width)) < rng.random((count, 1))).view(np.uint8)

    def first_move(self, states: np.ndarray) -> GradientMove:
        return Flips()


class Reals(Space):
    """Real states, which may have bounds. The samplers' coordinates z have none.

    Between two bounds, ``x = low + (high − low) sigmoid(z)``. With one, x lies ``exp(z)`` from it.
    """

    references = Students

    def __init__(self, shape: tuple[int, ...], bounds: Any = None) -> None:
        super().__init__(shape, *_checked_bounds(shape, bounds))
        below, above = np.isfinite(self.low), np.isfinite(self.high)
        self.boxed, self.halved = below & above, below ^ above
        self.edge = np.where(below, self.low, np.where(above, self.high, 0))  # the nearest bound
        self._inward, self._bounded = np.where(below, 1, -1), bool((below | above).any())
        self._length = np.where(self.boxed, self.high - self.low, 1)

    def part(self, chosen: np.ndarray) -> "Reals":
        return Reals((int(chosen.sum()),), (self.low[chosen], self.high[chosen]))

    def states_of(self, rows: np.ndarray) -> np.ndarray:
        states = self.inside(rows, np.finfo(np.float64))
        bounded = self.boxed | self.halved
        from_high = np.where(self.boxed, self.high - states, 1)[:, bounded]
        states[:, bounded] = np.log(abs(states - self.edge)[:, bounded] / from_high)
        return states

    def rows_of(self, states: np.ndarray) -> tuple[np.ndarray, Any, Any, Any]:
        if not self._bounded:
            return super().rows_of(states)
        expit, log_expit = scipy.special.expit, scipy.special.log_expit
        up, down, away = expit(states), expit(-states), np.exp(states.clip(max=80))
        within = self.edge + self._length * up
        kinds = [self.boxed, self.halved]
        rows = np.select(kinds, [within, self.edge + self._inward * away], states)
        slopes = np.select(kinds, [self._length * up * down, self._inward * away], 1)
        logs = np.select(kinds, [np.log(self._length) + 2 * log_expit(states) - states, states])
        return rows, slopes, logs.sum(axis=1), np.select(kinds, [down - up, 1])

    def inside(self, rows: np.ndarray, precision: np.finfo) -> np.ndarray:
        rows = np.where(np.isnan(rows), 0, rows).clip(-LARGEST, LARGEST)
        if self._bounded:
            rows = rows.clip(
                self.low + self.gap(self.low, precision), self.high - self.gap(self.high, precision)
            )
        return rows.astype(precision.dtype)

    @staticmethod
    def gap(bounds: np.ndarray, precision: np.finfo) -> np.ndarray:
        """Return how near to these bounds a value can be told from them."""
        return np.clip(abs(bounds) * float(precision.eps), 1 / LARGEST, LARGEST)

    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((count, self.width))

    def scattered(self, known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        widths = spread_of(known) * _WIDEST ** rng.random((count, 1))
        widths = np.where(self.boxed | self.halved, widths.clip(max=4), widths)
        states = np.median(known, axis=0) + widths * self.first_states(count, rng)
        states[::4] = self.first_states(len(states[::4]), rng)
        return states

    def first_move(self, states: np.ndarray) -> GradientMove:
        return Hamiltonian.first(states)


def _checked_bounds(shape: tuple[int, ...], bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        pairs = zip((None, None) if bounds is None else bounds, (-np.inf, np.inf), strict=True)
        ends = [as_array(none if given is None else given) for given, none in pairs]
        low, high = (np.broadcast_to(each, shape).astype(np.float64).ravel() for each in ends)
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be a pair (low, high), each None, a number or an array of shape {shape}."
        ) from None
    if not (low < high).all():
        raise InputError("bounds must have each low below its high.")
    return low, high
