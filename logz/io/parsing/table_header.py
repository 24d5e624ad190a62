"""Find the line that names a table's columns."""

import re

from logz.diagnostics import InputError
from logz.io.parsing.table_cells import (
    BLANKS,
    COMMENT,
    NUMBER,
    SAMPLE_LINES,
    WORDS,
    Layout,
    filled_length,
    is_commented_row,
    split,
    to_float,
    values_in,
)

_NAME = re.compile(r"[^\W\d]\w*( \D+)?|Unnamed: 0")
_BINARY = re.compile(r"[+-]?[01]([.,]0*)?")


def find_header(
    lines: list[str], above: list[int], layout: Layout, name: str, needs_header: bool
) -> None:
    """Give `layout` its header: one of the lines `above` its rows, a comment, or its first row."""
    first, *below = (split(lines[i], layout.separator) for i in layout.rows[:SAMPLE_LINES])
    found = _header_above(lines, above, layout, name)
    if found and not needs_header and is_commented_row(lines[found[0]], layout):
        found = found if _is_numeric_header(found[1], [first, *below]) else None
    if not found and (needs_header or _is_numeric_header(first, below)):
        line = layout.rows.pop(0)
        if not layout.rows:
            raise InputError(f"{name} has a header, at line {line + 1}, but no rows.")
        if not _fits(first, lines, layout):
            raise _misfit(first, line, layout, name)
        found = line, first
    if found:
        layout.header, layout.names = found
        if len(values_in(layout.names)) < len(layout.names):
            layout.repeated = lines[layout.header]
            layout.rows = [i for i in layout.rows if lines[i] != layout.repeated]


def is_counting(cells: list[str]) -> bool:
    """Tell whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as default column names are."""
    return any(cells == [str(start + n) for n in range(len(cells))] for start in (0, 1))


def _is_numeric_header(cells: list[str], below: list[list[str]]) -> bool:
    """Recognise headers such as ``0,1,2`` and ``step,0.1,0.5``, which no binary row can be."""
    numbers = values_in(cells)
    if not below or len(set(numbers)) < len(numbers):
        return False
    if is_counting(numbers) and (not cells[0] or len(cells) < len(below[0])):
        index = [row[0] for row in below]
        if len(set(index)) == len(index) and (len(index) > 2 or index[0] == "0"):
            return True
    if all(map(_is_binary, numbers)):
        return False
    named = [n for n, cell in enumerate(cells) if cell and not values_in([cell])]
    if not all(_NAME.fullmatch(cells[n]) for n in named):
        return False
    if is_counting(numbers) or _are_ids(cells, below):
        return True
    # Words above a column of words are just another row.
    if len(numbers) < 2 or not values_in([cell for n, cell in enumerate(below[0]) if n in named]):
        return False
    ladder = [WORDS[cell] if cell in WORDS else to_float(cell) for cell in map(str.lower, numbers)]
    return min(ladder) >= 0 and sorted(ladder) in (ladder, ladder[::-1])


def _is_binary(cell: str) -> bool:
    return cell.lower() in WORDS or _BINARY.fullmatch(cell) is not None


def _are_ids(cells: list[str], below: list[list[str]]) -> bool:
    """Tell whether whole numbers, such as ``318,205,12``, stand over binary columns."""
    ids = [n for n, cell in enumerate(cells) if NUMBER.fullmatch(cell)]
    return (
        sum(not _is_binary(cells[n]) for n in ids) > 1
        and all(to_float(cells[n]).is_integer() for n in ids)
        and len(below) > 2
        and all(len(row) == len(cells) and _is_binary(row[n]) for row in below for n in ids)
    )


def _fits(names: list[str], lines: list[str], layout: Layout) -> bool:
    """Tell whether `names` has a name for each column, or for all but a column of row names."""
    if len(names) >= layout.filled:
        return min(2, layout.filled) <= filled_length(names) <= layout.width
    rows = [lines[i] for i in layout.rows[:SAMPLE_LINES]]
    index = {split(row, layout.separator)[0] for row in rows}
    quoted = rows[0].startswith('"')  # as R writes them
    # With commas, the one cell too many may as well come from a decimal comma.
    plain = layout.separator != "," and (len(rows) > 2 or is_counting(names))
    return len(names) == layout.filled - 1 and len(index) == len(rows) and (quoted or plain)


def _header_above(
    lines: list[str], above: list[int], layout: Layout, name: str
) -> tuple[int, list[str]] | None:
    """Find the line of column names, among the text lines `above` the rows or in a comment."""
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
        return headers[0], stack[headers[0]]

    line = next((line for line in reversed(range(first)) if lines[line].strip()), first)
    nearest = lines[line]
    if line < first and (comment := COMMENT.match(nearest)):
        for names in split(comment[1], separator), comment[1].split():
            if layout.filled <= len(names) and _fits(names, lines, layout):
                return line, names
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
