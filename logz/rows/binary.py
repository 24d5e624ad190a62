"""Turn whatever holds binary examples into checked ``uint8`` rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logz.diagnostics import InputError, UnstatedUnitsError, option, passing, worded
from logz.rows.columns import Rows, in_order
from logz.rows.memory import blocks, dense, first_cell

Place = Callable[[int, int], str]  # words the position of a row and a column


def by_index(row: int, column: int) -> str:
    """Word a position in an array."""
    return f"row {row}, column {column} (counting from 0)"


def as_rows(
    data: Any,
    name: str = "data",
    width: int | None = None,
    *,
    place: Place = by_index,
    columns: Sequence[str] | None = None,
    if_spins: str = "",
) -> np.ndarray:
    """Return binary examples as a C-contiguous ``uint8`` array of shape (examples, units).

    Parameters
    ----------
    data : array_like
        An array, nested list, DataFrame, DataArray, sparse matrix or tensor, with examples along
        its first axis. Images are flattened. Spins of ±1 are converted, with a notice.
    name : str
        What messages call the data.
    width : int, optional
        The number of units that each row must have.
    place : callable
        Words the position (row, column) of a refused value.
    columns : sequence of str, optional
        The names of the units. If `data` names its columns too, they are put in this order.
    if_spins : str
        Why to refuse data that are spins, or were so in their file. If empty, they are converted.

    Returns
    -------
    numpy.ndarray
        The rows; `data` itself if it already has that form.
    """
    if if_spins and isinstance(data, Rows) and data.spins:
        raise UnstatedUnitsError(f"{name} holds ±1 spins, {if_spins}")
    data = in_order(data, columns, name)
    values = data if type(data) is np.ndarray else _as_array(data, name, place)
    values = check_width(as_matrix(values, name), width, name)
    if values.dtype in (np.uint8, bool) and values.view(np.uint8).max() <= 1:
        return np.ascontiguousarray(values if values.dtype == np.uint8 else values.view(np.uint8))

    ones = np.equal(values, 1, order="C")
    on = np.count_nonzero(ones)
    zeros = values.size - np.count_nonzero(values)
    if on + zeros < values.size:
        downs = sum(np.count_nonzero(values[part] == -1) for part in blocks(values))
        off = -1 if downs > zeros else 0  # blame the odd one out under the coding that fits best
        if odd := first_cell(values, lambda block: (block != 1) & (block != off)):
            # One odd row among several is damage, which no option would mend.
            later = first_cell(values[odd[0] + 1 :], lambda block: (block != 1) & (block != off))
            advice = _advice(width is None) if later or len(values) < 3 else ""
            raise _not_binary(name, values[odd], place(*odd), advice)
        if if_spins:
            raise UnstatedUnitsError(f"{name} holds ±1 spins, {if_spins}")
        warnings.warn(f"{name} holds ±1 spins; -1 was read as 0.", stacklevel=2)
    return ones.view(np.uint8)


def check_width(values: np.ndarray, width: int | None, name: str) -> np.ndarray:
    """Return a matrix, unless it has another number of columns."""
    if width is not None and values.shape[1] != width:
        hint = " Is it transposed? Each row is one example." if len(values) == width else ""
        raise InputError(f"{name} has {values.shape[1]} columns, but {width} are needed.{hint}")
    return values


def refuse_cells(values: np.ndarray, wrong: Any, needed: str, name: str, place: Place) -> None:
    """Refuse the first cell for which the elementwise test `wrong` holds."""
    if not (cell := first_cell(values, wrong)):
        return
    if np.isnan(value := values[cell]):
        raise InputError(f"{name} has a missing value at {place(*cell)}. Remove or fill such rows.")
    raise InputError(f"{name} must hold {needed}, but has {value!s} at {place(*cell)}.")


def as_numbers(data: Any, name: str) -> np.ndarray:
    """Return examples from any container as a matrix of real numbers, whatever their values."""
    return as_matrix(_as_array(data, name, by_index), name)


def as_matrix(values: np.ndarray, name: str) -> np.ndarray:
    """Return real numbers of shape (examples, units), not yet known to be binary."""
    if values.size == 0:
        raise InputError(f"{name} is empty: its shape is {values.shape}.")
    if values.ndim < 2:
        raise InputError(
            f"{name} has shape {values.shape}, but one row per example is needed. "
            "For a single example, use reshape(1, -1)."
        )
    if values.dtype.kind == "O":
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{name} must hold only numbers, such as 0 and 1: {error}.") from None
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must hold numbers, such as 0 and 1, not values of {values.dtype}."
        )
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def _as_array(data: Any, name: str, place: Place) -> np.ndarray:
    """Unwrap other libraries' containers by their methods, so that none has to be imported."""
    if hasattr(type(data), "detach"):  # torch; NumPy has no bfloat16
        data = data.detach().cpu().to_dense()
        data = data.float() if data.element_size() == 2 else data
    elif hasattr(type(data), "tocoo"):
        data = dense(data.tocoo(copy=True), name)
    elif hasattr(type(data), "iloc") and data.isna().to_numpy().any():  # pandas' NA is no float
        data = data.astype(object).where(data.notna(), np.nan)
    elif isinstance(data, str) or hasattr(data, "__fspath__"):
        raise InputError(f"{name} must be an array, not a path. Read it with logz.load_data.")
    if np.ma.is_masked(data):
        mask = as_matrix(data.mask, name)
        where = place(*divmod(int(mask.argmax()), mask.shape[1]))
        raise InputError(f"{name} has a masked value at {where}. Remove or fill such rows.")
    try:
        values = np.asarray(data)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array with rows of equal length: {error}") from None
    if values.ndim == 0:
        raise InputError(f"{name} must be an array of 0s and 1s, not {type(data).__name__}.")
    return values


def _not_binary(name: str, value: Any, where: str, advice: str) -> InputError:
    if np.isnan(value):
        return InputError(f"{name} has a missing value (NaN) at {where}. Remove or fill such rows.")
    message = f"{name} must hold only 0 and 1 (or only -1 and 1), but has {value!s} at {where}."
    return InputError(message + advice * bool(np.isfinite(value)))


def _advice(units_are_free: bool) -> str:
    """Say how to read values that are not binary. A model or earlier rows fix the units."""
    grey = (
        f" If these are grey levels, binarise them: {worded('load_data takes', 'give')} "
        f"{passing('threshold', 'X')} or, for a random draw, {passing('draw_seed', 0)}."
    )
    return (
        grey + f" For other units, set {option('visible')} to potts or gaussian." * units_are_free
    )
