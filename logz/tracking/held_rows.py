"""The rows that a tracker holds, from before it has seen a model."""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Model
from logz.models.families import as_states
from logz.models.rbm.model import RBM
from logz.rows import as_numbers, as_rows
from logz.rows.columns import Names, Rows, in_order, names_of, remembered


def both(
    rows: Any, valid: Any, like: Model | None
) -> tuple[np.ndarray, np.ndarray | None, Names | None]:
    """Return checked copies of training and validation rows, and the names of their columns."""
    columns = like.columns if isinstance(like, RBM) and like.columns else names_of(rows)

    def held(data: Any, name: str, width: int | None) -> np.ndarray:
        data = in_order(data, columns, name)
        spins = isinstance(data, Rows) and data.spins
        return remembered(_checked(data, name, width, like), columns or names_of(data), spins)

    rows = held(rows, "rows", None)
    return rows, None if valid is None else held(valid, "valid", rows.shape[1]), columns


def _checked(data: Any, name: str, width: int | None, like: Model | None) -> np.ndarray:
    """Return a checked copy of some rows. Spins stay so, until a model says what it needs."""
    if like is not None:
        return as_states(like, data, name).copy()
    values = as_numbers(data, name)
    if values.min() == -1 and (abs(values) == 1).all():
        return 2 * as_rows(values > 0, name, width).astype(np.int8) - 1
    return as_rows(values, name, width).copy()


def packed(rows: np.ndarray) -> dict[str, Any]:
    """Return rows as they are saved: at one bit per unit, if that is enough."""
    if rows.dtype == np.uint8 and rows.max() <= 1:
        return {"bits": np.packbits(rows, 1), "width": rows.shape[1]}
    return {"values": rows}


def unpacked(saved: dict[str, Any]) -> np.ndarray:
    """Return the rows that were packed."""
    if "values" in saved:
        return saved["values"]
    bits, width = unpack(saved, "the rows", "bits", "width")
    return np.unpackbits(bits, 1, width)
