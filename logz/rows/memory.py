"""The limits on data, and ways to work on large arrays without copies of their size."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logz.diagnostics import InputError

# The limits on data and data files; docs/data.md states them.
MAX_BYTES = 2**31  # of one array in memory, and of one file once decompressed
MAX_LINES = 50_000_000  # of a text file
MAX_WIDTH = 250_000  # columns of a text or libsvm file
_BLOCK_CELLS = 2**22  # worked on at a time, so that temporary arrays stay small


def check_size(size: float, name: str) -> None:
    """Refuse an array of `size` bytes, before it is allocated, if it is over the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} would take {size / 2**30:,.1f} GiB of memory; the limit is "
            f"{MAX_BYTES / 2**30:g} GiB. Use a part of it."
        )


def blocks(values: np.ndarray, multiple: int = 1) -> Iterator[Any]:
    """Yield indices that take an array a few megabytes at a time, in a `multiple` of rows."""
    if values.ndim == 0:
        return iter([...])
    step = multiple * max(1, _BLOCK_CELLS // max(1, multiple * math.prod(values.shape[1:])))
    return (slice(start, min(start + step, len(values))) for start in range(0, len(values), step))


def first_cell(
    values: np.ndarray, test: Callable[[np.ndarray], np.ndarray]
) -> tuple[int, int] | None:
    """Return the row and column of the first cell that passes an elementwise test."""
    for part in blocks(values):
        if (found := test(values[part])).any():
            row, column = divmod(int(found.argmax()), values.shape[1])
            return part.start + row, column
    return None


def extended(values: np.ndarray, block: np.ndarray, name: str) -> np.ndarray:
    """Append rows in place. Joining all the blocks at the end would need twice the memory."""
    start = len(values)
    values = values.astype(np.result_type(values, block) if start else block.dtype, copy=False)
    check_size(values.nbytes + block.size * values.itemsize, name)
    values.resize((start + len(block), *block.shape[1:]), refcheck=False)
    values[start:] = block
    return values


def dense(matrix: Any, name: str) -> np.ndarray:
    """Expand a COO or CSR matrix, at a byte a cell if its values allow. This changes it."""
    matrix.sum_duplicates()
    matrix.data = narrowed(matrix.data)
    check_size(math.prod(matrix.shape) * matrix.dtype.itemsize, name)
    return matrix.toarray()


def narrowed(values: np.ndarray) -> np.ndarray:
    """Return numbers at a byte each, if that changes none of them."""
    with np.errstate(invalid="ignore"):
        for kind in np.uint8, np.int8:
            if np.array_equal(small := values.astype(kind), values):
                return small
    return values
