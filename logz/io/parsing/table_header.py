"""Find where a table starts, and the line that names its columns.

A line is the header only if it cannot be a row, or if the model or the user says so. A line that
may be either is refused. A damaged row stays in the table, where it is refused with its number.
"""

import re
from typing import Literal, NamedTuple

from logz.diagnostics import InputError, passing
from logz.io.parsing.table_cells import BLANKS, MISSING, NUMBER, filled_length, is_value, to_float
from logz.io.parsing.table_layout import Layout, comment_marks
from logz.io.parsing.table_votes import Line, Vote, judged

_MOST_HEAD_LINES = 200
_SETTING_CELLS = 3  # at most: a name, a value and a unit
_FEW_ROWS = 6  # among so few, a row may well have no label that recurs
_UNIT = re.compile(r"[(\[].*[)\]]")
_ANY_SEPARATOR = re.compile(r'[\s,;|"]+')


class Header(NamedTuple):
    """The names of a table's columns, and the index of the line from which its rows start."""

    names: list[str] | None
    start: int
    text: str | None = None
    copies: Literal["rows", "repeats", "doubtful"] = "rows"  # what later copies of `text` are


def find_header(lines: list[str], kept: list[int], layout: Layout) -> Header:
    """Find the header among the lines of a table, which are those `kept` of its first block."""
    known, top = layout.known, _top(lines, kept, layout)
    commented = None if top.verdict is Vote.NAME else _names_in_comment(lines, top, layout)
    if known.is_log:
        is_header = not commented
    elif known.header_rows is not None:
        is_header = known.header_rows > 0 and not (commented and top.verdict is Vote.VALUE)
    else:
        is_header = top.verdict is Vote.NAME
        if not is_header and top.number - 2 in kept[:_MOST_HEAD_LINES]:
            _refuse_misfit(judged(lines[top.number - 2], top.number - 1, layout), top, layout)
        if top.fits and top.verdict is Vote.EITHER and not known.counted:
            raise _doubt(f"{top} may be a header or a row. If it names the columns", top, 1, layout)
    if not is_header:
        return Header(commented, top.number - 1)
    if not top.fits:
        raise _misfit(top, layout)
    below = (judged(lines[index], index + 1, layout) for index in kept if index >= top.number)
    for count, line in enumerate(below, 2):
        if not _is_subheading(line, count, top, layout):
            return Header(top.cells, line.number - 1, top.text, _copies(top, layout))
    raise InputError(f"{layout.name} has a header, at line {top.number}, but no rows.")


def _top(lines: list[str], kept: list[int], layout: Layout) -> Line:
    """Return the table's first line, below any titles and settings."""
    head = []  # down to the first row; a spreadsheet pads a setting with separators
    for index in kept[:_MOST_HEAD_LINES]:
        if not _is_title(line := judged(lines[index], index + 1, layout), layout):
            head.append(line)
            is_padded = filled_length(line.cells) <= min(_SETTING_CELLS, layout.width - 1)
            is_setting = is_padded and layout.known.cells != "labels"
            if line.fits and line.verdict is not Vote.NAME and not is_setting:
                break
    if not head:
        raise InputError(f"{layout.name} has no rows in its first {_MOST_HEAD_LINES} lines.")
    headers = [line for line in head if line.fits and line.verdict is Vote.NAME]
    if not headers or layout.known.header_rows == 0:
        return head[0]
    top, *later = [line for line in headers if _has_proper_names(line, layout)] or headers[:1]
    for line in later:
        # A title may have as many words as the table has columns, or stand apart from it.
        is_apart = top.number not in kept[:_MOST_HEAD_LINES]
        if layout.known.cells == "labels":  # then the later line may also be a row
            top = line if _is_prose(top, line) else top
        elif is_apart or layout.separator == BLANKS or _is_prose(top, line):
            top = line
    return top


def _is_title(line: Line, layout: Layout) -> bool:
    """Say whether a line has neither the shape of a row, nor the cells of a damaged one."""
    if line.fits:  # a spreadsheet pads a title with separators
        is_lone = filled_length(line.cells) == 1 < layout.width
        return is_lone and not (line.votes[Vote.VALUE] or layout.known.partial)
    if layout.known.cells == "labels" and line.votes[Vote.VALUE]:
        return False
    words = [word for word in _ANY_SEPARATOR.split(line.text) if word]
    return 2 * sum(map(is_value, words)) <= len(words)


def _is_prose(line: Line, below: Line) -> bool:
    """Say whether a line has the commas of a sentence, unlike the one below."""
    return ", " in line.text and ", " not in below.text


def _has_proper_names(line: Line, layout: Layout) -> bool:
    """Tell names from a row of units or of groups, which has brackets, gaps or repeats."""
    names = line.cells[not line.cells[0] : layout.width]
    return len({name for name in names if name and not _UNIT.fullmatch(name)}) == len(names)


