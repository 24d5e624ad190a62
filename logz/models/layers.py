"""The kinds of layer, each an exponential family: a state u has weight ``base(u) exp(field·u)``.

A layer holds the parameters of its base measure, its *shape*, and never changes. The model adds its
bias into the fields. Arrays have a row for each state.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy  # its submodules load on first use

from logz.models import algebra

_FAR = 25.0  # sds above 0; from here a half-line holds all of a normal, and erfcx nears overflow
_HALVINGS = 20  # of an interval, to invert a mean
_CERTAIN = 37.0  # log odds beyond which the other outcome is lost in a float64


class Layer(ABC):
    """Independent units of one kind.

    Attributes
    ----------
    levels : int or None
        How many values a unit takes; None if they are real.
    shape : dict of ndarray
        The parameters of the base measure, whose logarithm is linear in them.
    """

    levels: int | None = None
    shape: dict[str, np.ndarray] = {}

    @abstractmethod
    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the log of each row's total weight, in float64."""

    @abstractmethod
    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return each unit's mean."""

    @abstractmethod
    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw states. Any further arguments are those of `algebra.tempered`."""

    @abstractmethod
    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return fields that give about these means."""

    @abstractmethod
    def scattered(self, uniform: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Turn uniform numbers into states all over the space, as `reach` runs from 0 to 1."""

    def log_base(self, states: np.ndarray) -> Any:
        """Return the log of each row's base measure."""
        return 0.0

    def slopes(self, fields: np.ndarray) -> dict[str, np.ndarray]:
        """Return the gradient of each row's `log_partition` in each part of the shape."""
        return {}

    def inside(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Return means that give every state some chance."""
        return means

    def turned(self, fields: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return a typical state, with the chosen units reversed."""
        return self.mean(fields) * np.where(chosen, -1, 1)

    def fitted(self, rows: np.ndarray | None, units: int) -> tuple["Layer", np.ndarray]:
        """Return a layer of this kind and its fields, like these rows or else featureless."""
        return self, np.zeros(units, np.float32)

    def typed(self, states: np.ndarray) -> np.ndarray:
        """Return a copy of some states, in the type that `draw` gives."""
        return states.astype(np.uint8 if self.levels else np.float64)

    def reshaped(self, shape: dict[str, np.ndarray]) -> Self:
        """Return a layer of this kind with another shape."""
        return type(self)(**shape) if shape else self

    def towards(self, other: Self, fraction: Any) -> Any:
        """Return the layer this fraction of the way to another; for one per row, `Bands`."""
        if not self.shape:
            return self
        axes: Any = ()
        if np.ndim(fraction):
            height = np.gcd.reduce(np.flatnonzero(np.diff(fraction)) + 1, initial=len(fraction))
            fraction, axes = fraction[::height, None, None], np.s_[..., None, None, :]
        shape = {
            name: (1 - fraction) * own[axes] + fraction * other.shape[name][axes]
            for name, own in self.shape.items()
        }
        return Bands(self.reshaped(shape), len(fraction)) if axes else self.reshaped(shape)


class Bands:
    """A real layer whose shape differs between equal bands of rows, as a ladder's rungs do.

    The layer sees arrays of (band, row, unit), so it works out each shape's constants only once.
    """

    def __init__(self, layer: Layer, count: int) -> None:
        self._layer, self._count = layer, count

    def _banded(self, fields: np.ndarray) -> np.ndarray:
        return fields.reshape(self._count, -1, fields.shape[1])

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the log of each row's total weight."""
        return self._layer.log_partition(self._banded(fields)).ravel()

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw states."""
        banded = self._banded(algebra.tempered(fields, *tempering or [1]))
        return self._layer.draw(banded, rng).reshape(fields.shape)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Sum the products over the units."""
    return np.einsum("...j,...j->...", first, second)


def _softplus_sums(logits: np.ndarray) -> np.ndarray:
    return algebra.softplus_sums(logits.reshape(-1, logits.shape[-1])).reshape(logits.shape[:-1])


def _coins(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    drawn = algebra.bernoulli(logits.reshape(-1, logits.shape[-1]), rng)
    return drawn.reshape(logits.shape).view(bool)


class Binary(Layer):
    """Units of 0 or 1."""

    levels = 2

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the sum of softplus."""
        return algebra.softplus_sums(fields)

    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return the probabilities of 1."""
        return algebra.sigmoid(fields)

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw states."""
        return algebra.bernoulli(fields, rng, *tempering)

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return the logits."""
        return np.log(means) - np.log1p(-means)

    def scattered(self, uniform: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return states of every density."""
        return (uniform < reach).view(np.uint8)

    def inside(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Keep the means `margin` away from 0 and 1."""
        return margin + (1 - 2 * margin) * means

    def turned(self, fields: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the likeliest state, with the chosen units flipped."""
        return ((fields > 0) ^ chosen).astype(np.uint8)

    def fitted(self, rows: np.ndarray | None, units: int) -> tuple[Layer, np.ndarray]:
        """Take the rows' means, smoothed so that a constant column has a finite field."""
        if rows is None:
            return super().fitted(rows, units)
        counts = np.asarray(rows.sum(axis=0, dtype=np.int64))
        return self, self.natural((counts + 1) / (len(rows) + self.levels)).astype(np.float32)


BINARY = Binary()


class Potts(Binary):
    """Sites with one of several states each, one-hot: a block of columns for each state."""

    def __init__(self, levels: int) -> None:
        self.levels = levels

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the sum of the sites' log-sum-exp."""
        return algebra.log_sum_exps(fields, self.levels)

    def mean(self, fields: np.ndarray) -> np.ndarray:
        """Return the probability of each state."""
        return algebra.softmax(fields, self.levels)

    def draw(self, fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
        """Draw states."""
        return algebra.categorical(fields, self.levels, rng, *tempering)

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return the log probabilities."""
        return np.log(means)

    def scattered(self, uniform: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return uniform states."""
        return self.one_hot(uniform.reshape(len(uniform), self.levels, -1).argmax(axis=1))

    def inside(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Spread twice the `margin` over all of a site's states."""
        return 2 * margin / self.levels + (1 - 2 * margin) * means

    def one_hot(self, codes: np.ndarray) -> np.ndarray:
        """Return the states that have these numbers."""
        blocks = codes[:, None] == np.arange(self.levels)[:, None]
        return blocks.reshape(len(codes), self.levels * codes.shape[1]).view(np.uint8)

    def codes(self, states: np.ndarray) -> np.ndarray:
        """Return the number of each site's state."""
        blocks = states.reshape(len(states), self.levels, states.shape[1] // self.levels)
        return blocks.argmax(axis=1).astype(np.uint8)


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
    """Real units that are a binary spike times a normal slab (Desjardins 2013, section 3.1.4).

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


class Joint:
    """The visible and the hidden layer side by side, as a mixture over both needs them."""

    def __init__(self, visible: Layer, hidden: Layer, split: int) -> None:
        self.layers, self.split = (visible, hidden), split

    def _each(self, method: str, joint: np.ndarray, *arguments: Any) -> list[np.ndarray]:
        parts = zip(self.layers, np.split(joint, [self.split], 1), strict=True)
        return [getattr(layer, method)(part, *arguments) for layer, part in parts]

    def log_partition(self, fields: np.ndarray) -> np.ndarray:
        """Return the log of each row's total weight."""
        return np.add(*self._each("log_partition", fields))

    def draw(self, fields: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw states."""
        return np.hstack(self._each("draw", fields, rng))

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return fields that give about these means."""
        return np.hstack(self._each("natural", means))

    def inside(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Return means that give every state some chance."""
        return np.hstack(self._each("inside", means, margin))
