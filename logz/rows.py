"""Turn whatever holds binary examples into checked ``uint8`` rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from logz.diagnostics import InputError

# The limits on data and data files; docs/data.md states them.
MAX_BYTES = 2**31  # of one array in memory, and of one file once decompressed
MAX_LINES = 50_000_000  # of a text file
MAX_WIDTH = 250_000  # columns of a text or libsvm file


def _by_index(row: int, column: int) -> str:
    return f"row {row}, column {column} (counting from 0)"


def as_rows(
    data: Any,
    name: str = "data",
    width: int | None = None,
    *,
    place: Callable[[int, int], str] = _by_index,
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

    Returns
    -------
    numpy.ndarray
        The rows; `data` itself if it already has that form.
    """
    values = data if type(data) is np.ndarray else _as_array(data, name, place)
    values = as_matrix(values, name)
    if width is not None and values.shape[1] != width:
        hint = " Is it transposed? Each row is one example." if len(values) == width else ""
        raise InputError(f"{name} has {values.shape[1]} columns, but {width} are needed.{hint}")
    if values.dtype == np.uint8 and values.max() <= 1:
        return np.ascontiguousarray(values)

    ones = values == 1
    valid = ones | (values == 0)
    if not valid.all():
        spins = ones | (values == -1)
        if not spins.all():
            # Blame the odd one out under the coding that fits best.
            valid = spins if np.count_nonzero(spins) > np.count_nonzero(valid) else valid
            row, column = divmod(int(valid.argmin()), values.shape[1])
            raise _not_binary(name, values[row, column], place(row, column))
        warnings.warn(f"{name} holds ±1 spins; -1 was read as 0.", UserWarning, stacklevel=2)
    return np.ascontiguousarray(ones).view(np.uint8)


def check_columns(rows: Any, **others: Any) -> None:
    """Refuse DataFrames that have the columns of `rows` in another order: units go by position."""
    first = list(getattr(rows, "columns", ()))
    for name, other in others.items():
        columns = list(getattr(other, "columns", ()))
        if columns != first and set(columns) == set(first):
            raise InputError(
                f"{name} has the training data's columns in another order. Reorder them."
            )


def as_numbers(data: Any, name: str) -> np.ndarray:
    """Return examples from any container as a matrix of real numbers, whatever their values."""
    return as_matrix(_as_array(data, name, _by_index), name)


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
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold only the numbers 0 and 1: {error}.") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold the numbers 0 and 1, not values of {values.dtype}.")
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def check_size(size: float, name: str) -> None:
    """Refuse an array of `size` bytes, before it is allocated, if it is over the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} would take {size / 2**30:,.1f} GiB of memory; the limit is "
            f"{MAX_BYTES / 2**30:g} GiB. Use a part of it."
        )


def _as_array(data: Any, name: str, place: Callable[[int, int], str]) -> np.ndarray:
    """Unwrap other libraries' containers by their methods, so that none has to be imported."""
    if hasattr(type(data), "detach"):  # torch; NumPy has no bfloat16
        data = data.detach().cpu().to_dense()
        data = data.float() if data.element_size() == 2 else data
    elif hasattr(type(data), "tocoo"):
        check_size(np.prod(data.shape, dtype=float), name)
        data = data.tocoo(copy=True)
        data.sum_duplicates()
        bad = np.flatnonzero((data.data != 0) & (data.data != 1))
        if len(bad) and data.nnz < np.prod(data.shape):  # with no zeros, it may be spins
            raise _not_binary(name, data.data[bad[0]], place(data.row[bad[0]], data.col[bad[0]]))
        data = (data if len(bad) else data.astype(np.uint8)).toarray()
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


def _not_binary(name: str, value: Any, where: str) -> InputError:
    if np.isnan(value):
        return InputError(f"{name} has a missing value (NaN) at {where}. Remove or fill such rows.")
    message = f"{name} must hold only 0 and 1 (or only -1 and 1), but has {value!s} at {where}."
    if 0 < value < np.inf:
        message += (
            " If these are grey levels, binarise them: load_data takes threshold=X"
            " (--threshold X) or, for a random draw, draw_seed=0 (--draw-seed 0)."
        )
    return InputError(message)
