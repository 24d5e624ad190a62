"""Read delimited text as people save it. pandas parses the rows that `table_layout` finds."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.parsing.set_aside import SetAside
from logz.io.parsing.table_cells import (
    BLANKS,
    NUMBER,
    WORDS,
    Layout,
    filled_length,
    split,
    to_float,
)
from logz.io.parsing.table_layout import find_layout
from logz.rows import check_size

_COMMA_NUMBER = r"([+-]?\d*,\d+(?:[eE][+-]?\d+)?)"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """A table and its place in its file.

    Attributes
    ----------
    columns : list of str or None
        The header's names, stripped, or None if there is no header.
    frame : pandas.DataFrame
        Labelled by `columns`, or by position. Missing cells are NaN, TRUE and yes are 1,
        FALSE and no are 0. A column with any text has dtype object; its numbers are still numbers.
    lines : numpy.ndarray
        The file's line number for each row.
    skipped : int
        How many unnamed index columns lie before the first column of `frame`.
    blank : int
        How many unnamed columns without a value lie after its last.
    texts : list of str
        The rows as they were written, with `separator` between their cells.
    """

    columns: list[str] | None
    frame: pd.DataFrame
    lines: np.ndarray
    skipped: int
    blank: int = 0
    texts: Sequence[str] = ()
    separator: str = ","

    def line(self, row: int) -> int:
        """Return the file's line number, counting from 1, for a row of `frame`."""
        return int(self.lines[row])


def parse_table(lines: list[str], name: str, *, needs_header: bool = False) -> Table:
    """Read the lines of the file called `name`, without their titles and unnamed index.

    The header is a line of names, or a comment, just above the numbers. Where there is neither,
    `needs_header` takes the first row of numbers.
    """
    (table,) = parse_blocks([lines], name, needs_header=needs_header)
    return table


def parse_blocks(
    blocks: Iterable[list[str]], name: str, *, needs_header: bool = False
) -> Iterator[Table]:
    """Read a file as `parse_table` does, a block of lines at a time. The first sets the layout."""
    layout, span, offset, decimal = None, None, 0, "."
    aside = SetAside(name, needs_header)
    for lines in blocks:
        layout = (
            layout.continued(lines, offset) if layout else find_layout(lines, name, needs_header)
        )
        offset += len(lines)
        aside.look(lines, layout)
        if not layout.rows:
            continue
        check_size(8 * len(layout.rows) * layout.width, name)
        line_numbers = np.array(layout.rows) + layout.number(0)
        text = "\n".join(_even_rows(lines, layout, name))
        decimal = _decimal_mark(text, layout.separator) if decimal == "." else decimal
        frame = _parse(text, layout, decimal, name)
        for column, dtype in frame.dtypes.items():
            if dtype.kind == "b":
                frame[column] = frame[column].to_numpy().astype(np.int64)
            elif dtype.kind not in "iuf":
                frame[column] = _convert(frame[column], decimal, line_numbers, name)
        span = span or _named_span(frame, layout)
        table, texts = (
            _label(frame, layout, span, line_numbers, name),
            [lines[n] for n in layout.rows],
        )
        blank = frame.shape[1] - span.stop
        yield replace(table, blank=blank, texts=texts, separator=layout.separator)
    if span is None:
        raise InputError(f"{name} is empty: it has no rows.")
    aside.tell()


