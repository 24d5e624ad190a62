"""Find where a table starts, and the line that names its columns.

A line is the header only if it cannot be a row, or if the model or the user says so. A line that
may be either is refused. A damaged row stays in the table, where it is refused with its number.
"""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from logz.diagnostics import InputError, passing
from logz.io.parsing.table_cells import (
    BLANKS,
    MISSING,
    NUMBER,
    TRUTHS,
    filled_length,
    is_value,
    to_float,
)
from logz.io.parsing.table_layout import Column, Layout, comment_marks
from logz.rows.columns import are_positions, unescaped

_MOST_HEAD_LINES = 1000
_LONG_COUNT = 8  # no row of this many cells counts 0, 1, 2, ... by chance
_RARE = 0.05  # a line of new labels that is less likely than this may be more of the header
_BINARY = re.compile(r"[+-]?[01]([.,]0*)?")
_UNIT = re.compile(r"[(\[].*[)\]]")
_ANY_SEPARATOR = re.compile(r'[\s,;|"]+')


class Header(NamedTuple):
    """The names of a table's columns, and the place of its first row among the table's lines."""

    names: list[str] | None
    start: int
    text: str | None = None
    copies: Literal["rows", "repeats", "doubtful"] = "rows"  # what later copies of `text` are


@dataclass
class _Line:
    """A line near the top of a table, and the evidence on what it is."""

    layout: Layout
    position: int  # among the table's lines
    number: int  # in the file
    text: str

    def __post_init__(self) -> None:
        layout, cells = self.layout, self.layout.split(self.text)
        self.filled = filled_length(cells)
        if _lacks_index_heading(cells, self.text, layout):
            cells = ["", *cells]
        # The last columns may have a name but no value.
        self.fits = layout.width <= len(cells) and filled_length(cells) <= len(layout.sample[0])
        self.cells = cells
        self.copies = layout.sample.count(cells)
        self.pairs = [pair for pair in zip(cells, layout.columns, strict=False) if pair[0]]
        self.numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
        self.votes = {self._is_foreign(*pair) for pair in self.pairs} - {None}

    def __str__(self) -> str:
        return f"line {self.number} ({self.text[:40]!r})"

    def _is_foreign(self, cell: str, column: Column) -> bool | None:
        """Say whether a cell is unlike those of its column; None if the column cannot tell."""
        known, recurs = (
            self.layout.known,
            column.counts[cell] > (self.copies if len(self.cells) > 1 else 1),
        )
        if known.cells == "labels" and (recurs or cell in known.labels):
            return False
        if not column.is_numeric:
            return not recurs if column.has_repeats else None
        if NUMBER.fullmatch(cell):
            return False
        if known.cells == "labels" or not is_value(cell):
            return True
        if recurs:
            return False
        # NO and Na are also the names of chemicals.
        truths = [each for each in column.counts if each.lower() in TRUTHS]
        return True if known.cells == "real" and truths == [cell] else None

    @property
    def is_named(self) -> bool:
        """Whether the line has most of the names of the model's columns."""
        names = self.layout.known.names
        if not names or are_positions(names):
            return False
        found = {unescaped(cell).casefold() for cell in self.cells}
        return 2 * sum(name.casefold() in found for name in names) > len(names) and (
            True in self.votes or all(name.casefold() in found for name in names)
        )

    @property
    def has_proper_names(self) -> bool:
        """Whether the cells differ, unlike a row of units or of groups with its gaps or repeats."""
        names = self.cells[not self.cells[0] : max(self.layout.width, self.filled)]
        return len({name for name in names if name and not _UNIT.fullmatch(name)}) == len(names)

    @property
    def has_text_over_numbers(self) -> bool:
        """Whether a column of numbers has text in this line."""
        return any(column.is_numeric and self._is_foreign(c, column) for c, column in self.pairs)

    @property
    def is_title(self) -> bool:
        """Whether the line has neither the shape of a row, nor the cells of a damaged one."""
        if self.fits:
            lone = filled_length(self.cells) == 1 < self.layout.width
            return lone and False not in self.votes and not self.layout.known.partial
        if self.layout.known.cells == "labels" and False in self.votes:
            return False
        words = [word for word in _ANY_SEPARATOR.split(self.text) if word]
        return 2 * sum(map(is_value, words)) <= len(words)

    @property
    def chance(self) -> float:
        """The Good–Turing chance that a row has labels that no other row has, in every column."""
        if self.copies > 1:
            return 1.0
        if self.has_text_over_numbers:
            return 0.0
        chances = []
        for cell, column in self.pairs:
            others = [count for label, count in column.counts.items() if label != cell]
            above = min(self.position, others.count(1), 1)  # the header's own cell is no label
            chances.append((others.count(1) - above + 1) / (sum(others) - above + 1))
        return math.prod(chances)

    @property
    def is_full_row(self) -> bool:
        """Whether the line is so like a row that no header can lie below it."""
        if self.layout.known.cells == "labels":
            return self.fits and False in self.votes
        pairs = zip(self.cells, self.layout.columns, strict=False)
        whole = all(is_value(cell) for cell, column in pairs if column.is_numeric and len(column))
        return self.fits and whole and True not in self.votes

    def is_header(self) -> bool | None:
        """Say whether the line is a header or a row; None if it may be either."""
        known, names = self.layout.known, [cell for cell in self.cells if cell]
        if self.is_named:
            return True
        if self.votes == {True}:
            if known.cells == "labels" and self.copies > 1:
                return None
            return True if len({*names}) > 1 or len(names) == 1 else None
        if len({*names}) < len(names) or not names:
            return False
        if self.numbers and (verdict := self._has_numbers_for_names()) is not False:
            return verdict
        if self.votes:
            return None if True in self.votes else False
        if known.cells == "labels":  # no label recurs, so only the model's can tell
            below = self.layout.sample[0]
            return True if any(cell in known.labels for cell in below) else None
        return None if len(self.layout.sample) > 1 and any(map(is_value, names)) else False

    def _has_numbers_for_names(self) -> bool | None:
        """Judge a line such as ``0,1,2`` or ``400,410,420``."""
        layout, numbers = self.layout, self.numbers
        others = [row for row in layout.sample if row != self.cells]
        pairs = [pair for pair in self.pairs if NUMBER.fullmatch(pair[0])]
        below = [[x for x in column.counts.elements() if x != cell] for cell, column in pairs]
        over_bits = all(_BINARY.fullmatch(x) or x.lower() in TRUTHS for xs in below for x in {*xs})
        odd = [cell for cell in numbers if not _BINARY.fullmatch(cell)]
        impossible = layout.known.cells == "binary" and over_bits and bool(others)
        values = [*map(to_float, numbers)]

        if are_positions(numbers) and len(numbers) + (numbers[0] == "0") > 1:
            index = [row[0] for row in others]
            indexed = not self.cells[0] and len({*index}) == len(index) > 0
            written_apart = len(numbers) > 1 and any(map(_all_have_points, below))
            ranked = any(sorted(row) == sorted(self.cells) for row in others)
            if (
                (indexed and (len(index) > 2 or index[-1] == "0"))
                or (impossible and odd)
                or (written_apart and layout.known.cells != "labels")
                or (len(numbers) > 2 and True in self.votes)
                or (len(numbers) >= _LONG_COUNT and others and not ranked)
            ):
                return True
            # A cell that is like its column, beside the numbers, is no default name.
            return None if len(numbers) == len(self.pairs) or True in self.votes else False
        if layout.known.cells == "binary":
            are_ids = impossible and len(odd) > 1 and all(each.is_integer() for each in values)
            return are_ids and (len(others) > 2 or None)
        steps = {round(b - a, 9) for a, b in pairwise(values)}
        is_scale = len(values) > 2 and len(steps) == 1 and 0 < 10 * min(steps) <= values[0]
        apart = sum(_stands_out(pair[0], cells) for pair, cells in zip(pairs, below, strict=True))
        return None if is_scale or 2 * apart > len(pairs) else False


