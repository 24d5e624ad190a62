"""Checks of the arrays that an RBM is made from."""

from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.arguments import parameter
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
    """Return a precision, which is 1 by default, or a kink or a spike, which is 0."""
    positive = name.endswith("precision")
    array = parameter(float(positive) if value is None else value, name)
    if array.shape not in ((), shape[-1:], shape):
        raise InputError(f"{name} must be a number, or have shape {shape}, not {array.shape}.")
    if positive and array.min() <= 0:
        raise InputError(f"{name} must be above 0, but has {array.min():g}. It is 1 / variance.")
    return parameter(np.broadcast_to(array, shape), name)


def _vector(array: np.ndarray) -> np.ndarray:
    """Flatten the row or column that MATLAB makes of a bias."""
    return array.reshape(-1) if array.size == max(array.shape, default=1) else array
