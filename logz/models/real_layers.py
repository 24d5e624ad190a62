"""Layers of real-valued units: Gaussian, double rectified linear, and spike-and-slab."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from logz.models import algebra
from logz.models.layers import Layer

_FAR = 25.0  # sds above 0; from here a half-line holds all of a normal, and erfcx nears overflow
_HALVINGS = 20  # of an interval, to invert a mean
_CERTAIN = 37.0  # log odds beyond which the other outcome is lost in a float64


class Gaussian(Layer):
    """Real units, with ``log base(u) = −precision u² / 2``."""

    def __init__(self, precision: np.ndarray) -> None:
        self.precision, self.shape = precision, {"precision": precision}

    @cached_property
    def log_weight(self) -> tuple[np.ndarray, np.ndarray]:
        """The `a` and `b` for which a unit's log weight is ``a + b field²``."""
        variance = 1 / np.asarray(self.precision, np.float64)
        return 0.5 * np.log(2 * math.pi * variance), 0.5 * variance

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the sum of the logs of the Gaussian integrals."""
        at_zero, slope = self.log_weight
        return at_zero.sum(axis=-1) + _dot(np.square(fields, dtype=np.float64), slope)

    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return each unit's mean."""
        return (fields / self.precision).astype(fields.dtype, copy=False)

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw states."""
        noise = rng.standard_normal(fields.shape) * np.sqrt(self.precision)
        return (algebra.tempered(fields, *tempering or [1]) + noise) / self.precision

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return the fields that give these means."""
        return means * self.precision

    def scattered(self, uniform: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return normal states, from narrow to wide."""
        return scipy.special.ndtri(uniform.clip(1e-6, 1 - 1e-6)) * (0.5 + 2 * reach)

    def log_base(self, states: np.ndarray) -> np.ndarray:
        """Return the log of each row's base measure."""
        return -0.5 * _dot(np.square(states), self.precision)

    def slopes(self, fields: np.ndarray) -> dict[str, np.ndarray]:
        """Return minus half of the second moments."""
        return {"precision": -0.5 * (np.square(self.mean(fields)) + 1 / self.precision)}

    def fitted(self, rows: np.ndarray | None, units: int) -> tuple[Layer, np.ndarray]:
        """Take the rows' moments, with one more row's worth of unit variance."""
        if rows is None:
            return Gaussian(np.ones(units)), np.zeros(units)
        precision = (len(rows) + 1) / (len(rows) * rows.var(axis=0) + 1)
        return Gaussian(precision), precision * rows.mean(axis=0)


class DReLU(Layer):
    """Real units, with ``log base(u) = kink |u| − precision± u² / 2`` on each side of 0.

    These are the double rectified linear units of Tubiana, Cocco and Monasson. The precision has a
    row for each side, the positive first.
    """

    def __init__(self, precision: np.ndarray, kink: np.ndarray) -> None:
        self.precision, self.kink = precision, kink
        self.shape = {"precision": precision, "kink": kink}

    def _sides(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each side's sd, its mean of |u| in sds if it were not cut, and its log weight."""
        sds = (self.precision[:, None] if self.precision.ndim == 2 else self.precision) ** -0.5
        centres = np.stack([self.kink + fields, self.kink - fields]) * sds
        near = np.minimum(centres, _FAR)
        beyond = 0.5 * (centres - near) * (centres + near)
        integrals = scipy.special.erfcx(near * -math.sqrt(0.5)) * (sds * math.sqrt(math.pi / 2))
        return sds, centres, np.log(integrals) + beyond

    def _moments(self, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each side's part of the means of |u| and of u²."""
        sds, centres, logs = self._sides(fields)
        shares, first = algebra.sigmoid(logs - logs[::-1]), centres + sds * np.exp(-logs)
        return shares * sds * first, shares * np.square(sds) * (1 + centres * first)

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the log of both sides' weights."""
        positive, negative = self._sides(fields)[2]
        return negative.sum(axis=-1) + _softplus_sums(positive - negative)

    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return each unit's mean."""
        return np.subtract(*self._moments(fields)[0]).astype(fields.dtype)

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw a side, and then invert the truncated normal's distribution function."""
        sides = self._sides(algebra.tempered(fields, *tempering or [1]))
        positive = _coins(np.subtract(*sides[2]), rng)
        sd, centre, log = (np.where(positive, *each) for each in sides)
        log_kept = np.minimum(log - np.log(sd * math.sqrt(2 * math.pi)) - 0.5 * centre**2, 0)
        size = centre - scipy.special.ndtri_exp(log_kept - rng.standard_exponential(fields.shape))
        return np.where(positive, sd, -sd) * size

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return fields that give these means if they are far from 0, and go through 0."""
        return means * np.where(means > 0, *self.precision) - self.kink * np.tanh(means)

    scattered = Gaussian.scattered

    def log_base(self, states: np.ndarray) -> np.ndarray:
        """Return the log of each row's base measure."""
        precision = np.where(states > 0, *self.precision)
        return (self.kink * abs(states) - 0.5 * precision * np.square(states)).sum(axis=1)

    def slopes(self, fields: np.ndarray) -> dict[str, np.ndarray]:
        """Return minus half of each side's second moments, and the means of |u|."""
        first, second = self._moments(fields)
        return {"precision": -0.5 * second.swapaxes(0, 1), "kink": first.sum(axis=0)}

    def fitted(self, rows: np.ndarray | None, units: int) -> tuple[Layer, np.ndarray]:
        """Return standard normal units."""
        return DReLU(np.ones((2, units)), np.zeros(units)), np.zeros(units)


class SpikeAndSlab(Layer):
    """Real units: a binary spike times a normal slab (Desjardins's proposal, section 3.1.4).

    The base measure is a mass ``exp(spike)`` at 0, and the density ``exp(−precision u² / 2)``
    elsewhere. Under a field x, a unit's weight is therefore

        exp(spike) + √(2π / precision) exp(x² / 2 precision)

    This is no subclass of `Gaussian`, whose log weight others rely on to be quadratic.
    """

    def __init__(self, precision: np.ndarray, spike: np.ndarray) -> None:
        self.precision, self.spike, self._slab = precision, spike, Gaussian(precision)
        self.shape = {"precision": precision, "spike": spike}

    @cached_property
    def _off(self) -> np.ndarray:
        """The spike, but not so far below the slab that it would swamp float32 log odds."""
        return np.maximum(self.spike, self._slab.log_weight[0] - _CERTAIN)

    def _log_odds(self, fields: np.ndarray) -> np.ndarray:
        """Return each unit's log odds of being in its slab, in the type of the fields."""
        at_zero, slope = self._slab.log_weight
        odds = np.square(fields)
        odds *= slope.astype(odds.dtype)
        odds += (at_zero - self._off).astype(odds.dtype)
        return odds

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the log of both parts' weights."""
        return self._off.sum(axis=-1) + _softplus_sums(self._log_odds(fields))

    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return each unit's mean."""
        return algebra.sigmoid(self._log_odds(fields)) * self._slab.mean(fields)

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw the spike with the slab integrated out, and then the slab."""
        fields = algebra.tempered(fields, *tempering or [1])
        on = _coins(self._log_odds(fields), rng)
        # Normal numbers are most of the cost, so only the slabs get one.
        states, slabs = np.zeros(fields.shape), np.flatnonzero(on)
        states.ravel()[slabs] = rng.standard_normal(len(slabs))
        states *= np.sqrt(self.precision)
        states += fields * on
        states /= self.precision
        return states

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return the fields that give these means, by bisection."""
        low = self._slab.natural(abs(means))
        # From this field on, the slab holds at least half of the weight.
        even = np.sqrt(2 * self.precision * np.maximum(-self._log_odds(0 * low), 0))
        width = np.maximum(2 * low, even) - low
        for _ in range(_HALVINGS):
            width = width / 2
            low = low + width * (self.mean(low + width) < abs(means))
        return np.copysign(low, means)

    scattered = Gaussian.scattered

    def log_base(self, states: np.ndarray) -> np.ndarray:
        """Return the log of each row's base measure."""
        return self._slab.log_base(states) + ((states == 0) * self.spike).sum(axis=1)

    def slopes(self, fields: np.ndarray) -> dict[str, np.ndarray]:
        """Return minus half of the second moments, and the probabilities of 0."""
        on = algebra.sigmoid(self._log_odds(fields))
        return {"precision": on * self._slab.slopes(fields)["precision"], "spike": 1 - on}

    def fitted(self, rows: np.ndarray | None, units: int) -> tuple[Layer, np.ndarray]:
        """Return units that are 0 half of the time, and else standard normal."""
        even = np.full(units, 0.5 * math.log(2 * math.pi))
        return SpikeAndSlab(np.ones(units), even), np.zeros(units)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Sum the products over the units."""
    return np.einsum("...j,...j->...", first, second)


def _softplus_sums(logits: np.ndarray) -> np.ndarray:
    return algebra.softplus_sums(logits.reshape(-1, logits.shape[-1])).reshape(logits.shape[:-1])


def _coins(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    drawn = algebra.bernoulli(logits.reshape(-1, logits.shape[-1]), rng)
    return drawn.reshape(logits.shape).view(bool)
