"""Rows in which some values are missing."""

from typing import Any

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.models.visible import Visible
from logz.rows.columns import Rows, in_order
from logz.rows.units import has_labels


def partial_rows(visible: Visible, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return checked rows with a stand-in for each missing value, and which cells are known."""
    given = given.to_frame().T if isinstance(given, pd.Series) else given
    if isinstance(given, Rows):  # which has no missing value
        return (rows := visible.rows(given, "given")), np.ones(rows.shape, bool)
    given = visible.units.labelled(in_order(given, visible.columns, "given"))
    if hasattr(type(given), "detach"):
        given = given.detach().cpu().double()
    cells = np.atleast_2d(np.array(given, object))
    known = ~pd.isna(cells)
    if isinstance(given, np.ma.MaskedArray):
        known &= ~np.atleast_2d(np.ma.getmaskarray(given))
    cells, known = cells.reshape(len(cells), -1), known.reshape(len(cells), -1)
    if cells.shape[1] != visible.width:
        raise InputError(f"given has {cells.shape[1]} columns, but {visible.width} are expected.")
    stand_in: Any = visible.some_value
    if (alphabet := visible.units.alphabet) and has_labels(cells[known]):
        letters = isinstance(alphabet, str)
        stand_in = np.array(alphabet[0] if letters else [site[0] for site in alphabet], object)
    return visible.rows(np.where(known, cells, stand_in), "given"), known
