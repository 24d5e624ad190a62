"""Rows of data: their checks, their columns' names, and the limits on their size."""

from logz.rows.binary import as_matrix, as_numbers, as_rows
from logz.rows.memory import MAX_BYTES, MAX_LINES, MAX_WIDTH, check_size

__all__ = [
    "MAX_BYTES",
    "MAX_LINES",
    "MAX_WIDTH",
    "as_matrix",
    "as_numbers",
    "as_rows",
    "check_size",
]
