"""A log's arrays and columns as real numbers, with NaN for what is missing."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import InputError
from logz.io.parsing.stored import Stored, read_array
from logz.rows import check_size
from logz.tempering_logs.readers.hints import setting
from logz.tempering_logs.readers.samples import Where

# What netCDF holds where a killed run wrote nothing; xarray masks it only if the file declares it.
_UNWRITTEN = 9.969209968386869e36


def load(arrays: Mapping, name: Hashable, kinds: str = "iuf") -> tuple[np.ndarray, tuple | None]:
    """Return an array of real numbers, and the names of its axes if it has any."""
    try:
        source = arrays[name]
        if isinstance(source, xr.DataArray):
            check_size(source.nbytes, repr(name))
        array = read_array(source, repr(name)) if isinstance(source, Stored) else np.asarray(source)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError):
        raise InputError(
            f"{name!r} is not a rectangular array of numbers. For rungs of unequal length use a "
            f"long table, or pad with NaN and give {setting('skip_nan', True)}"
        ) from None
    if array.dtype.kind not in kinds:
        raise InputError(f"{name!r} must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and np.fmax.reduce(array, None, initial=0).item() == _UNWRITTEN:
        array = np.where(array == _UNWRITTEN, np.nan, array)
    if np.ma.is_masked(source):
        array = np.where(source.mask, np.nan, array)
    return array, getattr(source, "dims", None) or None


def element(name: Hashable, place: tuple) -> str:
    """Name one value of an array."""
    return f"{name}[{', '.join(map(str, place))}]"


def numbers(column: pd.Series, where: Where) -> np.ndarray:
    """Return a column as real numbers, without a copy if it is one already."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    cells = column.astype(object)
    numbers = pd.to_numeric(cells if column.dtype.kind in "Oiuf" else cells.map(str), "coerce")
    blank = cells.isna() | cells.map(str).str.strip().str.lower().isin(["", "nan"])
    if (text := (numbers.isna() & ~blank).to_numpy()).any() or numbers.dtype.kind == "c":
        row = int(text.argmax())
        raise InputError(
            f"{str(cells.iloc[row])!r} at {where(row)}, column {str(column.name)!r}, is not a real "
            "number. Mend it, or remove the row"
        )
    return numbers.to_numpy() if numbers.dtype.kind == "i" else numbers.to_numpy(float)
