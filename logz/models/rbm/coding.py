"""From the units that a user has to those that the samplers work on, and back.

Spins become 0/1, so they get the binary kernels. Potts states become one-hot, and Gaussian visible
units are standardised. Each change is affine: it folds into the parameters, and leaves a constant.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logz.checks import fits
from logz.models.layers import BINARY, Layer, Potts
from logz.models.real_layers import DReLU, Gaussian, SpikeAndSlab
from logz.rows.units import Units

AXES = {"weights": "visible hidden", "visible_bias": "visible", "hidden_bias": "hidden"}
_OF_VISIBLE = {
    "potts": {"weights": "visible state hidden", "visible_bias": "visible state"},
    "gaussian": {"visible_precision": "visible"},
}
_OF_HIDDEN = {
    "gaussian": {"hidden_precision": "hidden"},
    "drelu": {"hidden_precision": "side hidden", "hidden_kink": "hidden"},
    "spike-and-slab": {"hidden_precision": "hidden", "hidden_spike": "hidden"},
}


def axes_of(visible: str, hidden: str, constant: bool = False) -> dict[str, str]:
    """Return the parameters of a model with these layers, and their dimensions."""
    own = _OF_VISIBLE.get(visible, {}) | _OF_HIDDEN.get(hidden, {})
    return AXES | own | ({"constant": ""} if constant else {})


class Parts(NamedTuple):
    """An RBM in the samplers' units, but for its constant."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    visible: Layer = BINARY
    hidden: Layer = BINARY

    def log_q(self, visible: np.ndarray) -> np.ndarray:
        """Return log q of visible states, with the hidden layer summed out."""
        own = visible @ self.visible_bias + self.visible.log_base(visible)
        return own + self.hidden.log_partition(visible @ self.weights + self.hidden_bias)

    def flipped(self) -> "Parts":
        """Return the same model, with its layers the other way up."""
        return Parts(self.weights.T, self.hidden_bias, self.visible_bias, self.hidden, self.visible)


