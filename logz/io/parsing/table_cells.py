"""The cells of a table: how a line splits into them, and which of them are numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

BLANKS = " "  # as a separator: any run of spaces and tabs
NUMBER = re.compile(r"[+−-]?(\d+([.,]\d+|\.)?|[.,]\d+)([ed][+−-]?\d+)?", re.IGNORECASE)
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
MISSING = {"nan", "-nan", "na", "n/a", "#n/a", "null", "none", "?", "."}
WORDS = TRUTHS | dict.fromkeys(MISSING, float("nan"))
WORDS |= {word: float(word) for word in ("inf", "+inf", "-inf", "infinity", "-infinity")}

_OPEN_CELL = re.compile(r'(?:^|[,;|\t ])"(?:[^"]|"")*+$')
_MOST_CELL_LINES = 50  # a quote that stays open for longer is a stray one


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
    return float(cell.replace(",", ".").replace("−", "-").lower().replace("d", "e"))


def is_value(cell: str) -> bool:
    """Say whether a cell is a number, a truth value or a mark for a missing number."""
    return NUMBER.fullmatch(cell) is not None or cell.lower() in WORDS


def filled_length(cells: Sequence[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def has_open_quote(line: str) -> bool:
    """Say whether a line ends inside a quoted cell."""
    return line.count('"') % 2 == 1 and _OPEN_CELL.search(line) is not None


def whole_records(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Join the lines of each quoted cell. Blank lines take their place, so line numbers hold."""
    blocks = iter(blocks)
    for lines in blocks:
        for start, line in enumerate(lines):
            if '"' not in line or not has_open_quote(line) or line.startswith("# "):
                continue
            for end in range(start + 1, start + _MOST_CELL_LINES):
                if end == len(lines):
                    lines += next(blocks, [""])
                if lines[end].count('"') % 2:
                    record = "\n".join(lines[start : end + 1])
                    lines[start : end + 1] = [record] + [""] * (end - start)
                    break
        yield lines
