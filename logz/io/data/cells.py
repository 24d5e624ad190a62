"""The numbers in a data file that stand for units, without its labels and its index."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing
from logz.io.data.options import Options
from logz.io.parsing.table_cells import split
from logz.io.parsing.tables import Table
from logz.rows.columns import Names, match
from logz.rows.memory import check_size, narrowed

_LABEL_NAME = re.compile(r"(.*[ _.-])?(label|class|target)(s|es)?([ _.-](id|name))?|y", re.I)
_INDEX_NAME = re.compile(r"(row[ _.]?)?(index|idx|id|#|no\.?|number)|row|.*[ _.-]id", re.I)
_MOST_TEXT_LABELS = 3  # more columns of text than this are not labels


@dataclass
class Columns:
    """The columns of a file, and which of them are units."""

    name: str
    count: int
    headings: Sequence[str] | None = None
    skipped: int = 0  # unnamed index columns of the file that lie before these
    kept: list[int] = field(default_factory=list)  # the units, in their order
    dropped: list[int] = field(default_factory=list)  # on request

    def choose(self, options: Options, wanted: Names | None, has_index: bool = False) -> None:
        """Keep the columns that are `wanted` by name, or else all that are not to be dropped."""
        # A label that the training data had may well be absent here.
        lenient = wanted is not None and self.headings is not None
        self.dropped = self._find(options.drop_column, lenient)
        unwanted = {*self.dropped, 0} if has_index else {*self.dropped}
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
        """The names of the columns that are not units, by their position in the file."""
        kept = {n + self.skipped for n in self.kept}
        places = [n for n in range(self.count + self.skipped) if n not in kept]
        named = {n: self.heading(n - self.skipped) if n >= self.skipped else "" for n in places}
        return {n: name or (f"column_{n}" if n else "id") for n, name in named.items()}

    def heading(self, column: int) -> str:
        """Return a column's name, or nothing if it has none that differs from a position."""
        heading = self.headings[column] if self.headings else ""
        return "" if _is_position(heading) else heading

    def place(self, column: int) -> str:
        """Word a column's position."""
        if self.heading(column):
            return f"column {self.heading(column)!r}"
        return f"column {column + self.skipped} (counted from 0)"

    def ask(self, cause: str, columns: list[int], can_keep: bool = False) -> InputError:
        """Return the error that asks whether `columns` are labels."""
        keys = [
            self.heading(n) or (-1 if n == self.count - 1 else n + self.skipped)
            for n in sorted({*self.dropped, *columns})
        ]
        typed = shlex.quote(",".join(map(str, keys)))
        drop = passing("drop_column", keys[0] if len(keys) == 1 else keys, typed)
        keep = f"; to keep it, pass {passing('width', len(self.kept))}" if can_keep else ""
        return InputError(f"{self.name} {cause} If the column is a label, pass {drop}{keep}.")

    def _find(self, keys: int | str | Sequence[int | str] | None, lenient: bool) -> list[int]:
        """Find columns by heading, or by position in the file."""
        headings = [self.heading(n).casefold() for n in range(len(self.headings or ()))]
        if isinstance(keys, str) and keys.casefold() not in headings:
            keys = keys.split(",")
        columns = []
        for key in [] if keys is None else np.atleast_1d(np.array(keys, object)):
            if _is_position(key) and -self.count <= int(key) < self.count + self.skipped:
                column = int(key) + (self.count if int(key) < 0 else -self.skipped)
                columns += [column] if column >= 0 else []
            elif (wanted := str(key).strip().casefold()) and headings.count(wanted) == 1:
                columns.append(headings.index(wanted))
            elif not lenient:
                raise InputError(
                    f"{self.name} has no single column {key!r} to drop. Give a name from its "
                    f"header, or a position from 0 to {self.count + self.skipped - 1} (-1 is the "
                    "last)."
                )
        return columns


@dataclass(frozen=True)
class Cells:
    """A column of numbers for each unit, and what is known of their place in the file."""

    columns: Columns
    values: np.ndarray
    lines: np.ndarray | None = None
    tabular: bool = False  # only a table has a header or an index column
    stream: int = 0  # each makes its own draws from one seed
    ids: np.ndarray | None = None  # the text of `columns.others`
    blank: int = 0  # unnamed columns without a value, which lay after the last

    def place(self, row: int, unit: int) -> str:
        """Word a cell's position."""
        where = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{where}, {self.columns.place(self.columns.kept[unit])}"


def from_tables(
    tables: Iterable[Table], name: str, options: Options, wanted: Names | None
) -> Cells:
    """Gather the blocks of a table, at a byte a cell if its values allow."""
    columns, values, lines, ids = None, np.empty(0, np.uint8), [], []
    for table in tables:
        if columns is None:
            columns = Columns(name, table.frame.shape[1], table.columns, table.skipped)
            first = table.frame.iloc[:, 0]
            columns.choose(options, wanted, _is_index(columns.heading(0), first))
        _refuse_text(table, columns)
        block = narrowed(table.frame.iloc[:, columns.kept].to_numpy())
        start = len(values)
        values = values.astype(np.result_type(values, block) if start else block.dtype, copy=False)
        check_size(values.nbytes + block.size * values.itemsize, name)
        # In place: joining the blocks at the end would need twice the memory.
        values.resize((start + len(block), block.shape[1]), refcheck=False)
        values[start:] = block
        lines.append(table.lines)
        if options.keep_ids and (others := columns.others):
            rows = ([*split(text, table.separator), *[""] * len(others)] for text in table.texts)
            ids += [[row[n] for n in others] for row in rows]
    assert columns is not None
    headed = [column for column in columns.kept if _LABEL_NAME.fullmatch(columns.heading(column))]
    if headed and options.width != len(columns.kept):
        raise columns.ask(f"has a column headed {columns.heading(headed[0])!r}.", headed, True)
    texts = np.array(ids, object) if ids else None
    return Cells(columns, values, np.concatenate(lines), True, ids=texts, blank=table.blank)


def is_index_name(heading: str) -> bool:
    """Say whether a heading is one that the numbers or names of rows usually have."""
    return _INDEX_NAME.fullmatch(heading) is not None


def _is_position(key: object) -> bool:
    return re.fullmatch(r"[+-]?\d+", str(key).strip()) is not None


def _is_index(heading: str, column: pd.Series) -> bool:
    """Tell whether the first column numbers the rows, as no binary unit could."""
    if _LABEL_NAME.fullmatch(heading):
        return False
    if column.dtype == object:
        return _INDEX_NAME.fullmatch(heading) is not None
    if _INDEX_NAME.fullmatch(heading):
        return column.is_unique
    first = column.to_numpy()
    return bool(first[0] in (0, 1) and first[-1] > 1 and (np.diff(first) == 1).all())


def _refuse_text(table: Table, columns: Columns) -> None:
    holds_text = (table.frame.dtypes == np.dtype(object)).to_numpy()
    if text := [column for column in columns.kept if holds_text[column]]:
        cells = enumerate(table.frame.iloc[:, text[0]])
        row, cell = next((row, cell) for row, cell in cells if isinstance(cell, str))
        place = f"line {table.line(row)}, {columns.place(text[0])}"
        cause = f"has {cell[:60]!r}, which is not a number, at {place}."
        if len(text) <= _MOST_TEXT_LABELS and len(text) < len(columns.kept):
            raise columns.ask(cause, text)
        raise InputError(
            f"{columns.name} {cause} Write each value as a number, or for "
            f"categories pass {passing('visible', 'potts', 'potts')}."
        )