def _even_rows(lines: list[str], layout: Layout, name: str) -> Iterator[str]:
    """Yield rows of one length. Refuse the short and long, which pandas would pad or shift."""
    separator = layout.separator
    for line in layout.rows:
        row = lines[line]
        length = len(row.split()) if separator == BLANKS else row.count(separator) + 1
        if '"' in row:
            if row.count('"') % 2:
                raise InputError(
                    f"{name}: line {layout.number(line)} has a quote that is not closed."
                )
        elif length == layout.width:
            yield row
            continue
        cells = split(row, separator)
        if len(cells) < layout.filled or filled_length(cells) > layout.width:
            commas = separator == "," and not set(cells) <= {"0", "1"}
            raise InputError(
                f"{name}: line {layout.number(line)} ({row[:40]!r}) has {len(cells)} cells, but "
                f"other rows have {layout.width}. Mend the line, or start it with # if it is not "
                "a row." + " Numbers that hold commas need quotes, or another separator." * commas
            )
        cells = [cell.replace('"', '""') for cell in cells] + [""] * layout.width
        yield separator.join(f'"{cell}"' for cell in cells[: layout.width])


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


def _parse(text: str, layout: Layout, decimal: str, name: str) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `_convert` sees to those
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.separator == BLANKS else layout.separator,
                header=None,
                decimal=decimal,
                skipinitialspace=True,
            )
        except (ValueError, OverflowError) as error:
            raise InputError(f"{name} cannot be read as a table: {error}") from None
    if len(frame) != len(layout.rows):
        raise InputError(f"{name} has quotes that run over the end of a line. Remove them.")
    return frame


def _convert(column: pd.Series, decimal: str, lines: np.ndarray, name: str) -> pd.Series:
    """Read the numbers in a column that pandas left as text."""
    codes, cells = pd.factorize(column)
    values = []
    for code, cell in enumerate(cells.tolist()):
        if isinstance(cell, str):
            cell = cell.strip()
            if not NUMBER.fullmatch(cell):
                values.append(WORDS.get(cell.lower(), cell or np.nan))
                continue
            if ("." if decimal == "," else ",") in cell:
                cause = (
                    "has a point, but other numbers have decimal commas"
                    if decimal == ","
                    else "may have a decimal comma or a thousands separator"
                )
                raise InputError(
                    f"{name}: {cell!r} at line {lines[np.argmax(codes == code)]} {cause}. "
                    "Save the numbers with decimal points and no thousands separators."
                )
            cell = to_float(cell)
        values.append(float(str(cell)) if type(cell) is int else float(cell))  # a huge int is inf
    dtype = object if any(isinstance(value, str) for value in values) else float
    return pd.Series(np.array([*values, np.nan], dtype)[codes], dtype=dtype)  # code -1 is missing


def _names(layout: Layout) -> list[str]:
    """Return a name, perhaps empty, for every cell of a row."""
    names = layout.names or []
    names = [name.replace(",", ".") if NUMBER.fullmatch(name) else name for name in names]
    if names and len(names) < layout.filled:
        names = ["Unnamed: 0", *names]
    return names + [""] * (layout.width - len(names))


def _named_span(frame: pd.DataFrame, layout: Layout) -> range:
    """Return the columns, without those made by an unnamed index or by trailing separators."""
    names, start, stop = _names(layout), 0, frame.shape[1]
    while stop > 1 and not names[stop - 1] and frame[stop - 1].isna().all():
        stop -= 1
    while layout.names and start < stop - 1 and _is_index(names[start], frame[start]):
        start += 1
    return range(start, stop)


def _label(frame: pd.DataFrame, layout: Layout, span: range, lines: np.ndarray, name: str) -> Table:
    """Keep and name the columns in `span`."""
    if (longer := frame.iloc[:, span.stop :].notna().any(axis="columns")).any():
        raise InputError(
            f"{name}: line {lines[longer.argmax()]} has more cells than the rows above. Mend it."
        )
    columns = _names(layout)[span.start : span.stop] if layout.names else None
    frame = frame.iloc[:, span.start : span.stop].set_axis(columns or span, axis="columns")
    return Table(columns, frame, lines, span.start)


def _is_index(name: str, column: pd.Series) -> bool:
    if name:
        return name.startswith("Unnamed: 0")
    if column.dtype.kind == "f" and (column % 1 > 0).any():  # times, or values that lost a heading
        return column.is_monotonic_increasing
    return column.is_unique or not column.isin([-1, 0, 1]).all()
