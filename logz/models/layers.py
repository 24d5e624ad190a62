"""Layers of units, each an exponential family: a state u has weight ``base(u) exp(field·u)``.

A layer holds the parameters of its base measure, its *shape*, and never changes. The model adds its
bias into the fields. Arrays have a row for each state. The discrete kinds are here, and the
others in `real_layers`.
"""

from abc import ABC, abstractmethod
from typing import Any, Self, SupportsIndex

import numpy as np

from logz.models import algebra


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


class Binary(Layer):
    """Units of 0 or 1."""

    levels = 2

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Keep `BINARY` itself in a copy, since it is recognised by its identity."""
        return "BINARY" if self is BINARY else super().__reduce_ex__(protocol)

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
