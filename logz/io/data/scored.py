"""Rows for a trained model: with the text that names them, or with values left out."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.data.cells import Cells
from logz.io.data.load import finish, read_cells
from logz.io.data.options import Options
from logz.rows.columns import Names
from logz.rows.labels import per_site


class Scored(NamedTuple):
    """The split of a file that is to be scored."""

    name: str
    rows: np.ndarray
    ids: pd.DataFrame  # the file's other columns, or an alignment's titles
    guide: np.ndarray  # the training rows, if the file has them too


def load_scored(
    path: str, split: str | None, columns: Names | None, given: dict[str, Any]
) -> Scored:
    """Read `split`; or else a file's test rows, its validation rows, or its only ones."""
    options = Options(**given, keep_ids=True)
    found = read_cells(path, options, columns, split, every=split is None)
    role = next(each for each in ("test", "valid", "train") if each in found)
    ids = found[role].ids if isinstance(found[role], Cells) else pd.DataFrame()
    rows = finish(found, options)
    return Scored(split or ("data" if role == "train" else role), rows[role], ids, rows["train"])


def load_partial(
    path: str, columns: Names | None, given: dict[str, Any]
) -> tuple[Any, pd.DataFrame]:
    """Read rows with NaN or None for what is missing, and their ids."""
    options = Options(**given, keep_ids=True, partial=True)
    if options.grey:
        raise InputError("Rows with missing values must be binary already, not grey levels.")
    cells = read_cells(path, options, columns)["train"]
    if not isinstance(cells, Cells):
        raise InputError(f"{path} is libsvm, which cannot leave a value out. Use a table.")
    values = cells.values
    if cells.alphabet is not None:
        sites = zip(per_site(cells.alphabet, values.shape[1]), values.T, strict=True)
        values = np.stack([np.array([*labels, None], object)[codes] for labels, codes in sites], 1)
    if cells.missing is not None:
        values = np.where(cells.missing, np.nan, values)
    if cells.source == "array":  # its columns are in order, and its numbers are never labels
        return values, cells.ids
    return pd.DataFrame(values, columns=cells.columns.names), cells.ids
