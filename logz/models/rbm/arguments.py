"""Checks of the arrays and names that an RBM is made from."""

from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.base import as_array
from logz.rows.columns import Names
from logz.rows.units import MAX_STATES


def linear(weights: Any, visible_bias: Any, hidden_bias: Any, potts: bool) -> list[np.ndarray]:
    """Return read-only copies of the weights and both biases, if their shapes fit together."""
    weights, visible = parameter(weights, "weights"), parameter(visible_bias, "visible_bias")
    visible, hidden = (
        visible if potts else _vector(visible),
        _vector(parameter(hidden_bias, "hidden_bias")),
    )
    shape, form = weights.shape, "visible × state × hidden" if potts else "visible × hidden"
    if len(shape) != 2 + potts or 0 in shape:
        hint = " For Potts units, pass visible='potts'." * (len(shape) == 3 and not potts)
        noun = "array" if potts else "matrix"
        raise InputError(f"weights must be a {form} {noun}, not of shape {shape}.{hint}")
    if (visible.shape, hidden.shape) != (shape[:-1], shape[-1:]):
        hint = " Transpose them." if visible.shape + hidden.shape == shape[::-1] else ""
        raise InputError(
            f"weights must be {form}, but have shape {shape} beside biases of shapes "
            f"{visible.shape} and {hidden.shape}.{hint}"
        )
    if potts and not 2 <= shape[1] <= MAX_STATES:
        raise InputError(f"A Potts unit has from 2 to {MAX_STATES} states, not {shape[1]}.")
    return [weights, visible, hidden]


def shape_parameter(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a precision, which is 1 by default, or a kink, which is 0."""
    positive = name.endswith("precision")
    array = parameter(float(positive) if value is None else value, name)
    if array.shape not in ((), shape[-1:], shape):
        raise InputError(f"{name} must be a number, or have shape {shape}, not {array.shape}.")
    if positive and array.min() <= 0:
        raise InputError(f"{name} must be above 0, but has {array.min():g}. It is 1 / variance.")
    return parameter(np.broadcast_to(array, shape), name)


def parameter(value: Any, name: str) -> np.ndarray:
    """Return a read-only copy of an array or a tensor of finite numbers."""
    try:
        array = np.array(as_array(value), order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind in "biu" or array.dtype.char == "g":  # nothing computes in long double
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if array.dtype.kind != "f":
        raise InputError(f"{name} must hold real numbers, not values of {array.dtype}.")
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} has NaN or infinite values. If training diverged, lower the learning rate."
        )
    array.flags.writeable = False
    return array


def names(columns: Any, count: int) -> Names:
    """Return the names of so many visible units."""
    if np.shape(columns) != (count,):
        raise InputError(f"columns must be a list of {count} names, one for each visible unit.")
    return tuple(str(name).strip() for name in columns)


def _vector(array: np.ndarray) -> np.ndarray:
    """Flatten the row or column that MATLAB makes of a bias."""
    return array.reshape(-1) if array.size == max(array.shape, default=1) else array
