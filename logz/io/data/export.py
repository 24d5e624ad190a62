"""Rows as FASTA or as a table, in forms that the readers take back."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from logz.rows.columns import Names, are_positions
from logz.rows.units import Units


def as_fasta(rows: np.ndarray, letters: str, titles: Iterable[str] | None = None) -> str:
    """Return the text of a file of these rows."""
    texts = ("".join(row) for row in np.array([*letters])[rows])
    titles = (f"sample_{n + 1}" for n in range(len(rows))) if titles is None else titles
    return "".join(f">{title}\n{text}\n" for title, text in zip(titles, texts, strict=True))


def as_table(rows: np.ndarray, units: Units, columns: Names | None) -> tuple[pd.DataFrame, bool]:
    """Return the rows with their labels, and whether a file of them needs the header."""
    width = rows.shape[1]
    named = columns is not None and units.kind != "binary"
    # With this many states, a row can read 0,1,2,..., and so pass for pandas' default header.
    may_count = 1 < width <= {"binary": 2, "potts": units.states}.get(units.kind, 0)
    if (columns is None or are_positions(columns)) and (may_count or named):
        columns = tuple(f"unit_{n}" for n in range(width))
    return pd.DataFrame(units.labels(rows), columns=columns), named or may_count
