"""From the numbers in a data file to binary rows: drop labels, then settle grey levels."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
import pandas as pd

from logz import checks
from logz.diagnostics import InputError
from logz.io.parsing.table_layout import is_counting
from logz.io.parsing.tables import Table
from logz.rows import as_rows

_LABEL_NAME = re.compile(r"(.*[ _.-])?(label|class|target)(s|es)?([ _.-](id|name))?|y", re.I)
_INDEX_NAME = re.compile(r"(row[ _.]?)?(index|idx|id|#|no\.?|number)|row", re.I)


@dataclass(frozen=True)
class Options:
    """The options of `load_data`, checked."""

    drop_column: int | str | Sequence[int | str] | None = None
    width: int | None = None
    threshold: float | None = None
    draw_seed: int | None = None

    def __post_init__(self) -> None:
        if self.width is not None:
            checks.whole(self.width, "width (--width)")
        if self.draw_seed is not None:
            checks.whole(self.draw_seed, "draw_seed (--draw-seed)", least=0)
        if self.threshold is None:
            return
        if not (isinstance(self.threshold, Real) and math.isfinite(self.threshold)):
            raise InputError(f"threshold must be a finite number, not {self.threshold!r}.")
        if self.draw_seed is not None:
            raise InputError("Give threshold (--threshold) or draw_seed (--draw-seed), not both.")

    @property
    def grey(self) -> bool:
        """Whether the values are grey levels, to be binarised."""
        return self.threshold is not None or self.draw_seed is not None


@dataclass(frozen=True)
class Cells:
    """A matrix of numbers, and what is known of its place in the file."""

    name: str
    values: np.ndarray
    lines: Sequence[int] | np.ndarray | None = None
    tabular: bool = False  # only a table has a header or an index column
    headings: list[str] | None = None
    skipped: int = 0  # index columns of the file that lie before `values`
    text: dict[int, tuple[int, str]] = field(default_factory=dict)  # a column's first (row, text)

    @classmethod
    def from_table(cls, table: Table, name: str) -> "Cells":
        """Take a table's numbers, keeping its text aside in case that column is dropped."""
        frame, text = table.frame.set_axis(range(table.frame.shape[1]), axis="columns"), {}
        for column in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
            numbers = pd.to_numeric(frame[column].map(_number_or_nan))
            row = int((numbers.isna() & frame[column].notna()).argmax())
            text[column], frame[column] = (row, frame[column].iloc[row]), numbers
        return cls(name, frame.to_numpy(), table.lines, True, table.columns, table.skipped, text)

    def heading(self, column: int) -> str:
        """Return a column's name, or nothing if it has none that differs from a position."""
        heading = self.headings[column] if self.headings else ""
        return "" if _is_position(heading) else heading

    def place(self, row: int, column: int) -> str:
        """Word a cell's position."""
        where = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        if self.heading(column):
            return f"{where}, column {self.heading(column)!r}"
        return f"{where}, column {column + self.skipped} (counted from 0)"

    def option(self, columns: list[int]) -> str:
        """Spell the option that drops `columns`, for Python and for the command line."""
        last = self.values.shape[1] - 1
        keys = [self.heading(n) or (-1 if n == last else n + self.skipped) for n in columns]
        flag = ",".join(map(str, keys))
        flag = repr(flag) if " " in flag else flag
        return f"drop_column={keys[0] if len(keys) == 1 else keys!r} (--drop-column {flag})"


def _number_or_nan(cell: object) -> object:
    return np.nan if isinstance(cell, str) else cell


def _is_position(key: object) -> bool:
    return re.fullmatch(r"[+-]?\d+", str(key).strip()) is not None


def binarize(cells: Cells, options: Options, stream: int = 0) -> np.ndarray:
    """Return binary rows. Each `stream` makes its own draws from one seed."""
    dropped = _find_columns(cells, options.drop_column)
    index = [0] if cells.tabular and _starts_with_index(cells) else []
    kept = np.setdiff1d(np.arange(cells.values.shape[1]), np.array(dropped + index, int))
    if not len(kept):
        raise InputError(f"{cells.name} has no columns left once labels and indices are dropped.")
    values = cells.values[:, kept] if dropped or index else cells.values
    _refuse_labels(cells, values, kept.tolist(), dropped, options)

    def place(row: int, column: int) -> str:
        return cells.place(row, kept[column])

    if options.grey and not (finite := np.isfinite(values)).all():
        values = np.where(finite, 0, values)  # leave these for `as_rows` to refuse
    elif options.threshold is not None:
        values = _cut(values, options.threshold, cells.name)
    elif options.draw_seed is not None:
        values = _draw(values, np.random.default_rng([options.draw_seed, stream]), cells.name)
    rows = as_rows(values, cells.name, options.width, place=place)
    if cells.tabular:
        _note_doubtful_header(cells, options.grey)
    return rows


