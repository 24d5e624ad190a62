"""Find a table's separator, first row and header among the lines of a file.

Nothing that could be a row of numbers is ever skipped as a title: a doubtful line stays in the
table, where it is refused with its line number.
"""

import csv
import re
from dataclasses import dataclass
from statistics import median_low, mode

from logz.diagnostics import InputError
from logz.rows import MAX_WIDTH

BLANKS = " "  # as a separator: any run of spaces and tabs
NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
WORDS = {"true": 1.0, "false": 0.0}
WORDS |= {word: float(word) for word in ("inf", "+inf", "-inf", "infinity", "-infinity")}
WORDS |= dict.fromkeys(("nan", "-nan", "na", "n/a", "#n/a", "null", "none", "?"), float("nan"))

# A spreadsheet's #N/A and #DIV/0! are cells, not comments.
_COMMENT = r'"?(?:#(?!N/A|[A-Z/0]+[!?])|%|//)'
_NO_CELLS = re.compile(rf'\s*(?:{_COMMENT}|```)|[\s,;|"]*$|[\s|:+=]*(?:[-=]{{3}})[-\s|:+=]*$')
_NAME = re.compile(r"[^\W\d]\w*( \D+)?|Unnamed: 0")
_SAMPLE_LINES = 40


@dataclass
class Layout:
    """Where a table lies in its file."""

    separator: str
    rows: list[int]  # indices of the lines that hold its rows
    width: int  # cells in a row
    filled: int  # the same, less the empty ones that trailing separators make
    names: list[str] | None = None  # one short of `filled` if the row names have no heading


def split(line: str, separator: str) -> list[str]:
    """Return the cells of one line, without padding and quotes."""
    if '"' not in line:
        cells = line.split(None if separator == BLANKS else separator)
    else:
        line = " ".join(line.split()) if separator == BLANKS else line
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    return [cell.strip() for cell in cells]


def to_float(cell: str) -> float:
    """Read a cell that matches `NUMBER`, with a decimal comma or Fortran's exponent too."""
    return float(cell.replace(",", ".").lower().replace("d", "e"))


