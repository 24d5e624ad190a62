"""What every reader of data gives: the cells that stand for units, and their place in the file."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing
from logz.io.data.options import Options
from logz.rows.columns import Alphabet, Names, match


@dataclass
class Columns:
    """The columns of a file, and which of them are units."""

    name: str
    count: int
    headings: Sequence[str] | None = None
    kept: list[int] = field(default_factory=list)  # the units, in their order
    dropped: list[int] = field(default_factory=list)  # on request

    def drop(self, options: Options, wanted: Names | None) -> None:
        """Find the columns that the user drops, by heading or by position."""
        headings = [self.heading(n).casefold() for n in range(len(self.headings or ()))]
        keys = options.drop_column
        if isinstance(keys, str) and keys.casefold() not in headings:
            keys = keys.split(",")
        for key in [] if keys is None else np.atleast_1d(np.array(keys, object)):
            if _is_position(key) and -self.count <= int(key) < self.count:
                self.dropped.append(int(key) % self.count)
            elif (heading := str(key).strip().casefold()) and headings.count(heading) == 1:
                self.dropped.append(headings.index(heading))
            # A label that the training data had may well be absent here.
            elif wanted is None or self.headings is None:
                raise InputError(
                    f"{self.name} has no single column {key!r} to drop. Give a name from its "
                    f"header, or a position from 0 to {self.count - 1} (-1 is the last)."
                )

    def keep(self, wanted: Names | None, index: Sequence[int] = ()) -> None:
        """Keep the columns that are `wanted` by name, or else all but the dropped and the index."""
        unwanted = {*self.dropped, *index}
        self.kept = match(self.headings, wanted, self.name, unwanted) or [
            column for column in range(self.count) if column not in unwanted
        ]
        if not self.kept:
            raise InputError(
                f"{self.name} has no columns left once labels and indices are dropped."
            )

    @property
    def names(self) -> Names | None:
        """The headings of the units."""
        return tuple(self.headings[column] for column in self.kept) if self.headings else None

    @property
    def others(self) -> dict[int, str]:
        """The names of the columns that are not units, by their position."""
        places = sorted({*range(self.count)} - {*self.kept})
        return {n: self.heading(n) or (f"column_{n}" if n else "id") for n in places}

    def heading(self, column: int) -> str:
        """Return a column's name, or nothing if it has none that differs from a position."""
        heading = self.headings[column] if self.headings else ""
        return "" if _is_position(heading) else heading

    def place(self, column: int) -> str:
        """Word a column's position."""
        if self.heading(column):
            return f"column {self.heading(column)!r}"
        return f"column {column} (counted from 0)"

    def ask(self, cause: str, columns: list[int], keeping: int | None = None) -> InputError:
        """Return the error that asks whether `columns` are units; the width `keeping` says so."""
        keys = [self._key(column) for column in sorted({*self.dropped, *columns})]
        typed = shlex.quote(",".join(map(str, keys)))
        drop = passing("drop_column", keys[0] if len(keys) == 1 else keys, typed)
        keep = f"; to keep it, pass {passing('width', keeping)}" if keeping else ""
        return InputError(
            f"{self.name} {cause} If the column is a label or an index, pass {drop}{keep}."
        )

    def _key(self, column: int) -> int | str:
        """Return what `drop_column` can call a column, on the command line too."""
        heading = self.heading(column)
        repeats = [each.casefold() for each in self.headings or ()].count(heading.casefold())
        if heading and repeats == 1 and "," not in heading and not heading.startswith("-"):
            return heading
        return -1 if column == self.count - 1 else column


@dataclass(frozen=True)
class Cells:
    """A column of numbers for each unit, and what is known of their place in the file."""

    columns: Columns
    values: np.ndarray
    source: Literal["table", "array", "libsvm", "alignment", "VCF"]
    lines: np.ndarray | None = None
    alphabet: Alphabet | None = None  # what the values stand for, if they number labels
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)  # the text that names the rows
    missing: np.ndarray | None = None  # the cells that a partial row leaves out, besides NaN
    stream: int = 0  # each makes its own draws from one seed

    def place(self, row: int, unit: int) -> str:
        """Word a cell's position."""
        if self.source in ("alignment", "VCF"):
            site = self.columns.heading(self.columns.kept[unit]) or unit + 1
            return f"{self.ids.iloc[row, 0][:40]!r}, site {site}"
        where = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{where}, {self.columns.place(self.columns.kept[unit])}"


def _is_position(key: object) -> bool:
    return re.fullmatch(r"[+-]?\d+", str(key).strip()) is not None
