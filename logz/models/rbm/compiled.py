"""RBMs as the samplers work on them: what all kinds share, and the kind on fused kernels."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from logz.kernels import Machine
from logz.kernels.machine import Walked
from logz.models.base import Model, Reference
from logz.models.layers import BINARY, Layer
from logz.models.rbm.coding import AXES, PLAIN, Coding, Parts, shape_in, shapes_of


class CompiledRBM(Model):
    """An RBM in the samplers' units, whose states are those of the visible layer.

    Its log q is that of the layers plus `constant`. The methods that mirror the kernels' `Machine`
    leave the constant out. Training changes it in place, and then calls `changed`.

    Attributes
    ----------
    given : float or None
        The public model's own constant, if it has one.
    """

    weights: np.ndarray
    biases: np.ndarray  # of both layers
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    n_visible: int
    n_hidden: int
    visible: Layer = BINARY
    hidden: Layer = BINARY
    coding: Coding = PLAIN
    given: float | None = None

    @abstractmethod
    def made(self, parts: Parts, coding: Coding = PLAIN, given: float | None = None) -> Self:
        """Return an RBM of this class, on the same device. By default it has no constant."""

    @abstractmethod
    def changed(self) -> None:
        """Note that the parameters were written to."""

    @abstractmethod
    def hidden_fields(self, visible: np.ndarray) -> np.ndarray:
        """Return ``c + v W``."""

    @abstractmethod
    def visible_fields(self, hidden: np.ndarray) -> np.ndarray:
        """Return ``b + W h``."""

    @abstractmethod
    def log_q_visible(self, visible: np.ndarray) -> np.ndarray:
        """Return log q of each visible row, with the hidden layer summed out."""

    @abstractmethod
    def log_q_hidden(self, hidden: np.ndarray) -> np.ndarray:
        """Return log q of each hidden row, with the visible layer summed out."""

    @abstractmethod
    def sample_visible(
        self,
        hidden: np.ndarray,
        rng: np.random.Generator,
        beta: Any = 1.0,
        base: Any = None,
        component: Any = None,
    ) -> np.ndarray:
        """Draw visible states from the fields ``beta (b + W h) + (1 − beta) base[component]``."""

    @abstractmethod
    def gibbs(self, visible: np.ndarray, rng: np.random.Generator, sweeps: int = 1) -> np.ndarray:
        """Return the visible rows after some sweeps of block Gibbs sampling."""

    @abstractmethod
    def walk(
        self, visible: np.ndarray, visible_base: Any, hidden_base: Any, betas: Any, rng: Any
    ) -> tuple[np.ndarray, Walked]:
        """Run AIS along `betas`, from independent units with these fields at β = 0."""

    @abstractmethod
    def rounded(self) -> Any:
        """Return a copy with no constant, whose weights are rounded if it then walks faster."""

    @abstractmethod
    def add_outer(self, visible: np.ndarray, hidden_values: np.ndarray) -> None:
        """Add ``visible.T @ hidden_values`` to the weights, and its column sums to the bias."""

    @abstractmethod
    def move_towards(self, other: Any, fraction: float) -> None:
        """Move every parameter this fraction of the way to the other's."""

    @property
    def parts(self) -> Parts:
        """Its arrays and layers."""
        return Parts(self.weights, self.visible_bias, self.hidden_bias, self.visible, self.hidden)

    @property
    def constant(self) -> float:
        """What log q gains from the coding of the units, and from the public model's constant."""
        return float(self.placed_constant())

    def placed_constant(self) -> Any:
        """Return the same without waiting for the model's device."""
        return self.coding.constant(self.parts) + (self.given or 0.0)

    def placed_log_q(self, visible: np.ndarray) -> np.ndarray:
        """Return `log_q_visible` without waiting for the model's device."""
        return self.log_q_visible(visible)

    def parameters(self) -> dict[str, Any]:
        """Return the parameters in the samplers' units, without copying."""
        linear = {name: getattr(self, name) for name in AXES}
        return linear | shapes_of(self.visible, self.hidden) | self._given()

    def public_parameters(self) -> dict[str, Any]:
        """Return the parameters in the user's units."""
        return self.coding.unfolded(self.parts) | self._given()

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        visible, hidden = (
            getattr(self, side).reshaped(shape_in(parameters, side))
            for side in ("visible", "hidden")
        )
        parts = Parts._make([*(parameters[name] for name in AXES), visible, hidden])
        given = None if self.given is None else float(parameters["constant"])
        return self.made(parts, self.coding, given)

    def copy(self) -> Self:
        """Return a copy that later training leaves alone."""
        return self.made(self.parts, self.coding, self.given)

    def interpolate(self, other: Self, fraction: float) -> Self:
        between = self.copy()
        between.move_towards(other, fraction)
        return between

    def log_q(self, states: np.ndarray) -> np.ndarray:
        return np.asarray(self.placed_log_q(states) + self.placed_constant())

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.gibbs(states, rng, 1)

    def placed(self, states: np.ndarray) -> np.ndarray:
        """Return an array on the model's device."""
        return states

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return independent units: the visible with the rows' moments, or else featureless."""
        visible, logits = self.visible.fitted(rows, self.n_visible)
        hidden, zeros = self.hidden.fitted(None, self.n_hidden)
        parts = Parts(np.zeros(self.weights.shape, np.float32), logits, zeros, visible, hidden)
        return self.made(parts, self.coding, None if self.given is None else 0.0).as_reference()

    def as_reference(self) -> Reference:
        """Return an RBM whose weights are 0 as a reference: its Z is a product over the units."""
        layers = (self.visible, self.visible_bias), (self.hidden, self.hidden_bias)
        sums = (layer.log_partition(np.asarray(bias, float)[None])[0] for layer, bias in layers)
        return Reference(self, float(sum(sums) + self.constant), partial(_draw, self))

    def _move_rest(self, other: Self, fraction: float) -> None:
        """Move all but the weights and biases this fraction of the way to another's."""
        self.visible = self.visible.towards(other.visible, fraction)
        self.hidden = self.hidden.towards(other.hidden, fraction)
        if self.given is not None:
            self.given += fraction * ((other.given or 0.0) - self.given)

    def _given(self) -> dict[str, Any]:
        return {} if self.given is None else {"constant": np.array(self.given)}


def _draw(model: CompiledRBM, count: int, rng: np.random.Generator) -> np.ndarray:
    return model.visible.draw(model.visible_bias[None].take(np.zeros(count, int), 0), rng)


class Fused(Machine, CompiledRBM):
    """Two-valued units in both layers, in float32, on the fused kernels."""

    levels = 2

    def __init__(
        self,
        weights: np.ndarray,
        visible_bias: np.ndarray,
        hidden_bias: np.ndarray,
        coding: Coding = PLAIN,
        given: float | None = None,
    ) -> None:
        super().__init__(weights, visible_bias, hidden_bias)
        self.coding, self.given = coding, given

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self.parts[:3], self.coding, self.given)

    def made(self, parts: Parts, coding: Coding = PLAIN, given: float | None = None) -> Self:
        return type(self)(*parts[:3], coding, given)

    copy = CompiledRBM.copy

    def move_towards(self, other: Self, fraction: float) -> None:
        super().move_towards(other, fraction)
        self._move_rest(other, fraction)
