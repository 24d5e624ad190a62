"""The rows that a tracker holds, from before it has seen a model."""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Model
from logz.models.families import as_states
from logz.rows import as_numbers, as_rows


def checked(data: Any, name: str, width: int | None, like: Model | None) -> np.ndarray:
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
