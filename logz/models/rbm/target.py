"""RBMs as targets: what all kinds share, and the one whose sweeps are fused kernels."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from logz.checks import HIDDEN, VISIBLE
from logz.kernels import Machine
from logz.models.base import Reference
from logz.models.layers import BINARY, Layer
from logz.models.paths import Line, Path
from logz.models.rbm import census
from logz.models.rbm.coding import AXES, PLAIN, Coding, Parts, axes_of, shape_in, shapes_of
from logz.models.rbm.model import RBM, surely_binary
from logz.models.rbm.paths import Between, Tempering
from logz.models.rbm.reference import independent
from logz.models.rbm.search import CensusSearch, MixtureSearch
from logz.models.target import Search, Target


class AnyRBMTarget(Target):
    """An RBM in the samplers' units, whose states are those of the visible layer.

    A subclass has the attributes and methods of the kernels' `Machine` too. Those know nothing of
    `constant`, which log q gains from the coding and from what the user has `given`.
    """

    weights: np.ndarray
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
        """Return a target of this class, in the same place. By default it has no constant."""

    @property
    def parts(self) -> Parts:
        """Its arrays and layers."""
        return Parts(self.weights, self.visible_bias, self.hidden_bias, self.visible, self.hidden)

    @property
    def constant(self) -> float:
        """What log q has besides the terms in the states."""
        return self.coding.constant(self.parts) + (self.given or 0.0)

    @property
    def counted(self) -> str | None:
        """The layer that a census can take, if there is one."""
        sides = {"hidden": self.n_hidden, "visible": self.n_visible}
        binary = {side: n for side, n in sides.items() if getattr(self, side) is BINARY}
        side = min(binary, key=binary.__getitem__, default=None)
        return side if side and binary[side] <= census.MAX_UNITS else None

    @property
    def narrow(self) -> bool:  # type: ignore[override]
        """Whether a census all but settles log Z."""
        return self.counted is not None

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.weights.size

    def public(self) -> RBM:
        """Return a copy for users, in their units."""
        units, given = self.coding.units, self._given()
        kinds: Any = {"visible": units.kind, "hidden": self.coding.hidden}
        arrays: Any = self.coding.unfolded(self.parts)
        return surely_binary(RBM(**arrays, **kinds, **given, alphabet=units.alphabet))

    def like(self, model: Any) -> Self:
        """Return another RBM of this form as a target."""
        return self.made(self.coding.folded(model.parameters()), self.coding, model.constant)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return checked rows as states."""
        return self.coding.encode(rows)

    def decode(self, states: np.ndarray) -> np.ndarray:
        """Return states as rows."""
        return self.coding.decode(states)

    def score(self, rows: np.ndarray) -> np.ndarray:
        """Return log q of encoded rows, as the public model has it."""
        return super().score(rows) - self.coding.log_jacobian

    def axes(self) -> dict[str, str]:
        """Return the dimensions of what `recorded` gives."""
        axes = axes_of(self.coding.units.kind, self.coding.hidden, self.given is not None)
        return axes | ({"kinds": "layer"} if any(self._kinds()) else {})

    def recorded(self) -> dict[str, np.ndarray]:
        """Return the public parameters, and the numbers of the layers' kinds unless binary."""
        kinds = {"kinds": np.array(self._kinds())} if any(self._kinds()) else {}
        return super().recorded() | kinds

    def parameters(self) -> dict[str, Any]:
        """Return the parameters in the samplers' units, without copying."""
        linear = {name: getattr(self, name) for name in AXES}
        return linear | shapes_of(self.visible, self.hidden) | self._given()

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a target with other parameters."""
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

    def interpolate(self: Any, other: Any, fraction: float) -> Any:
        """Return the RBM this fraction of the way to another."""
        between = self.copy()
        between.move_towards(other, fraction)
        return between

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return log q of visible states, with the hidden layer summed out."""
        log_q = self.log_q_visible(states)  # type: ignore[attr-defined]
        return log_q + constant if (constant := self.constant) else log_q

    def sweep(self: Any, states: np.ndarray, rng: np.random.Generator, sweeps: int) -> np.ndarray:
        """Take several sweeps."""
        return self.gibbs(states, rng, sweeps)

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take one sweep of block Gibbs sampling."""
        return self.sweep(states, rng, 1)

    def placed(self, states: np.ndarray) -> np.ndarray:
        """Return an array where the model's own lie."""
        return states

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return independent units: the visible like the rows, or else featureless."""
        visible, logits = self.visible.fitted(rows, self.n_visible)
        hidden, zeros = self.hidden.fitted(None, self.n_hidden)
        parts = Parts(np.zeros(self.weights.shape, np.float32), logits, zeros, visible, hidden)
        model = self.made(parts, self.coding, None if self.given is None else 0.0)
        return independent(model)

    def line_to(self, end: Self) -> Path:
        """Return the straight line to another RBM."""
        return Between(self, end)

    def tempering(self, reference: Reference) -> Line:
        """Return the path from the reference, at β = 0, to this RBM."""
        return Tempering(reference.model, self)

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> Search:
        """Return the search that suits RBMs of this shape."""
        return (CensusSearch if self.narrow else MixtureSearch)(rows, rng)

    def _move_rest(self, other: Self, fraction: float) -> None:
        """Move all but the weights and biases this fraction of the way to another's."""
        self.visible = self.visible.towards(other.visible, fraction)
        self.hidden = self.hidden.towards(other.hidden, fraction)
        if self.given is not None:
            self.given += fraction * ((other.given or 0.0) - self.given)

    def _given(self) -> dict[str, Any]:
        return {} if self.given is None else {"constant": np.array(self.given)}

    def _kinds(self) -> tuple[int, int]:
        return VISIBLE.index(self.coding.units.kind), HIDDEN.index(self.coding.hidden)


class RBMTarget(Machine, AnyRBMTarget):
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
        """Return a target of this class."""
        return type(self)(*parts[:3], coding, given)

    copy = AnyRBMTarget.copy

    def move_towards(self, other: Self, fraction: float) -> None:
        """Move every parameter this fraction of the way to the other's."""
        super().move_towards(other, fraction)
        self._move_rest(other, fraction)