def filled_length(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def find_layout(lines: list[str], name: str, needs_header: bool) -> Layout:
    """Lay out the table in `lines`; `needs_header` is as for `parse_table`."""
    kept = [i for i, line in enumerate(lines) if line[:1].isdigit() or not _NO_CELLS.match(line)]
    if not kept:
        raise InputError(f"{name} is empty: it has no rows.")
    # From the bottom up, so that rows win a tie with the titles above them.
    sample = [lines[i] for i in kept[:: -max(1, len(kept) // _SAMPLE_LINES)]]
    if max(line.count(mark) for line in sample for mark in ",;|\t ") > 100 * MAX_WIDTH:
        raise _too_wide(name)  # before the cells of one endless line fill the memory
    separator = _find_separator(sample)
    body = _typical_rows(sample, separator)
    if not body:
        raise InputError(
            f"{name} has no rows of numbers separated by commas, semicolons, tabs or blanks. "
            f"Line {kept[-1] + 1} is {lines[kept[-1]][:60]!r}."
        )
    width, filled = len(body[0]), max(map(filled_length, body))
    if width > MAX_WIDTH:
        raise _too_wide(name)
    usual = median_low(len(_values(cells)) for cells in body)
    start = next(
        n for n, i in enumerate(kept) if _is_row(split(lines[i], separator), filled, usual)
    )
    layout = Layout(separator, kept[start:], width, filled)
    layout.names = _header_above(lines, kept[:start], layout, name)
    first, *below = (split(lines[i], separator) for i in layout.rows[:_SAMPLE_LINES])
    if layout.names is not None or not (needs_header or _is_numeric_header(first, below)):
        return layout
    line = layout.rows.pop(0)
    if not layout.rows:
        raise InputError(f"{name} has a header, at line {line + 1}, but no rows.")
    if not _fits(first, lines, layout):
        raise _misfit(first, line, layout, name)
    layout.names = first
    return layout


def _values(cells: list[str]) -> list[str]:
    """Return the cells that hold a number, a truth value or a mark for a missing number."""
    return [cell for cell in cells if NUMBER.fullmatch(cell) or cell.lower() in WORDS]


def _typical_rows(sample: list[str], separator: str) -> list[list[str]]:
    """Split the lines that hold numbers, and keep those of the commonest length."""
    rows = [cells for line in sample if _values(cells := split(line, separator))]
    numeric = [cells for cells in rows if len(_values(cells)) == sum(map(bool, cells))]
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
        scores[separator] = sum(len(_values(cells)) for cells in rows)
    return max(scores, key=scores.__getitem__)


def _is_row(cells: list[str], filled: int, usual: int) -> bool:
    """Tell a row, even a damaged one, from a title; `usual` is a row's count of numbers."""
    numbers = len(_values(cells))
    words = sum(map(bool, cells)) - numbers
    if numbers + words == filled:
        return 2 * numbers >= usual
    return numbers > 2 * words or (numbers >= usual and len(cells) >= filled > numbers + words)


def is_counting(cells: list[str]) -> bool:
    """Tell whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as default column names are."""
    return any(cells == [str(start + n) for n in range(len(cells))] for start in (0, 1))


def _is_numeric_header(cells: list[str], below: list[list[str]]) -> bool:
    """Recognise headers such as ``0,1,2`` and ``step,0.1,0.5``, which no binary row can be."""
    numbers = _values(cells)
    if not below or len(set(numbers)) < len(numbers):
        return False
    if is_counting(numbers) and (not cells[0] or len(cells) < len(below[0])):
        index = [row[0] for row in below]
        if len(set(index)) == len(index) and (len(index) > 2 or index[0] == "0"):
            return True
    if all(cell.lower() in WORDS or re.fullmatch(r"[+-]?[01]([.,]0*)?", cell) for cell in numbers):
        return False
    named = [n for n, cell in enumerate(cells) if cell and not _values([cell])]
    if not all(_NAME.fullmatch(cells[n]) for n in named):
        return False
    if is_counting(numbers):
        return True
    # Words above a column of words are just another row.
    if len(numbers) < 2 or not _values([cell for n, cell in enumerate(below[0]) if n in named]):
        return False
    ladder = [WORDS[cell] if cell in WORDS else to_float(cell) for cell in map(str.lower, numbers)]
    return min(ladder) >= 0 and sorted(ladder) in (ladder, ladder[::-1])


def _fits(names: list[str], lines: list[str], layout: Layout) -> bool:
    """Tell whether `names` has a name for each column, or for all but a column of row names."""
    if len(names) >= layout.filled:
        return min(2, layout.filled) <= filled_length(names) <= layout.width
    rows = [lines[i] for i in layout.rows[:_SAMPLE_LINES]]
    index = {split(row, layout.separator)[0] for row in rows}
    quoted = rows[0].startswith('"')  # as R writes them
    # With commas, the one cell too many may as well come from a decimal comma.
    plain = layout.separator != "," and (len(rows) > 2 or is_counting(names))
    return len(names) == layout.filled - 1 and len(index) == len(rows) and (quoted or plain)


def _header_above(
    lines: list[str], above: list[int], layout: Layout, name: str
) -> list[str] | None:
    """Find column names in the text lines `above` the first row, or in a comment."""
    separator, first = layout.separator, layout.rows[0]
    stack: dict[int, list[str]] = {}  # the adjacent lines that could be the header, lowest first
    for line in reversed(above):
        names = split(lines[line], separator)
        if (stack and line + 1 not in stack) or not _fits(names, lines, layout):
            break
        stack[line] = names
    if stack:
        headers = [line for line, names in stack.items() if _are_names(names)] or [min(stack)]
        if len(headers) > 1 and separator != BLANKS:
            raise InputError(
                f"{name}: lines {headers[1] + 1} and {headers[0] + 1} could both be the header. "
                "Remove the other one, or start it with #."
            )
        return stack[headers[0]]

    nearest = next((line for line in reversed(lines[:first]) if line.strip()), "")
    if comment := re.match(rf"\s*(?:{_COMMENT})+ ?(.*)", nearest):
        for names in split(comment[1], separator), comment[1].split():
            if layout.filled <= len(names) and _fits(names, lines, layout):
                return names
    elif above and above[-1] == first - 1 and separator != BLANKS:
        names = split(nearest, separator)
        prose = ", " in nearest and ", " not in lines[first]
        if filled_length(names) > max(2, layout.filled / 2) and not prose:
            raise _misfit(names, first - 1, layout, name)
    return None


def _are_names(cells: list[str]) -> bool:
    """Tell column names from a row of units or of groups, which has brackets, gaps or repeats."""
    names = cells[not cells[0] : filled_length(cells)]
    return len({name for name in names if name and name[0] not in "([-"}) == len(names)


def _misfit(names: list[str], line: int, layout: Layout, name: str) -> InputError:
    return InputError(
        f"{name}: the header at line {line + 1} has {filled_length(names)} names, but the rows "
        f"have {layout.filled} cells. Give each column a name, quote numbers that hold commas, "
        "or start the line with # if it is a title."
    )


def _too_wide(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_WIDTH:,} columns.")
