"""Rows of data: their checks, their columns' names, and the limits on their size."""

from typing import Any

from logz.diagnostics import InputError
from logz.rows.binary import as_matrix, as_numbers, as_rows, held_out
from logz.rows.memory import MAX_BYTES, MAX_LINES, MAX_WIDTH, check_size

__all__ = [
    "MAX_BYTES",
    "MAX_LINES",
    "MAX_WIDTH",
    "as_matrix",
    "as_numbers",
    "as_rows",
    "check_size",
    "held_out",
]


def check_columns(rows: Any, **others: Any) -> None:
    """Refuse DataFrames that have the columns of `rows` in another order: units go by position."""
    first = list(getattr(rows, "columns", ()))
    for name, other in others.items():
        columns = list(getattr(other, "columns", ()))
        if columns != first and set(columns) == set(first):
            raise InputError(
                f"{name} has the training data's columns in another order. Reorder them."
            )
