"""Arrays that lie in a file. Their shapes are known first, so an oversized one is never read."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.rows.columns import Names
from logz.rows.memory import check_size, dense

NO_PICKLES = "Nothing is ever unpickled, as that can run code."
OPAQUE = np.dtype("V")  # of a MATLAB struct or the like, which is listed but not read
_NAME_LISTS = ("columns", "feature_names", "feature_names_in_")


class DamagedError(InputError):
    """A library could not make sense of a file's bytes."""


@dataclass(frozen=True)
class Stored:
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], Any]  # missing values come as NaN
    dims: tuple[str, ...] = ()  # the names of its axes, if it has any


class Arrays(dict[str, Stored]):
    """A file's arrays, as ``"group/name"``. The one array of a format without names is ``""``."""

    def __init__(self, format: str, arrays: Any = (), attrs: Any = ()) -> None:
        super().__init__(arrays)
        self.format = format
        self.attrs: dict[str, Any] = dict(attrs)  # of the file and its groups, named likewise


def read_array(stored: Stored, name: str) -> np.ndarray:
    """Return the values of an array, dense, with NaN for those that are missing."""
    if stored.dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects. {NO_PICKLES} Save plain arrays with numpy.savez."
        )
    if stored.dtype == OPAQUE:
        raise InputError(f"{name} is a cell, a struct or another type that is not read.")
    check_size(math.prod(stored.shape) * stored.dtype.itemsize, name)
    with blame_file(name):
        values = stored.read()
        return dense(values.tocsr(), name) if hasattr(values, "toarray") else np.asarray(values)


def read_parameter(stored: Stored, name: str) -> np.ndarray:
    """Read an array, once its type and size are known to be sane."""
    if stored.dtype.kind not in "fiu":
        raise InputError(f"{name} is not an array of real numbers (nothing is ever unpickled).")
    check_size(math.prod(stored.shape) * stored.dtype.itemsize, name)
    values = np.asarray(stored.read())
    if values.dtype.kind not in "fiu":  # MATLAB's complex and sparse arrays show only now
        raise InputError(f"{name} is not a dense array of real numbers.")
    if np.isnan(values).any():
        place = ", ".join(map(str, np.argwhere(np.isnan(values))[0]))
        raise InputError(
            f"{name}[{place}] is NaN, or is marked as missing. Save the model again; if training "
            "diverged, lower the learning rate."
        )
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def read_text(stored: Stored, name: str) -> list[str]:
    """Return the strings in an array."""
    cells = read_array(stored, name).ravel().tolist()
    return [
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells
    ]


def stored_names(arrays: Arrays, axis: str | None, count: int, name: str) -> Names | None:
    """Return the names that a file gives to `count` units, which lie along `axis`."""
    for key, stored in arrays.items():
        named = key.rpartition("/")[2] == axis or key in _NAME_LISTS
        if named and stored.dtype.kind in "SU" and stored.shape == (count,):
            return tuple(each.strip() for each in read_text(stored, name))
    return None


@contextmanager
def blame_file(name: str) -> Iterator[None]:
    """Word whatever a library raises on damaged bytes; there is no common type."""
    try:
        yield
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:
        raise DamagedError(f"{name} is damaged or incomplete: {error}") from None
