"""Find a table's separator, first row and header among the lines of a file.

A line that is likely a row stays in the table, where any damage is refused with its line number.
`set_aside` gives a note for one that only might be.
"""

from statistics import median_low, mode

from logz.diagnostics import InputError
from logz.io.parsing.table_cells import (
    BLANKS,
    NUMBER,
    SAMPLE_LINES,
    WORDS,
    Layout,
    filled_length,
    split,
    to_float,
    values_in,
    with_cells,
)
from logz.io.parsing.table_header import find_header
from logz.rows import MAX_WIDTH

__all__ = [
    "BLANKS",
    "NUMBER",
    "WORDS",
    "Layout",
    "filled_length",
    "find_layout",
    "split",
    "to_float",
]


def find_layout(lines: list[str], name: str, needs_header: bool) -> Layout:
    """Lay out the table in `lines`; `needs_header` is as for `parse_table`."""
    kept = with_cells(lines)
    if not kept:
        raise InputError(f"{name} is empty: it has no rows.")
    # From the bottom up, so that rows win a tie with the titles above them.
    sample = [lines[i] for i in kept[:: -max(1, len(kept) // SAMPLE_LINES)]]
    if max(line.count(mark) for line in sample for mark in ",;|\t ") > 100 * MAX_WIDTH:
        raise _too_wide(name)  # before the cells of one endless line fill the memory
    separator = _find_separator(sample)
    body = _typical_rows(sample, separator)
    if not body:
        raise InputError(
            f"{name} has no rows of numbers separated by commas, semicolons, tabs or blanks. "
            f"Line {kept[-1] + 1} is {lines[kept[-1]][:60]!r}. Save it as a table of numbers."
        )
    width, filled = len(body[0]), max(map(filled_length, body))
    if width > MAX_WIDTH:
        raise _too_wide(name)
    usual = median_low(len(values_in(cells)) for cells in body)
    cells = (split(lines[i], separator) for i in kept)
    start = next(n for n, each in enumerate(cells) if _is_row(each, body[0], filled, usual))
    layout = Layout(separator, kept[start:], width, filled, usual=usual)
    find_header(lines, kept[:start], layout, name, needs_header)
    return layout


def _typical_rows(sample: list[str], separator: str) -> list[list[str]]:
    """Split the lines that hold numbers, and keep those of the commonest length."""
    rows = [cells for line in sample if values_in(cells := split(line, separator))]
    numeric = [cells for cells in rows if len(values_in(cells)) == sum(map(bool, cells))]
    # Lines of numbers alone outvote a long preamble of settings above a short table.
    voters = numeric if len(numeric) > 1 or len(rows) < 3 else rows
    width = mode(map(len, voters or rows)) if rows else 0
    return [cells for cells in voters or rows if len(cells) == width]


def _find_separator(sample: list[str]) -> str:
    """Choose the separator under which most cells are numbers."""
    # Even where no cell is a plain number, as in 1.234,5;2.345,6, which is then refused whole.
    if sum(filled_length(split(line, ";")) > 1 for line in sample) > 0.9 * len(sample):
        return ";"
    scores = {}
    for separator in "\t", ";", "|", ",", BLANKS:
        if separator != BLANKS and not any(separator in line for line in sample):
            continue
        rows = _typical_rows(sample, separator)
        if separator != BLANKS and (not rows or len(rows[0]) == 1):
            continue
        # These never lie inside a number, as commas and blanks can.
        if separator in "\t;|" and sum(filled_length(row) > 1 for row in rows) > 0.7 * len(sample):
            return separator
        scores[separator] = sum(len(values_in(cells)) for cells in rows)
    return max(scores, key=scores.__getitem__)


def _is_row(cells: list[str], typical: list[str], filled: int, usual: int) -> bool:
    """Tell a row, even a damaged one, from a title; `usual` is a row's count of numbers."""
    values = values_in(cells)
    if cells and cells[0].lower() == "no" and NUMBER.fullmatch(typical[0]):
        del values[0]  # it heads the numbers of the rows
    numbers = len(values)
    words = sum(map(bool, cells)) - numbers
    if numbers + words == filled:
        return 2 * numbers >= usual or len(set(values)) < numbers  # names are not repeated
    return numbers > 2 * words or (numbers >= usual and len(cells) >= filled > numbers + words)


def _too_wide(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_WIDTH:,} columns.")
