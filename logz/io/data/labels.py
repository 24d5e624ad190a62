"""Read a table whose cells are the labels of categories."""

import warnings
from collections import Counter
from statistics import mode

import numpy as np

from logz.diagnostics import InputError
from logz.io.data.cells import Cells, Columns, is_index_name
from logz.io.data.options import Options
from logz.io.parsing.table_cells import BLANKS, NUMBER, SAMPLE_LINES, split, with_cells
from logz.rows import check_size
from logz.rows.columns import Names

_CELL_BYTES = 80  # of a short Python string in a list


def holds_labels(lines: list[str], mostly: bool = False) -> bool:
    """Say whether a table has text below its first line: in some column, or `mostly` text."""
    kept = [lines[i] for i in with_cells(lines)]
    separator, sample = _separator(kept), kept[: 0 : -max(len(kept) // SAMPLE_LINES, 1)]
    rows = [cells for line in sample if len(cells := split(line, separator)) > 1]
    counts = [sum(bool(cell) and not NUMBER.fullmatch(cell) for cell in row) for row in rows]
    textual = [2 * n > mostly * len(row) for n, row in zip(counts, rows, strict=True)]
    return 2 * sum(textual) > len(textual)


def parse_labels(lines: list[str], name: str, options: Options, wanted: Names | None) -> Cells:
    """Return the labels, as strings. The first line is a header if no cell of it recurs below."""
    numbers = with_cells(lines)
    separator = _separator(texts := [lines[i] for i in numbers])
    check_size(_CELL_BYTES * len(texts) * len(split(texts[-1], separator)), name)
    rows = [split(text, separator) for text in texts]
    width = mode(map(len, rows))
    if len(rows[0]) == width - 1:  # R gives its column of row names no heading
        rows[0] = ["", *rows[0]]
    for number, row in zip(numbers, rows, strict=True):
        if len(row) != width:
            raise InputError(
                f"{name}: line {number + 1} ({lines[number][:40]!r}) has {len(row)} cells, but "
                f"other rows have {width}. Mend the line, or start it with # if it is not a row."
            )
    cells = np.array(rows, object)
    while cells.shape[1] > 1 and not any(cells[:, -1]):  # trailing separators
        cells = cells[:, :-1]
    first, places = cells[0].tolist(), np.array(numbers) + 1
    below = cells[1:][(cells[1:] != cells[0]).any(axis=1)]
    headed = len(below) > 0 and len({*first}) == len(first) and not (below == cells[0]).any()
    if headed:
        if repeats := len(cells) - 1 - len(below):
            warnings.warn(f"{name}: left out {repeats:,} repeats of the header.", stacklevel=2)
        cells, places = below, places[(cells != cells[0]).any(axis=1)]
    elif 2 * (~(cells[1:] == cells[0]).any(axis=0)).sum() > len(first):
        raise InputError(
            f"{name}: line {places[0]} may be a header or a row, since most of its cells occur "
            "nowhere else. Give the columns names that differ from each other and from the labels."
        )
    columns = Columns(name, cells.shape[1], first if headed else None)
    numbered = headed and (not first[0] or is_index_name(first[0]))
    columns.choose(options, wanted, numbered and max(Counter(cells[:, 0]).values()) == 1)
    return Cells(columns, cells[:, columns.kept], places, ids=cells[:, [*columns.others]])


def _separator(lines: list[str]) -> str:
    sample = lines[-SAMPLE_LINES:]
    return next((s for s in "\t;|," if 2 * sum(s in line for line in sample) > len(sample)), BLANKS)
