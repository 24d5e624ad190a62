"""From the cells of a data file to rows: ask about labels, then settle grey levels."""

import math
import warnings

import numpy as np

from logz.diagnostics import InputError, passing, worded
from logz.io.data.cells import Cells
from logz.io.data.options import Options
from logz.rows import as_rows
from logz.rows.binary import check_width
from logz.rows.columns import remembered
from logz.rows.labels import categories, per_site, renumbered
from logz.rows.memory import blocks, first_cell
from logz.rows.units import Units


def finished(cells: Cells, options: Options) -> np.ndarray:
    """Return rows of the kind that the options ask for, which remember their columns' names."""
    name, names = cells.columns.name, cells.columns.names
    if cells.alphabet is not None:
        rows = check_width(cells.values, options.width, name)
        own, known = cells.alphabet, options.model_alphabet or ()
        # Matching them now lets the refusal of an unknown label name its line.
        if cells.source == "table" and len(per_site(known, rows.shape[1])) == rows.shape[1]:
            rows, own = renumbered(rows, own, known, name, cells.place), known
        return remembered(rows, names, alphabet=own)
    if options.visible == "potts":
        rows = check_width(categories(cells.values, name, cells.place)[0], options.width, name)
        return remembered(rows, names, from_table=cells.source == "table")
    if options.visible == "gaussian":
        rows = Units("gaussian").rows(cells.values, name, options.width, place=cells.place)
        return remembered(rows, names)
    rows = _binarize(cells, options)
    if options.visible == "spin":
        return remembered(2 * np.asarray(rows).view(np.int8) - 1, names)
    return rows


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
    return remembered(rows, cells.columns.names, spins=bool(values.min() < 0))


def _refuse_labels(cells: Cells, options: Options) -> None:
    """Ask about a column whose values are a label's. A matching `width` vouches for them."""
    values, kept, ask = cells.values, cells.columns.kept, cells.columns.ask
    if options.width not in (None, len(kept) - 1) or cells.source not in ("table", "array"):
        return

    def is_odd(block: np.ndarray, off: int) -> np.ndarray:
        return (block != 1) & (block != off) & (block == block)  # NaN has its own message

    def odd_units(off: int) -> np.ndarray:
        found = [is_odd(values[part], off).any(axis=0) for part in blocks(values)]
        return np.flatnonzero(np.any(found, axis=0))

    keeping = len(kept) if options.grey and options.width is None else None
    off, units = 0, odd_units(0)
    if len(units) and len(as_spins := odd_units(-1)) < len(units):
        off, units = -1, as_spins
    if len(units) == 1 and len(kept) > 1:
        row, *more = np.flatnonzero(is_odd(values[:, units[0]], off))[:2].tolist()
        if more or len(values) < 3:  # one odd cell among several is damage
            cause = f"is binary but for one column: {values[row, units[0]]} is at"
            raise ask(f"{cause} {cells.place(row, units[0])}.", [kept[units[0]]], keeping)
    if len(units) > 1 and len(kept) > 64 and _is_square(len(kept) - 1):
        # In grey images, a column of class numbers passes for one more pixel.
        last = len(np.unique(values[:, -1])) > len(np.unique(values[:, 0]))
        cause = f"has {len(kept)} columns: a square image, and one more at the start or the end."
        raise ask(cause, [kept[-1 if last else 0]], keeping)


def _is_square(count: int) -> bool:
    return math.isqrt(count) ** 2 == count


def _cut(values: np.ndarray, threshold: float, name: str) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    span = f"{name} runs from {low:g} to {high:g}"
    given = worded(f"threshold={threshold:g}", f"--threshold {threshold:g}")
    if low < high and not low <= threshold < high:
        raise InputError(f"{span}, so {given} would make every value the same.")
    if 0 < threshold < 1 and low >= 0 and high >= 16:
        warnings.warn(
            f"{span}, and {given} is on that scale, not on one from 0 to 1.", stacklevel=2
        )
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
