"""The public model: a PyTorch module or function, and the states that it takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from logz.checks import whole
from logz.diagnostics import InputError
from logz.models.base import Model, Reference, as_array
from logz.models.energy.compiled import CompiledEnergy
from logz.models.energy.function import Function
from logz.models.energy.references import Fitted
from logz.models.energy.snapshot import torch_module
from logz.models.energy.spaces import Bits, Reals, Space
from logz.models.visible import Visible
from logz.rows.binary import by_index, refuse_cells
from logz.rows.units import Units

_FIRST_STATES = 256  # that a reference is fitted to, if there are no rows
_ROUNDING = 1e-6  # by which a float32 row may pass a bound, relative to that bound


class Energy(Model):
    """The density ``p(x) = exp(−E(x)) / Z`` of an energy that PyTorch computes.

    logz fits the reference and tunes the move. It works on a copy of the function in evaluation
    mode, on the same device, and leaves yours as it is. Each use copies it afresh, so one `Energy`
    follows a module through its training.

    Parameters
    ----------
    function : torch.nn.Module or callable
        From a tensor of shape (n, *shape) to the n energies, of shape (n,) or (n, 1). An energy of
        +inf forbids a state. The tensor has the dtype of the function's parameters.
    shape : int or tuple of int
        Of one state.
    bounds : (low, high), optional
        The range of real states. Each is None, a number, or an array that broadcasts to `shape`.
    binary : bool
        The states are 0s and 1s, which the function gets as floating-point numbers.

    Attributes
    ----------
    function : callable
        In the model of an `Estimate`, this is the copy that the estimate describes.
    shape : tuple of int

    Examples
    --------
    >>> model = logz.Energy(lambda x: x.square().sum(1) / 2, 3)
    >>> found = logz.estimate_log_z(model)  # 1.5 log 2π
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        shape: int | Sequence[int],
        *,
        bounds: Any = None,
        binary: bool = False,
    ) -> None:
        torch_module()
        if not callable(function) or isinstance(function, type):
            raise InputError(f"function must be a PyTorch module or a function, not {function!r}.")
        if binary and bounds is not None:
            raise InputError("Binary states have no bounds. Give binary or bounds, not both.")
        sizes = shape if np.iterable(shape) and not isinstance(shape, Integral) else [shape]
        self.function, self.shape = function, tuple(whole(size, "shape") for size in sizes)
        self._space: Space = Bits(self.shape) if binary else Reals(self.shape, bounds)
        self._frozen: Function | None = None
        self.levels = self._space.levels

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"Energy({name}, {self.shape})"

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the function's parameters, buffers and other floating-point tensors."""
        return function_of(self).parameters

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        return public_of(function_of(self).with_parameters(parameters))

    def log_q(self, states: Any) -> np.ndarray:
        """Return minus the energy of each state. They may be flat, or have the model's `shape`."""
        (function := function_of(self)).check_unchanged()
        return function.checked_log_q(visible_of(self).rows(states, "states"))

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each row after one Hamiltonian trajectory, or after some flips of its bits."""
        states = (space := self._space).states_of(visible_of(self).rows(states, "states"))
        return space.rows_of(CompiledEnergy(function_of(self), states[:0]).move(states, rng))[0]

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return one broad component, which is fitted to the rows if there are any."""
        space = self._space
        if rows is None:
            states = space.first_states(_FIRST_STATES, np.random.default_rng(0))
        else:
            states = space.states_of(visible_of(self).rows(rows, "rows"))
        density = _OfRows(space.broad(states), space)
        return Reference(density, 0.0, density.draw)


def function_of(model: Energy) -> Function:
    """Return the function that a model holds frozen, or else a copy of the user's as it is now."""
    return model._frozen or Function(model.function, model._space)


def public_of(function: Function) -> Any:
    """Return the model of a frozen function."""
    model, space = Energy.__new__(Energy), function.space
    model.function, model.shape, model.levels = function.call, space.shape, space.levels
    model._space, model._frozen = space, function
    return model


def visible_of(model: Energy) -> "EnergyVisible":
    """Return the rows that a model takes."""
    space = model._space
    return EnergyVisible(Units("binary" if space.levels else "gaussian"), space.width, space=space)


@dataclass(frozen=True)
class EnergyVisible(Visible):
    """Rows that lie in a space. They are flat inside logz."""

    space: Any = None

    @property
    def some_value(self) -> Any:
        return self.space.rows_of(np.zeros((1, self.width), np.uint8))[0]

    def rows(self, data: Any, name: str) -> np.ndarray:
        space, given = self.space, tuple(getattr(data, "shape", (0, 0)))
        if len(given) == 1 and self.width == 1:
            data = as_array(data)[:, None]
        axes = [[size for size in each if size > 1] for each in (given[1:], space.shape)]
        if min(map(len, axes)) > 1 and axes[0] != axes[1]:
            raise InputError(
                f"{name} has states of shape {given[1:]}, but {space.shape} is needed."
            )
        rows = super().rows(data, name)
        low, high = (
            each + side * _ROUNDING * abs(each) for each, side in ((space.low, -1), (space.high, 1))
        )
        needed = "values within the bounds"
        refuse_cells(rows, lambda part: (part < low) | (part > high), needed, name, by_index)
        return rows

    def shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), *self.space.shape)


@dataclass(frozen=True)
class _OfRows:
    """A density of the samplers' coordinates, as one of rows."""

    fitted: Fitted
    space: Space

    def log_q(self, rows: np.ndarray) -> np.ndarray:
        states = self.space.states_of(rows)
        return self.fitted.log_q(states) - self.space.rows_of(states)[2]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.space.rows_of(self.fitted.draw(count, rng))[0]