def _find_columns(cells: Cells, keys: int | str | Sequence[int | str] | None) -> list[int]:
    """Find columns by heading, or by position in the file."""
    width = cells.values.shape[1]
    headings = [cells.heading(n).casefold() for n in range(width)] if cells.headings else []
    if isinstance(keys, str) and keys.casefold() not in headings:
        keys = keys.split(",")
    columns = []
    for key in [] if keys is None else np.atleast_1d(np.array(keys, object)):
        if _is_position(key) and -width <= int(key) < width + cells.skipped:
            column = int(key) + (width if int(key) < 0 else -cells.skipped)
            columns += [column] if column >= 0 else []
        elif (wanted := str(key).strip().casefold()) and headings.count(wanted) == 1:
            columns.append(headings.index(wanted))
        else:
            raise InputError(
                f"{cells.name} has no single column {key!r} to drop. Give a name from its header, "
                f"or a position from 0 to {width + cells.skipped - 1} (-1 is the last)."
            )
    return columns


def _starts_with_index(cells: Cells) -> bool:
    """Tell whether the first column numbers the rows, as no binary unit could."""
    first = cells.values[:, 0]
    if _LABEL_NAME.fullmatch(cells.heading(0)):
        return False
    if _INDEX_NAME.fullmatch(cells.heading(0)):
        return 0 in cells.text or len(np.unique(first)) == len(first)
    return first[0] in (0, 1) and first[-1] > 1 and bool((np.diff(first) == 1).all())


def _refuse_labels(
    cells: Cells, values: np.ndarray, kept: list[int], dropped: list[int], options: Options
) -> None:
    """Ask about any kept column that may be a label. A matching `width` vouches for them all."""

    def ask(cause: str, columns: list[int], can_keep: bool = False) -> InputError:
        keep = f"; to keep it, pass width={len(kept)} (--width {len(kept)})" if can_keep else ""
        option = cells.option(sorted({*dropped, *columns}))
        return InputError(f"{cells.name} {cause} If the column is a label, pass {option}{keep}.")

    if text := [column for column in kept if column in cells.text]:
        row, cell = cells.text[text[0]]
        cause = f"has {cell!r}, which is not a number, at {cells.place(row, text[0])}."
        raise (
            ask(cause, text)
            if len(text) < min(4, len(kept))
            else InputError(f"{cells.name} {cause}")
        )
    vouched = options.width == len(kept)
    headed = [column for column in kept if _LABEL_NAME.fullmatch(cells.heading(column))]
    if headed and not vouched:
        raise ask(f"has a column headed {cells.heading(headed[0])!r}.", headed, can_keep=True)

    if options.grey and vouched:
        return
    usual = (values == 1) | (values != values)  # NaN has its own message
    odd = min(
        (~(usual | (values == off)) for off in (0, -1)), key=lambda mask: mask.any(axis=0).sum()
    )
    columns = np.flatnonzero(odd.any(axis=0))
    if len(columns) == 1 and len(kept) > 1:
        row, column = int(odd[:, columns[0]].argmax()), kept[columns[0]]
        cause = f"is binary but for one column: {cells.values[row, column]} is at"
        raise ask(f"{cause} {cells.place(row, column)}.", [column], can_keep=options.grey)
    if len(columns) > 1 and not vouched and len(kept) > 64 and _is_square(len(kept) - 1):
        # In grey images, a column of class numbers passes for one more pixel.
        last = len(np.unique(values[:, -1])) > len(np.unique(values[:, 0]))
        cause = f"has {len(kept)} columns: a square image, and one more at the start or the end."
        raise ask(cause, [kept[-1 if last else 0]], can_keep=True)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _cut(values: np.ndarray, threshold: float, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    span = f"{name} runs from {low:g} to {high:g}"
    if low < high and not low <= threshold < high:
        raise InputError(f"{span}, so threshold={threshold:g} would make every value the same.")
    if 0 < threshold < 1 and low >= 0 and high >= 16:
        _notice(f"{span}, and threshold={threshold:g} is on that scale, not on one from 0 to 1.")
    return values > threshold


def _draw(values: np.ndarray, generator: np.random.Generator, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    if low < 0 or high > 255 or 1 < high < 128:
        raise InputError(
            f"{name} runs from {low:g} to {high:g}, but a draw needs grey levels from 0 to 1 or "
            "from 0 to 255. Rescale them, or pass threshold=X (--threshold X)."
        )
    white = 255 if high > 1 else 1
    rows = np.empty(values.shape, bool)
    for start in range(0, len(rows), 1024):  # in blocks, to spare memory
        block = values[start : start + 1024]
        rows[start : start + 1024] = white * generator.random(block.shape) < block
    return rows


def _note_doubtful_header(cells: Cells, grey: bool) -> None:
    """Say how a first line was read if it could be pandas' default header or a row."""
    if cells.headings is None and cells.values[0].tolist() == [0, 1]:
        _notice(
            f"{cells.name} starts with 0,1, which was read as a row. If it is pandas' default "
            "header, remove it; a header of names settles the doubt."
        )
    elif grey and cells.headings and len(cells.headings) < 16 and is_counting(cells.headings):
        _notice(f"{cells.name} starts with {','.join(cells.headings)}, which was read as a header.")


def _notice(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)
