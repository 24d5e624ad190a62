"""Read delimited text as people save it, a block of lines at a time. pandas parses the rows."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing
from logz.io.parsing.table_cells import (
    BLANKS,
    NUMBER,
    WORDS,
    filled_length,
    has_open_quote,
    to_float,
    whole_records,
)
from logz.io.parsing.table_header import Header, find_header
from logz.io.parsing.table_layout import Known, Layout, find_layout
from logz.rows import check_size

_COMMA_NUMBER = r"([+−-]?\d*,\d+(?:[eE][+-]?\d+)?)"
_THOUSANDS = re.compile(r"[+−-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """A block of a table's rows.

    Attributes
    ----------
    layout : Layout
    names : list of str or None
        A name, perhaps empty, for each column; or None if there is no header.
    lines : numpy.ndarray
        The file's line number for each row, counting from 1.
    content : bytes
        The rows as they were written.
    decimal : str
        The decimal mark.
    """

    layout: Layout
    names: list[str] | None
    lines: np.ndarray
    content: bytes
    decimal: str

    def texts(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return some columns as they were written, labelled by position."""
        return self._parsed(columns, dtype=object, na_filter=False)

    def numbers(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return some columns as numbers, labelled by position.

        Missing cells are NaN, TRUE and yes are 1, FALSE and no are 0. A column with any text has
        dtype object, and its numbers are still numbers.
        """
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = self._parsed(columns, decimal=self.decimal)
        for column, dtype in frame.dtypes.items():
            if dtype.kind == "b":
                frame[column] = frame[column].to_numpy().astype(np.int64)
            elif dtype.kind not in "iuf":
                frame[column] = self._converted(frame[column])
        return frame

    @cached_property
    def frame(self) -> pd.DataFrame:
        """All the `numbers`, labelled by `names`. An index is headed as pandas would head it."""
        frame = self.numbers(range(self.layout.width))
        if self.names is None:
            return frame
        first, fractional = frame[0], frame[0].dtype.kind == "f" and (frame[0] % 1 > 0).any()
        # Fractions in no order are values that have lost their heading.
        is_index = not self.names[0] and (not fractional or first.is_monotonic_increasing)
        return frame.set_axis(["Unnamed: 0", *self.names[1:]] if is_index else self.names, axis=1)

    def _parsed(self, columns: Sequence[int], **options: Any) -> pd.DataFrame:
        layout = self.layout
        try:
            frame = pd.read_csv(
                io.BytesIO(self.content),
                sep=r"\s+" if layout.separator == BLANKS else layout.separator,
                header=None,
                usecols=list(columns),
                skipinitialspace=True,
                **options,
            )
        except (ValueError, OverflowError) as error:
            raise InputError(f"{layout.name} cannot be read as a table: {error}") from None
        if len(frame) != len(self.lines):
            raise InputError(f"{layout.name} has quotes that run over the end of a line.")
        return frame if frame.columns.tolist() == list(columns) else frame[list(columns)]

    def _converted(self, column: pd.Series) -> pd.Series:
        """Read the numbers in a column that pandas left as text."""
        codes, cells = pd.factorize(column)
        values = []
        for code, cell in enumerate(cells.tolist()):
            if isinstance(cell, str):
                cell = cell.strip()
                if not NUMBER.fullmatch(cell):
                    values.append(WORDS.get(cell.lower(), cell or np.nan))
                    continue
                if ("." if self.decimal == "," else ",") in cell:
                    raise self._unclear_mark(cell, self.lines[np.argmax(codes == code)])
                cell = to_float(cell)
            values.append(float(str(cell)) if type(cell) is int else float(cell))  # huge is inf
        dtype = object if any(isinstance(value, str) for value in values) else float
        return pd.Series(np.array([*values, np.nan], dtype)[codes], dtype=dtype)  # -1 is missing

    def _unclear_mark(self, cell: str, line: int) -> InputError:
        cause = (
            "has a point, but other numbers have decimal commas"
            if self.decimal == ","
            else "may have a decimal comma or a thousands separator"
        )
        return InputError(
            f"{self.layout.name}: {cell!r} at line {line} {cause}. Save the numbers with decimal "
            "points and no thousands separators."
        )


def parse_blocks(blocks: Iterable[list[str]], name: str, known: Known) -> Iterator[Table]:
    """Read the blocks of lines of the file called `name`. The first sets the layout."""
    layout, header, offset, decimal = None, Header(None, 0), 0, "."
    left_out: dict[str, list[int]] = {"a comment": [], "a repeat of the header": []}
    for lines in whole_records(blocks):
        layout = layout or find_layout(lines, name, known)
        rows, commented = layout.table_lines(lines, offset)
        if not offset:
            header = find_header(lines, rows, layout)
            layout.width = max(layout.width, filled_length(header.names or []))
            rows = [line for line in rows if line >= header.start]
            commented = [
                n for n in commented if n >= header.start or header.text or not header.names
            ]
        if header.copies != "rows" and (copies := [n for n in rows if lines[n] == header.text]):
            if header.copies == "doubtful":
                raise InputError(
                    f"{name}: line {offset + copies[0] + 1} repeats the header. Remove it, or if "
                    "it is a row, give the columns other names."
                )
            rows = [line for line in rows if lines[line] != header.text]
            left_out["a repeat of the header"] += [offset + line + 1 for line in copies]
        left_out["a comment"] += [offset + line + 1 for line in commented if not known.comment]
        if rows:
            check_size(8 * len(rows) * layout.width, name)
            _refuse_uneven(lines, rows, offset, layout)
            text = "\n".join([lines[line] for line in rows])
            if decimal == "." and known.cells != "labels":
                decimal = _decimal_mark(text, layout.separator)
            numbers = np.array(rows) + offset + 1
            yield Table(layout, _names(header, layout), numbers, text.encode(), decimal)
        offset += len(lines)
    if layout is None:
        raise InputError(f"{name} is empty: it has no rows.")
    for kind, places in left_out.items():
        if places:
            more = f", like {len(places) - 1:,} more" * (len(places) > 1)
            warnings.warn(f"{name}: line {places[0]} was left out as {kind}{more}.", stacklevel=2)


def _refuse_uneven(lines: list[str], rows: list[int], offset: int, layout: Layout) -> None:
    """Refuse short and long rows, which pandas would pad or cut."""
    separator = layout.separator
    for line in rows:
        row = lines[line]
        length = len(row.split()) if separator == BLANKS else row.count(separator) + 1
        if length == layout.width and '"' not in row:
            continue
        place = f"{layout.name}: line {offset + line + 1}"
        if has_open_quote(row):
            raise InputError(f"{place} has a quote that is not closed.")
        if not layout.fits(cells := layout.split(row)):
            hint = " Cells that hold a comma need quotes." * (separator == ",")
            if layout.known.cells == "labels" and separator == BLANKS:
                hint = f" If the table has one column, pass {passing('separator', 'tab', 'tab')}."
            raise InputError(
                f"{place} ({row[:40]!r}) has {len(cells)} cells, but other rows have "
                f"{layout.width}. Mend the line, or start it with # if it is not a row.{hint}"
            )


def _decimal_mark(text: str, separator: str) -> str:
    """Return a comma if some number has one that cannot mark thousands, and else a point."""
    if "," not in text or (separator == "," and '"' not in text):
        return "."
    edge = r'[^"]' if separator == "," else r'[^\s;|"]'
    pattern = (
        rf'"{_COMMA_NUMBER}"' if separator == "," else rf"(?<!{edge}){_COMMA_NUMBER}(?!{edge})"
    )
    sure = any(not _THOUSANDS.fullmatch(match[1]) for match in re.finditer(pattern, text))
    return "," if sure else "."


def _names(header: Header, layout: Layout) -> list[str] | None:
    if header.names is None:
        return None
    names = header.names[: layout.width]
    return [name.replace(",", ".") if NUMBER.fullmatch(name) else name for name in names]