def find_header(lines: list[str], kept: list[int], layout: Layout) -> Header:
    """Find the header among the lines of a table, which are those `kept` of its first block."""
    known, head = layout.known, _head(lines, kept, layout)
    top = _top(head, layout)
    verdict = top.is_header() if top.fits else False
    commented = _names_in_comment(lines, top, layout)
    if top.position and not (verdict or commented or known.is_log) and known.header_rows is None:
        _refuse_misfit(head[top.position - 1], top)
    if known.is_log:
        is_header = verdict is True or not commented
    elif known.header_rows is not None:
        is_header = known.header_rows > 0 and not (commented and verdict is False)
    elif verdict is None and not known.counted:
        raise InputError(
            f"{layout.name}: {top} may be a header or a row. If it names the columns, pass "
            f"{passing('header_rows', 1)}; if it is a row, "
            + ("mend it." if _is_damaged(top) else f"pass {passing('header_rows', 0)}.")
        )
    else:
        is_header = verdict is True
    if not is_header:
        return Header(commented, top.position)
    if not top.fits:
        raise _misfit(top)
    start = top.position + 1
    while start < len(kept):
        line = _Line(layout, start, kept[start] + 1, lines[kept[start]])
        if not _is_subheading(line, top):
            break
        start += 1
    if start == len(kept):
        raise InputError(f"{layout.name} has a header, at line {top.number}, but no rows.")
    return Header(top.cells, start, top.text, _copies(top, verdict))


