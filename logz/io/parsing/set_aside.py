"""Tell the user of each line that might be a row, and was taken for something else."""

import re
import warnings
from collections import defaultdict

import numpy as np

from logz.io.parsing.table_cells import (
    NO_CELLS,
    NUMBER,
    Layout,
    is_commented_row,
    is_full,
    split,
    values_in,
)
from logz.io.parsing.table_header import is_counting

# What a line was taken for, and what to do if that is wrong.
_HEADER = "the header", "If it is a row, mend it"
_REPEAT = "a repeat of the header", "Check that the file holds nothing twice"
_COMMENT = "a comment", "If it is a row, remove the mark that starts it"
_EMPTY = "a blank row", "If all its values are missing, it is not counted"
_UNITS = "units", "If it is a row, mend it"
_TITLE = "a title", "If it is a row, mend it"
_ANY_SEPARATOR = re.compile(r"[\s,;|]+")
_UNIT = re.compile(r"[(\[].*[)\]]")


class SetAside:
    """Gathers the doubtful lines of a file, block by block, to give one note for each kind."""

    def __init__(self, name: str, needs_header: bool) -> None:
        self._name, self._needs_header = name, needs_header
        self._counts: dict[tuple[str, str], int] = defaultdict(int)
        self._first: dict[tuple[str, str], str] = {}

    def look(self, lines: list[str], layout: Layout) -> None:
        """Go through those of `lines` that are not the layout's rows."""
        unread = np.ones(len(lines), bool)
        unread[layout.rows] = False
        for line in np.flatnonzero(unread).tolist():
            if lines[line].strip() and (kind := self._doubt(lines[line], line, layout)):
                self._counts[kind] += 1
                self._first.setdefault(kind, f"line {layout.number(line)} ({lines[line][:40]!r})")

    def tell(self) -> None:
        """Give the notes."""
        for (taken, remedy), count in self._counts.items():
            more = f", as {'were' if count > 2 else 'was'} {count - 1:,} more" * (count > 1)
            place = self._first[taken, remedy]
            warnings.warn(
                f"{self._name}: {place} was read as {taken}{more}. {remedy}.", stacklevel=2
            )

    def _doubt(self, text: str, line: int, layout: Layout) -> tuple[str, str] | None:
        cells = split(text, layout.separator)
        if layout.header is not None and layout.offset + line <= layout.header:
            is_header = layout.offset + line == layout.header
            return _HEADER if is_header and self._might_be_row(layout.names or []) else None
        if text == layout.repeated:
            return _REPEAT
        if is_commented_row(text, layout):
            return _COMMENT
        if not any(cells):
            among_rows = bool(layout.rows) and layout.rows[0] < line < layout.rows[-1]
            # In a log, the steps show any gap.
            return (
                _EMPTY if among_rows and is_full(cells, layout) and not self._needs_header else None
            )
        if NO_CELLS.match(text):
            return None
        if layout.header is not None:
            units = {*cells} - {"", "-"}
            return None if units and all(map(_UNIT.fullmatch, units)) else _UNITS
        if len(words := _ANY_SEPARATOR.split(text.strip())) == len(values_in(words)) > 1:
            return _TITLE
        numbers = values_in(cells)
        like_row = is_full(cells, layout) or 2 * len(numbers) > layout.usual or cells[0] in numbers
        return _TITLE if numbers and like_row and len(cells) > 1 else None

    def _might_be_row(self, names: list[str]) -> bool:
        """Tell a header that holds numbers, but for 0, 1, 2, ..., or that repeats one word."""
        numbers = [name for name in names if NUMBER.fullmatch(name)]
        if self._needs_header or (is_counting(numbers) and len(numbers) >= max(3, len(names) - 2)):
            return False
        default = is_counting(numbers) and (not names[0] or len(names) == len(numbers))
        return (bool(numbers) and not default) or (len(names) > 1 and len(set(names)) == 1)
