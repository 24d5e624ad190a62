"""What the lines and cells of a table are: numbers, words, comments, and their layout."""

import csv
import re
from dataclasses import dataclass, replace

BLANKS = " "  # as a separator: any run of spaces and tabs
NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|[.,]\d+)([ed][+-]?\d+)?", re.IGNORECASE)
WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
WORDS |= {word: float(word) for word in ("inf", "+inf", "-inf", "infinity", "-infinity")}
WORDS |= dict.fromkeys(("nan", "-nan", "na", "n/a", "#n/a", "null", "none", "?", "."), float("nan"))

# A spreadsheet's #N/A and #DIV/0! are cells, not comments.
_COMMENT = r'"?(?:#(?!N/A|[A-Z/0]+[!?])|%|//)'
NO_CELLS = re.compile(rf'\s*(?:{_COMMENT}|```)|[\s,;|"]*$|[\s|:+=]*(?:[-=]{{3}})[-\s|:+=]*$')
COMMENT = re.compile(rf"\s*(?:{_COMMENT})+ ?(.*)")
SAMPLE_LINES = 40


@dataclass
class Layout:
    """Where a table lies in its file."""

    separator: str
    rows: list[int]  # indices of the lines that hold its rows
    width: int  # cells in a row
    filled: int  # the same, less the empty ones that trailing separators make
    names: list[str] | None = None  # one short of `filled` if the row names have no heading
    usual: int = 0  # numbers in a typical row
    header: int | None = None  # index in the file of the line that holds the names
    repeated: str | None = None  # that line, if a copy of it could not be a row
    offset: int = 0  # lines of the file that lie before those that `rows` indexes

    def number(self, line: int) -> int:
        """Return the file's line number, from 1, for an index such as those in `rows`."""
        return self.offset + line + 1

    def continued(self, lines: list[str], offset: int) -> "Layout":
        """Lay out a later block of the same file."""
        rows = [i for i in with_cells(lines) if lines[i] != self.repeated]
        return replace(self, rows=rows, offset=offset)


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


def with_cells(lines: list[str]) -> list[int]:
    """Return the indices of the lines that are not blank, comments or rules."""
    return [i for i, line in enumerate(lines) if line[:1].isdigit() or not NO_CELLS.match(line)]


def is_full(cells: list[str], layout: Layout) -> bool:
    """Tell whether a line has as many cells as a row."""
    return layout.filled <= len(cells) and filled_length(cells) <= layout.width


def is_commented_row(line: str, layout: Layout) -> bool:
    """Tell whether a comment would pass for a row, with or without its mark."""
    comment = COMMENT.match(line)
    return comment is not None and any(
        is_full(cells, layout) and 2 * len(values_in(cells)) > layout.usual
        for cells in (split(text, layout.separator) for text in (line, comment[1]))
    )


def values_in(cells: list[str]) -> list[str]:
    """Return the cells that hold a number, a truth value or a mark for a missing number."""
    return [cell for cell in cells if NUMBER.fullmatch(cell) or cell.lower() in WORDS]