def _head(lines: list[str], kept: list[int], layout: Layout) -> list[_Line]:
    """Return the table's lines down to the first that is surely a row."""
    head: list[_Line] = []
    for position, index in enumerate(kept[:_MOST_HEAD_LINES]):
        line = _Line(layout, position, index + 1, lines[index])
        later = layout.known.cells == "labels" and any(not each.is_title for each in head)
        if later and not line.is_named and line.chance >= _RARE:
            break
        head.append(line)
        if line.is_full_row:
            break
    if not head:
        raise InputError(f"{layout.name} is empty: it has no rows.")
    return head


def _top(head: list[_Line], layout: Layout) -> _Line:
    """Return the table's first line, below any titles and settings."""
    lines = [line for line in head if not line.is_title] or head[-1:]
    if named := [line for line in lines if line.fits and line.is_named]:
        return named[0]
    headers = [line for line in lines if line.fits and line.votes == {True}]
    if not headers or layout.known.header_rows == 0:
        return lines[0]
    top, *later = [line for line in headers if line.has_proper_names] or headers[-1:]
    for line in later:
        # A title may have as many words as the table has columns, or stand apart from it.
        apart = line.number - top.number > line.position - top.position
        if layout.known.cells == "labels":
            apart = apart and head[-1].number - line.number == head[-1].position - line.position
        if apart or (layout.separator == BLANKS and layout.known.cells != "labels"):
            top = line
    if layout.known.cells == "labels" and not top.has_proper_names:
        return lines[0]
    return top


def _is_subheading(line: _Line, header: _Line) -> bool:
    """Say whether a line below the names belongs to the header, as a row of units does."""
    known = line.layout.known
    if not line.fits or line.text == header.text:
        return False
    if known.header_rows is not None:
        within = line.position - header.position < known.header_rows
        return within and line.is_header() is not False
    if line.votes != {True} or line.chance >= _RARE:
        return False
    units = [cell for cell in line.cells if cell.strip("-")]
    if known.cells != "labels" and units and all(map(_UNIT.fullmatch, units)):
        return True
    if known.is_log and not line.has_proper_names:
        return True
    place = f"{line.layout.name}: lines {header.number} and {line.number} could both be the header."
    if known.is_log:
        raise InputError(f"{place} Start the other one with #.")
    count = line.position - header.position + 1
    raise InputError(
        f"{place} If {line} holds units or the like, pass {passing('header_rows', count)}; if it "
        "is a row, "
        + ("mend it." if _is_damaged(line) else f"pass {passing('header_rows', count - 1)}.")
    )


def _is_damaged(line: _Line) -> bool:
    """Say whether the line, as a row, would be refused."""
    known = line.layout.known
    has_gap = not known.partial and any(cell.lower() in MISSING for cell in line.cells)
    return known.cells != "labels" and (line.has_text_over_numbers or has_gap)


