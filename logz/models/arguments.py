"""Checks of the arrays and names that a model is made from."""

import copy
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.base import M, as_array
from logz.models.visible import Visible
from logz.rows.columns import Alphabet, Names
from logz.rows.units import checked_alphabet


def parameter(value: Any, name: str, forbidding: bool = False) -> np.ndarray:
    """Return a read-only copy of an array or tensor of finite numbers, or if `forbidding` −inf."""
    try:
        array = np.array(as_array(value), order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind in "biu" or array.dtype.char == "g":  # nothing computes in long double
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if array.dtype.kind != "f":
        raise InputError(f"{name} must hold real numbers, not values of {array.dtype}.")
    if not (array.max(initial=0) < np.inf and (forbidding or array.min(initial=0) > -np.inf)):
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


def with_names(model: M, visible: Visible, columns: Names | None, alphabet: Alphabet | None) -> M:
    """Return a model with these `columns` and this `alphabet`, where it has none."""
    new: dict[str, Any] = {}
    if columns is not None and visible.columns is None:
        new["columns"] = names(columns, visible.width)
    if alphabet is not None and visible.units.kind == "potts" and visible.units.alphabet is None:
        new["alphabet"] = checked_alphabet(alphabet, visible.width, visible.units.states)
    if new:
        vars(model := copy.copy(model)).update(new)
    return model