def _is_subheading(line: Line, count: int, header: Line, layout: Layout) -> bool:
    """Say whether a line, the `count`-th from the names, is more of the header, as units are."""
    known = layout.known
    if not line.fits or line.text == header.text:
        return False
    if known.header_rows is not None:
        return count <= known.header_rows and line.verdict is not Vote.VALUE
    if line.votes[Vote.VALUE] or not line.votes:
        return False
    units = [cell for cell in line.cells if cell.strip("-")]
    are_units = bool(units) and all(map(_UNIT.fullmatch, units))
    if known.cells != "labels" and line.votes[Vote.NAME]:
        if are_units or (known.is_log and not _has_proper_names(line, layout)):
            return True
    elif known.is_log or not (_is_outlier(line, layout) or are_units):
        return False
    both = f"lines {header.number} and {line.number} could both be the header."
    if known.is_log:
        raise InputError(f"{layout.name}: {both} Start the other one with #.")
    raise _doubt(f"{both} If {line} holds units or the like", line, count, layout)


def _is_outlier(line: Line, layout: Layout) -> bool:
    """Say whether a line that could be a row has only new labels, or numbers like ``400,410``."""
    if layout.sample.count(line.cells) > 1:
        return False
    if layout.known.cells == "labels":
        return line.votes[Vote.NAME] > 0 and len(layout.sample) > _FEW_ROWS
    numbers = [to_float(cell) for cell in line.cells if NUMBER.fullmatch(cell)]
    are_rising = len(numbers) > 1 and numbers == sorted({*numbers})
    return are_rising and numbers[0] > 1 and not layout.known.names


def _doubt(cause: str, line: Line, count: int, layout: Layout) -> InputError:
    """Ask whether a line is the `count`-th of the header. A damaged row is offered no option."""
    known = layout.known
    has_gap = not known.partial and any(cell.lower() in MISSING for cell in line.cells)
    is_damaged = known.cells != "labels" and (line.votes[Vote.NAME] or has_gap)
    return InputError(
        f"{layout.name}: {cause}, pass {passing('header_rows', count)}; if it is a row, "
        + ("mend it." if is_damaged else f"pass {passing('header_rows', count - 1)}.")
    )


def _copies(header: Line, layout: Layout) -> Literal["rows", "repeats", "doubtful"]:
    """Say what later copies of the header are, such as those of files that were joined."""
    if header.votes[Vote.NAME]:
        return "doubtful" if layout.known.cells == "labels" else "repeats"
    return "doubtful" if header.votes[Vote.EITHER] and layout.known.cells == "real" else "rows"


def _names_in_comment(lines: list[str], top: Line, layout: Layout) -> list[str] | None:
    """Return the names in a comment just above the table, as ``numpy.savetxt`` writes them."""
    above = next((line for line in reversed(lines[: top.number - 1]) if line.strip()), "")
    if not (mark := comment_marks(layout.known).match(above)) or layout.known.header_rows == 0:
        return None
    for names in layout.split(above[mark.end() :]), above[mark.end() :].split():
        if layout.fits(names) and filled_length(names) == layout.width:
            pairs = zip(names, layout.columns, strict=False)
            is_row = any(name in column.counts or NUMBER.fullmatch(name) for name, column in pairs)
            return None if is_row and not layout.known.is_log else names
    return None


def _refuse_misfit(title: Line, first: Line, layout: Layout) -> None:
    """Refuse a title, just above the rows, that may be a header whose cells do not match theirs."""
    has_cells = any(mark in title.text for mark in ",;\t") and not _is_prose(title, first)
    lacks_index = 1 < len(title.cells) == layout.width - 1 and layout.separator == BLANKS
    may_be_decimals = layout.width == 2 and layout.separator == ","
    is_doubtful = has_cells or lacks_index or may_be_decimals or layout.known.cells == "labels"
    if is_doubtful and not title.fits:
        raise _misfit(title, layout)


def _misfit(header: Line, layout: Layout) -> InputError:
    message = (
        f"{layout.name}: the header at line {header.number} has {filled_length(header.cells)} "
        f"names, but the rows have {layout.width} cells. Give each column a name, quote cells that "
        "hold a separator, or start the line with # if it is a title."
    )
    # Blanks may lie within labels, and a comma within a number.
    marks = ",;| " if layout.known.cells == "labels" else "," * (layout.width == 2)
    is_lone = layout.separator in marks and not any(mark in header.text for mark in ",;\t")
    if is_lone and not layout.known.is_log:
        message += f" If the table has one column, pass {passing('separator', 'tab', 'tab')}."
    return InputError(message)