def _copies(header: _Line, verdict: bool | None) -> Literal["rows", "repeats", "doubtful"]:
    """Say what later copies of the header are, such as those of files that were joined."""
    if header.has_text_over_numbers and header.layout.known.cells != "labels":
        return "repeats"
    if True in header.votes:
        return "doubtful"
    numbers = header.layout.known.cells != "labels" or len(header.numbers) >= _LONG_COUNT
    counts = verdict is None and are_positions(header.numbers)
    return "doubtful" if numbers and not counts and verdict is not False else "rows"


def _lacks_index_heading(cells: list[str], text: str, layout: Layout) -> bool:
    """Recognise the header of R and of pandas' ``to_string``, which skips the names of the rows."""
    if not 0 < len(cells) == layout.width - 1 or (index := layout.columns[0]).has_repeats:
        return False
    if any(NUMBER.fullmatch(cell) and not cell.isdigit() for cell in index.counts):
        return False
    has_numbers = any(map(NUMBER.fullmatch, cells))
    if layout.separator == BLANKS and text.startswith(" "):
        return not has_numbers or are_positions(cells)
    if has_numbers:
        return False
    # With commas, the one cell too many may as well come from a decimal comma.
    return text.startswith('"') or (layout.separator != "," and len(index) > 2 and len(cells) > 1)


def _names_in_comment(lines: list[str], top: _Line, layout: Layout) -> list[str] | None:
    """Return the names in a comment just above the table, as ``numpy.savetxt`` writes them."""
    above = next((line for line in reversed(lines[: top.number - 1]) if line.strip()), "")
    if not (mark := comment_marks(layout.known).match(above)) or layout.known.header_rows == 0:
        return None
    for names in layout.split(above[mark.end() :]), above[mark.end() :].split():
        if layout.fits(names) and filled_length(names) == layout.width:
            is_row = 2 * sum(NUMBER.fullmatch(name) is not None for name in names) >= len(names)
            if layout.known.cells == "labels":
                pairs = zip(names, layout.columns, strict=False)
                is_row = any(name in column.counts for name, column in pairs)
            return None if is_row and not layout.known.is_log else names
    return None


def _refuse_misfit(above: _Line, first: _Line) -> None:
    """Refuse a title that may be a header whose names or separators do not match the rows."""
    layout = first.layout
    if above.fits or above.number < first.number - 1:
        return
    is_prose = ", " in above.text and ", " not in first.text
    has_most_names = (
        above.filled > min(layout.width, max(2, layout.width / 2)) and layout.separator != BLANKS
    )
    may_be_decimals = layout.width == 2 and layout.separator == ","
    marks = {*",;\t"} - {layout.separator}
    fits_otherwise = any(0 < above.text.count(mark) == first.text.count(mark) for mark in marks)
    is_header = (has_most_names or fits_otherwise) and not is_prose
    if is_header or may_be_decimals or layout.known.cells == "labels":
        raise _misfit(above)


def _misfit(header: _Line) -> InputError:
    layout = header.layout
    lone = header.filled == 1 and not any(mark in header.text for mark in ",;")
    hint = f" If the table has one column, pass {passing('separator', 'tab', 'tab')}."
    return InputError(
        f"{layout.name}: the header at line {header.number} has {header.filled} names, but the "
        f"rows have {layout.width} cells. Give each column a name, quote cells that hold a "
        "separator, or start the line with # if it is a title."
        + hint
        * (lone and layout.separator != "\t" and not layout.known.is_log)
    )


def _all_have_points(cells: list[str]) -> bool:
    return bool(cells) and not any(cell.lstrip("+-").isdigit() for cell in {*cells})


def _stands_out(number: str, cells: list[str]) -> bool:
    """Say whether a number is written unlike the others of its column, or lies far from them."""
    values = [to_float(cell) for cell in cells if NUMBER.fullmatch(cell)]
    if len(values) < 2:
        return False
    if number.isdigit() and len(values) > 2 and _all_have_points(cells):
        return True
    # The range of few values says little of the next one.
    margin = (max(values) - min(values) or 1) * max(2, 40 / (len(values) - 1) ** 2)
    return not min(values) - margin <= to_float(number) <= max(values) + margin
