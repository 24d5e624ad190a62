"""Read the units of a table: find its index columns, and gather its blocks of rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.data.cells import Cells, Columns
from logz.io.data.labels import LabelCoder
from logz.io.data.options import Options
from logz.io.parsing.table_cells import NUMBER, is_value, to_float
from logz.io.parsing.tables import Table, parse_blocks
from logz.rows.columns import Names, are_positions
from logz.rows.memory import extended, narrowed

_LABEL_NAME = re.compile(r"(.*[ _.-])?(label|class|target)(s|es)?([ _.-](id|name))?", re.I)
_ID_NAME = re.compile(r"(.*[ _.-])?id|row[ _.]?(index|idx|id|no\.?|number)", re.I)
_COUNTER_NAME = re.compile(r"index|idx|#|no\.?|number|row", re.I)  # may also be a quantity
_FORMATTED = re.compile(r"[-+<>$€£ ]*\d[\d\s.,']*[%$€£]?")  # as 5% or 1 234, which are no labels
_FEWEST_SUMMED = 4  # rows; of fewer, the next could be the sum by chance


def read_table(
    blocks: Iterable[list[str]], name: str, options: Options, wanted: Names | None
) -> Cells:
    """Read a table, at a byte a cell if its values allow."""
    tables = parse_blocks(blocks, name, options.of_table(wanted))
    columns = _columns(first := next(tables), options, wanted)
    coder = LabelCoder(columns, options) if options.visible == "potts" else None
    values, lines, ids = np.empty(0, np.uint8), [], []
    for table in chain([first], tables):
        block = coder.codes(table) if coder else _numbers(table, columns, options)
        values = extended(values, block, name)
        lines.append(table.lines)
        if options.keep_ids and (others := columns.others):
            texts = table.texts([*others]).map(str.strip)
            ids.append(texts.set_axis([*others.values()], axis="columns"))
    cells = Cells(columns, values, "table", np.concatenate(lines))
    cells = replace(cells, ids=pd.concat(ids, ignore_index=True)) if ids else cells
    cells = coder.finished(cells) if coder else cells
    if cells.alphabet is None and not options.partial:
        _refuse_label_heading(columns, options)
        _refuse_totals(cells)
    return cells


def _columns(table: Table, options: Options, wanted: Names | None) -> Columns:
    """Choose the units. A column that may be one or an index is refused, unless a model tells."""
    columns = Columns(table.layout.name, table.layout.width, table.names)
    columns.drop(options, wanted)
    index: list[int] = []
    by_name = wanted and table.names and not (are_positions(wanted) or are_positions(table.names))
    for column in range(columns.count - 1):
        heading = table.names[column] if table.names else None
        is_unnamed = heading is not None and (not heading or heading.startswith("Unnamed: "))
        if column in columns.dropped or (by_name and heading in (wanted or ())):
            continue
        if not (is_unnamed or column == 0):
            break
        cells = table.texts([column])[column].str.strip()
        verdict = _is_index(cells, None if is_unnamed else columns.heading(0), options)
        units = columns.count - len({*columns.dropped, *index})
        if options.width == units and not by_name and not (verdict and is_unnamed):
            break
        if verdict is None and not by_name and options.width is None:
            cause = f"has {columns.place(column)}, which may only name or number the rows."
            raise columns.ask(cause, [column], units)
        if verdict is False:
            break
        index.append(column)
    columns.keep(wanted, index)
    return columns


def _is_index(cells: pd.Series, heading: str | None, options: Options) -> bool | None:
    """Say whether a leading column is an index; None if it may also be a unit.

    `heading` is None for the column that pandas and R leave unnamed in a header.
    """
    distinct = cells.unique()
    is_unique = len(distinct) == len(cells)
    is_text = not any(map(is_value, distinct))
    numbers = np.array([to_float(cell) for cell in distinct if NUMBER.fullmatch(cell)])
    is_fractional = bool(np.isfinite(numbers).all() and (numbers % 1).any())
    is_no_unit = (is_text and options.visible != "potts") or (
        options.binary and not np.isin(numbers, (-1, 0, 1)).all()
    )
    if heading is None:
        names_rows = is_unique and (not is_fractional or (np.diff(numbers) > 0).all())
        return True if is_no_unit or names_rows or not any(distinct) else None
    if is_fractional or _LABEL_NAME.fullmatch(heading):
        return False
    counts = is_unique and len(numbers) == len(cells) > 2 and numbers[0] in (0, 1)
    counts = counts and bool((np.diff(numbers) == 1).all())
    if _ID_NAME.fullmatch(heading):
        if is_no_unit or (is_unique and len(cells) > 2):
            return True
        return False if options.binary or (options.visible == "potts" and not is_unique) else None
    if _COUNTER_NAME.fullmatch(heading) and is_unique:
        if is_no_unit or (counts and heading.lower() not in ("no", "number")):
            return True
        return False if options.binary else None
    return (is_no_unit or None) if counts else False


def _numbers(table: Table, columns: Columns, options: Options) -> np.ndarray:
    """Return the units of a block, and refuse text among them."""
    frame = table.numbers(columns.kept)
    if not (texts := [n for n, dtype in frame.dtypes.items() if dtype.kind == "O"]):
        return narrowed(frame.to_numpy())
    is_text = frame[texts].map(lambda cell: isinstance(cell, str))
    row, column = divmod(int(is_text.to_numpy().argmax()), len(texts))
    place = f"line {table.lines[row]}, {columns.place(texts[column])}"
    cell = frame[texts[column]].iloc[row]
    cause = f"has {cell[:60]!r}, which is not a number, at {place}."
    # Text in a few cells is damage, and dropping their column would lose a unit.
    labels = [n for n in texts if 2 * is_text[n].sum() > frame[n].count()]
    left = len(columns.kept) - len(labels)
    is_label = texts[column] in labels and not _FORMATTED.fullmatch(cell)
    if is_label and len(labels) <= left and options.width in (None, left):
        raise columns.ask(cause, labels)
    raise InputError(f"{columns.name} {cause} Write each value as a plain number.")


def _refuse_label_heading(columns: Columns, options: Options) -> None:
    """Ask about a column of numbers whose heading is that of a class label."""
    headed = [
        column
        for column in columns.kept
        if _LABEL_NAME.fullmatch(heading := columns.heading(column))
        or (heading.lower() == "y" and options.visible not in ("gaussian", "potts"))
    ]
    if headed and options.width != len(columns.kept):
        cause = f"has a column headed {columns.heading(headed[0])!r}."
        raise columns.ask(cause, headed, None if options.width else len(columns.kept))


def _refuse_totals(cells: Cells) -> None:
    """Refuse a spreadsheet's row of sums, which units of many values would take for an example."""
    above, last = cells.values[:-1], cells.values[-1]
    if len(above) < _FEWEST_SUMMED or cells.lines is None or np.isin(last, (-1, 0, 1)).all():
        return
    with np.errstate(all="ignore"):
        sums = above.sum(axis=0, dtype=float)
    largest = np.maximum(above.max(axis=0), -above.min(axis=0).astype(float))
    # In sparse columns an example can be the sum of the others, but then it does not stand out.
    if np.allclose(last, sums, rtol=1e-3) and (abs(sums) > 2 * largest).any():
        raise InputError(
            f"{cells.columns.name}: line {cells.lines[-1]} is the sum of the rows above it. Remove "
            "it, or if it is an example, move it up."
        )
