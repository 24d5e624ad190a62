"""From the cells of a data file to rows: ask about labels, then settle grey levels."""

import math
import warnings

import numpy as np

from logz.diagnostics import InputError, passing, worded
from logz.io.data.cells import Cells
from logz.io.data.options import Options
from logz.io.parsing.table_header import is_counting
from logz.rows import as_rows
from logz.rows.binary import check_width
from logz.rows.columns import remembered
from logz.rows.memory import blocks, first_cell
from logz.rows.units import Units, categories

_FEWEST_SUMMED = 4  # rows; of fewer, the next could be the sum by chance


def finished(cells: Cells, options: Options) -> np.ndarray:
    """Return rows of the kind that the options ask for, which remember their columns' names."""
    if options.visible not in ("potts", "gaussian"):
        rows = _binarize(cells, options)
        if options.visible != "spin":
            return rows
        return remembered(2 * np.asarray(rows).view(np.int8) - 1, cells.columns.names)
    name, alphabet = cells.columns.name, None
    if options.visible == "potts":
        rows, alphabet = categories(cells.values, name, cells.place)
    else:
        rows = Units("gaussian").rows(cells.values, name, place=cells.place)
    if cells.tabular:
        _note_doubtful_header(cells, True)
        _refuse_totals(cells)
    return remembered(check_width(rows, options.width, name), cells.columns.names, False, alphabet)


def _binarize(cells: Cells, options: Options) -> np.ndarray:
    """Return binary rows, which remember their columns' names."""
    name, values = cells.columns.name, cells.values
    _refuse_labels(cells, options)
    if options.grey and first_cell(values, lambda block: ~np.isfinite(block)):
        values = np.where(np.isfinite(values), 0, values)  # leave these for `as_rows` to refuse
    elif options.threshold is not None:
        values = _cut(values, options.threshold, name)
    elif options.draw_seed is not None:
        values = _draw(values, np.random.default_rng([options.draw_seed, cells.stream]), name)
    if options.visible == "spin" and values.min() < 0:
        values = Units("spin").rows(values, name, place=cells.place) > 0
    rows = as_rows(values, name, options.width, place=cells.place)
    if cells.tabular:
        _note_doubtful_header(cells, options.grey)
    return remembered(rows, cells.columns.names, spins=bool(values.min() < 0))


def _refuse_labels(cells: Cells, options: Options) -> None:
    """Ask about a column whose values are a label's. A matching `width` vouches for grey ones."""
    values, kept, ask = cells.values, cells.columns.kept, cells.columns.ask
    vouched = options.width == len(kept)
    if options.grey and vouched:
        return

    def is_odd(block: np.ndarray, off: int) -> np.ndarray:
        return (block != 1) & (block != off) & (block == block)  # NaN has its own message

    def odd_units(off: int) -> np.ndarray:
        found = [is_odd(values[part], off).any(axis=0) for part in blocks(values)]
        return np.flatnonzero(np.any(found, axis=0))

    off, units = 0, odd_units(0)
    if len(units) and len(as_spins := odd_units(-1)) < len(units):
        off, units = -1, as_spins
    if len(units) == 1 and len(kept) > 1:
        row = int(is_odd(values[:, units[0]], off).argmax())
        cause = f"is binary but for one column: {values[row, units[0]]} is at"
        raise ask(f"{cause} {cells.place(row, units[0])}.", [kept[units[0]]], options.grey)
    if len(units) > 1 and not vouched and len(kept) > 64 and _is_square(len(kept) - 1):
        # In grey images, a column of class numbers passes for one more pixel.
        last = len(np.unique(values[:, -1])) > len(np.unique(values[:, 0]))
        cause = f"has {len(kept)} columns: a square image, and one more at the start or the end."
        raise ask(cause, [kept[-1 if last else 0]], can_keep=True)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _cut(values: np.ndarray, threshold: float, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    span = f"{name} runs from {low:g} to {high:g}"
    given = worded(f"threshold={threshold:g}", f"--threshold {threshold:g}")
    if low < high and not low <= threshold < high:
        raise InputError(f"{span}, so {given} would make every value the same.")
    if 0 < threshold < 1 and low >= 0 and high >= 16:
        _notice(f"{span}, and {given} is on that scale, not on one from 0 to 1.")
    return values > threshold


def _draw(values: np.ndarray, generator: np.random.Generator, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    if low < 0 or high > 255 or 1 < high < 128:
        raise InputError(
            f"{name} runs from {low:g} to {high:g}, but a draw needs grey levels from 0 to 1 or "
            f"from 0 to 255. Rescale them, or pass {passing('threshold', 'X')}."
        )
    white = 255 if high > 1 else 1
    rows = np.empty(values.shape, bool)
    for part in blocks(values):
        rows[part] = white * generator.random(values[part].shape) < values[part]
    return rows


def _refuse_totals(cells: Cells) -> None:
    """Refuse a spreadsheet's row of sums, which units of many values would take for an example."""
    above, last = cells.values[:-1], cells.values[-1]
    if len(above) < _FEWEST_SUMMED or cells.lines is None:
        return
    sums = above.sum(axis=0, dtype=float)
    # In sparse columns an example can be the sum of the others, but then it does not stand out.
    if np.allclose(last, sums, rtol=1e-3) and (abs(sums) > 2 * abs(above).max(axis=0)).any():
        raise InputError(
            f"{cells.columns.name}: line {cells.lines[-1]} is the sum of the rows above it. Remove "
            "it, or if it is an example, move it up."
        )


def _note_doubtful_header(cells: Cells, grey: bool) -> None:
    """Say how a first line was read if it could be pandas' default header or a row."""
    name, headings = cells.columns.name, list(cells.columns.headings or ())
    if not headings and cells.columns.count == 2 and cells.values[0].tolist() == [0, 1]:
        _notice(
            f"{name} starts with 0,1, which was read as a row. If it is pandas' default "
            "header, remove it; a header of names settles the doubt."
        )
    elif grey and 0 < len(headings) < 16 and is_counting(headings):
        _notice(f"{name} starts with {','.join(headings)}, which was read as a header.")


def _notice(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)