@dataclass(frozen=True, eq=False)
class Coding:
    """The kinds of both layers. A Gaussian visible unit is ``centre + spread × state``."""

    units: Units = Units()  # noqa: RUF009
    hidden: str = "binary"
    centre: Any = 0.0
    spread: Any = 1.0

    @cached_property
    def _affine(self) -> tuple[Any, ...]:
        """The shift and the scale of the visible units, and of the hidden."""
        visible = (-1.0, 2.0) if self.units.kind == "spin" else (self.centre, self.spread)
        return *visible, *((-1.0, 2.0) if self.hidden == "spin" else (0.0, 1.0))

    @cached_property
    def _inverse(self) -> tuple[Any, ...]:
        shift, scale, hidden_shift, hidden_scale = self._affine
        return -shift / scale, 1 / scale, -hidden_shift / hidden_scale, 1 / hidden_scale

    @cached_property
    def moved(self) -> bool:
        """Whether any unit's values differ from its states."""
        return self.units.kind in ("spin", "gaussian") or self.hidden == "spin"

    @cached_property
    def log_jacobian(self) -> float:
        """By how much the log density of the states exceeds that of the rows."""
        return float(np.log(self.spread).sum())

    def standardised(self, rows: np.ndarray) -> "Coding":
        """Return the coding under which these rows, if they are real, have mean 0 and sd 1."""
        if self.units.kind != "gaussian":
            return self
        spread = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
        return Coding(self.units, self.hidden, rows.mean(axis=0), spread)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return checked rows as states."""
        match self.units.kind:
            case "spin":
                return (rows > 0).view(np.uint8)
            case "potts":
                fits(2 * rows.size * self.units.states, f"One-hot states of {len(rows):,} rows")
                return Potts(self.units.states).one_hot(rows)
            case "gaussian":
                return (rows - self.centre) / self.spread
        return rows

    def decode(self, states: np.ndarray) -> np.ndarray:
        """Return states as rows, on the host."""
        states = np.asarray(states)
        match self.units.kind:
            case "spin":
                return 2 * states.astype(np.int8) - 1
            case "potts":
                return Potts(self.units.states).codes(states)
            case "gaussian":
                return self.centre + self.spread * states
        return states

    def layers(self) -> tuple[Layer, Layer]:
        """Return a layer of each kind; a real one has yet to be `fitted`."""
        blank = np.ones(1)
        kinds = {
            "gaussian": Gaussian(blank),
            "drelu": DReLU(blank, blank),
            "spike-and-slab": SpikeAndSlab(blank, blank),
            "potts": Potts(self.units.states),
        }
        return kinds.get(self.units.kind, BINARY), kinds.get(self.hidden, BINARY)

    def folded(self, parameters: Mapping[str, np.ndarray]) -> Parts:
        """Return a user's parameters in the samplers' units."""
        weights, visible_bias, hidden_bias = (parameters[name] for name in AXES)
        visible, hidden = self.layers()
        visible = visible.reshaped(shape_in(parameters, "visible"))
        hidden = hidden.reshaped(shape_in(parameters, "hidden"))
        if self.units.states:
            weights = weights.swapaxes(0, 1).reshape(-1, len(hidden_bias))
            visible_bias = visible_bias.T.ravel()
        parts = Parts(weights, visible_bias, hidden_bias, visible, hidden)
        return _substituted(parts, *self._affine) if self.moved else parts

    def unfolded(self, parts: Parts) -> dict[str, np.ndarray]:
        """Return the user's parameters that `folded` would turn into these."""
        parts = _substituted(parts, *self._inverse) if self.moved else parts
        weights, visible_bias, hidden_bias = map(np.asarray, parts[:3])
        if states := self.units.states:
            weights = weights.reshape(states, -1, len(hidden_bias)).swapaxes(0, 1)
            visible_bias = visible_bias.reshape(states, -1).T
        linear = dict(zip(AXES, (weights, visible_bias, hidden_bias), strict=True))
        return linear | shapes_of(parts.visible, parts.hidden)

    def constant(self, parts: Parts) -> Any:
        """Return what log q of the states must gain, for Z to be that of the unfolded model.

        It is minus log q of both layers where the user's units are 0, and lies where the arrays do.
        """
        if not self.moved:
            return 0.0
        shift, _, hidden_shift, _ = self._inverse
        fields, at_zero = parts.visible_bias.astype(np.float64), 0.0
        if isinstance(parts.visible, Gaussian):
            at_zero = parts.visible.log_base(np.atleast_2d(shift))[0]
        if hidden_shift:
            fields = fields + hidden_shift * parts.weights.sum(axis=1, dtype=np.float64)
            at_zero = at_zero + hidden_shift * parts.hidden_bias.sum(dtype=np.float64)
        return self.log_jacobian - at_zero - (fields * shift).sum()


PLAIN = Coding()


def shapes_of(visible: Layer, hidden: Layer) -> dict[str, np.ndarray]:
    """Return the shapes of both layers, under a model's names for them."""
    layers = {"visible": visible, "hidden": hidden}
    return {f"{side}_{n}": v for side, layer in layers.items() for n, v in layer.shape.items()}


def shape_in(parameters: Mapping[str, np.ndarray], side: str) -> dict[str, np.ndarray]:
    """Return the shape of one layer from among a model's parameters."""
    names = [name for name in ("precision", "kink", "spike") if f"{side}_{name}" in parameters]
    return {name: np.asarray(parameters[f"{side}_{name}"], np.float64) for name in names}


def _substituted(
    parts: Parts, shift: Any, scale: Any, hidden_shift: float, hidden_scale: float
) -> Parts:
    """Put ``shift + scale × x`` for each unit, and return the parameters of x."""
    weights, visible_bias, hidden_bias = (np.asarray(each, np.float64) for each in parts[:3])
    shift, scale = (np.broadcast_to(each, len(weights)) for each in (shift, scale))
    visible, fields = parts.visible, hidden_bias + shift @ weights
    visible_bias = visible_bias + hidden_shift * weights.sum(axis=1)
    if isinstance(visible, Gaussian):
        visible_bias -= visible.precision * shift
        visible = Gaussian(visible.precision * scale**2)
    weights = weights * (hidden_scale * scale[:, None])
    return Parts(weights, scale * visible_bias, hidden_scale * fields, visible, parts.hidden)
