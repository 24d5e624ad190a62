"""The rows that a tracker holds, from before it has seen a model."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Model
from logz.models.families import visible_of
from logz.rows.binary import as_numbers, check_width
from logz.rows.columns import Names, Rows, in_order, names_of, remembered
from logz.rows.labels import is_table
from logz.rows.memory import check_size, narrowed
from logz.rows.units import Units, categories, has_labels


def both(
    rows: Any, valid: Any, like: Model | None
) -> tuple[np.ndarray, np.ndarray | None, Names | None]:
    """Return checked copies of training and validation rows, and the names of their columns."""
    visible = None if like is None else visible_of(like)
    columns = (visible and visible.columns) or names_of(rows)

    def held(data: Any, name: str, width: int | None) -> np.ndarray:
        data, alphabet = in_order(_gathered(data, name), columns, name), None
        spins, names = isinstance(data, Rows) and data.spins, columns or names_of(data)
        # Until a model has read them, a table's numbers may be its labels.
        numerals = not visible and is_table(data) and not has_labels(data)
        if visible:
            data = visible.rows(data, name)
        elif has_labels(data):
            data, alphabet = categories(data, name)
        else:
            data = _numbers(data, name)
        data = check_width(np.array(data), width, name)
        return remembered(data, names, spins, alphabet, numerals)

    rows = held(rows, "rows", None)
    return rows, None if valid is None else held(valid, "valid", rows.shape[1]), columns


def _gathered(data: Any, name: str) -> Any:
    """Return all the rows of a PyTorch DataLoader, without using up its random numbers."""
    if not hasattr(data, "collate_fn"):
        return data
    blocks, size, generator = [], 0, data.generator
    state = None if generator is None else generator.get_state()
    with sys.modules["torch"].random.fork_rng(devices=[]):
        for batch in data:
            if isinstance(batch, Mapping):  # as the data sets of `rbms` have it
                batch = batch["data"] if "data" in batch else [*batch.values()]
            rows = batch[0] if isinstance(batch, list | tuple) else batch  # labels come second
            blocks.append(narrowed(np.array(as_numbers(rows, name))))
            check_size(size := size + blocks[-1].nbytes, f"The DataLoader for {name}")
    if name == "valid" and getattr(data, "drop_last", False):
        warnings.warn("valid has drop_last, so its last rows may be left out.", stacklevel=2)
    if state is not None:
        generator.set_state(state)
    return np.concatenate(blocks) if blocks else []


def _numbers(data: Any, name: str) -> np.ndarray:
    """Return finite numbers. They stay as they are, until a model says what it needs."""
    values = as_numbers(data, name)
    if values.dtype.kind == "f" and (narrow := narrowed(values)) is values:
        return Units("gaussian").rows(narrow, name)
    return narrowed(values)


def packed(rows: np.ndarray) -> dict[str, Any]:
    """Return rows as they are saved: at one bit per unit, if that is enough."""
    if isinstance(rows, Rows) and rows.alphabet:
        return {"values": rows, "alphabet": rows.alphabet}
    if is_table(rows):
        return {"values": rows, "from_table": True}
    if rows.dtype == np.uint8 and rows.max() <= 1:
        return {"bits": np.packbits(rows, 1), "width": rows.shape[1]}
    return {"values": rows}


def unpacked(saved: dict[str, Any], columns: Names | None) -> np.ndarray:
    """Return the rows that were packed."""
    if "values" in saved:
        memory = saved.get("alphabet"), saved.get("from_table", False)
        return remembered(saved["values"], columns, False, *memory)
    bits, width = unpack(saved, "the rows", "bits", "width")
    return remembered(np.unpackbits(bits, 1, width), columns)
