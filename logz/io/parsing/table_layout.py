"""Find how a table's cells are separated, what its columns hold, and which lines are comments."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Literal

from logz.diagnostics import InputError, passing
from logz.io.parsing.table_cells import BLANKS, NUMBER, filled_length, is_value, split
from logz.rows import MAX_WIDTH
from logz.rows.columns import are_positions

_MARKS = r"#(?!N/A|[A-Z/0]+[!?])|%|//"  # a spreadsheet's #N/A and #DIV/0! are cells
_EMPTY = re.compile(r'[\s,;|"]*$|\s*```\w*\s*$')  # the latter is Markdown's fence
_RULE = re.compile(r"(?=[-\s|:+=]*$).*[-=]{3}")
_EXCEL_SEPARATOR = re.compile(r'"?sep=([^"])"?[,;\t]*')
_NUMERAL = re.compile(r"[+−-]?[.,]?\d[\d., ]*")  # with thousands separators too
_SHAPE_LINES = 40  # that choose the separator
_SAMPLE_LINES, _SAMPLE_CELLS = 2000, 50_000  # that show what the columns hold
_SAMPLE_COLUMNS = 500


@dataclass(frozen=True)
class Known:
    """What the user's options and the model at hand say of a table."""

    cells: Literal["binary", "real", "labels"] = "real"
    header_rows: int | None = None
    separator: str | None = None
    comment: str | None = None  # the mark that starts a comment, or "none"
    names: Sequence[str] | None = None  # of the model's columns
    labels: Collection[str] = ()  # of the model's states
    width: int | None = None
    partial: bool = False  # values may be left out, so a line of empty cells is a row
    counted: bool = False  # the caller checks the number of rows, so a doubtful line may be one
    is_log: bool = False  # a tempering log always has a header, and takes none of these options


@dataclass(frozen=True)
class Column:
    """A sample of the cells in one column, without the empty ones."""

    counts: Counter[str]
    of_labels: bool  # among which yes and NA are no numbers

    @cached_property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells are values."""
        test = NUMBER.fullmatch if self.of_labels else is_value
        return 2 * sum(count for cell, count in self.counts.items() if test(cell)) >= len(self)

    @property
    def has_repeats(self) -> bool:
        """Whether some cell occurs twice, as labels do and the names of rows do not."""
        return len(self.counts) < len(self)

    def without(self, cell: str, copies: int) -> "Column":
        """Return the column less some copies of a cell."""
        return Column(self.counts - Counter({cell: copies}), self.of_labels)

    def __len__(self) -> int:
        return self.counts.total()


@dataclass
class Layout:
    """How the lines of a file make a table."""

    name: str
    known: Known
    separator: str
    width: int  # cells in a row, without the empty ones that trailing separators make
    sample: list[list[str]]  # rows from all over the first block

    @cached_property
    def columns(self) -> list[Column]:
        """What the first columns hold."""
        sites = range(min(self.width, _SAMPLE_COLUMNS))
        counts = [Counter(row[n] for row in self.sample if row[n]) for n in sites]
        return [Column(each, self.known.cells == "labels") for each in counts]

    def split(self, line: str) -> list[str]:
        """Return the cells of a line."""
        return split(line, self.separator)

    def split_header(self, line: str) -> list[str]:
        """Split a line, and add the name that R and pandas' ``to_string`` omit above the index."""
        cells, index = self.split(line), self.columns[0]
        if len(cells) != self.width - 1 or index.has_repeats:
            return cells
        if any(NUMBER.fullmatch(cell) and not cell.isdigit() for cell in index.counts):
            return cells
        is_indented = self.separator == BLANKS and line.startswith(" ")
        if any(map(NUMBER.fullmatch, cells)):
            return ["", *cells] if is_indented and are_positions(cells) else cells
        # The one cell too many may also come from a decimal comma, or from a title's words.
        is_clear = self.separator != BLANKS or self.known.cells == "binary" or self.known.is_log
        is_plain = self.separator != "," and is_clear and len(index) > 2 and len(cells) > 1
        return ["", *cells] if is_indented or is_plain or line.startswith('"') else cells

    def fits(self, cells: list[str]) -> bool:
        """Say whether a line has as many cells as a row."""
        return filled_length(cells) <= self.width <= len(cells)

    def table_lines(self, lines: list[str], offset: int) -> tuple[list[int], list[int]]:
        """Return the indices of the table's lines, and of the rows that were commented out."""
        kept: list[int] = []
        commented: list[int] = []
        marks = comment_marks(self.known)
        for index, line in enumerate(lines):
            if line[:1].isalnum():
                kept.append(index)
            elif mark := marks.match(line):
                cells = self.split(line)
                if not self._looks_like_row(cells):
                    continue
                is_row = self._is_row(cells, line, mark.end(), offset + index + 1)
                (kept if is_row else commented).append(index)
            elif not self._is_blank(line):
                kept.append(index)
        return kept, commented

    def _is_blank(self, line: str) -> bool:
        labels = self.known.cells == "labels"
        if _RULE.match(line):  # among labels, --- may be one
            return not labels or line.startswith("|") or not self.fits(self.split(line))
        if not _EMPTY.match(line):
            return False
        cells = self.split(line)
        if any(cells):
            return not (labels and self.fits(cells)) or "```" in line
        if self.width == 1:
            return line != '""'  # which pandas writes for a missing value
        return not (self.known.partial and self.fits(cells))

    def _looks_like_row(self, cells: list[str]) -> bool:
        if not self.fits(cells):
            return False
        if self.known.cells == "labels":
            return True
        pairs = zip(cells[1:], self.columns[1:], strict=False)
        values = [cell for cell, column in pairs if cell and column.is_numeric]
        return bool(values) and all(map(is_value, values))

    def _is_row(self, cells: list[str], line: str, mark_end: int, number: int) -> bool:
        """Tell a row whose first cell starts with a comment mark from one that is commented out."""
        known, first = self.known, self.columns[0]
        if known.comment or known.is_log or (known.cells != "labels" and first.is_numeric):
            return False
        if known.cells == "labels":
            if not cells[0] or cells[0] in known.labels or cells[0] in (known.names or ()):
                return True
            marks = comment_marks(known)
            marked = sum(n for cell, n in first.counts.items() if marks.match(cell))
            # As in #ff0000: the mark is joined to a text that is no label without it.
            joined = line[mark_end : mark_end + 1].isalnum()
            is_label = joined and marks.sub("", cells[0], 1) not in first.counts
            if is_label and (first.has_repeats or 2 * marked > len(first)):
                return True
        mark = "//" if line[mark_end - 1] == "/" else line[mark_end - 1]
        raise InputError(
            f"{self.name}: line {number} ({line[:40]!r}) may be a comment or a row. If lines that "
            f"start with {mark} are comments, pass {passing('comment', mark, repr(mark))}; if they "
            f"belong to the table, pass {passing('comment', 'none', 'none')}."
        )


def comment_marks(known: Known) -> re.Pattern[str]:
    """Return the pattern of the start of a comment."""
    marks = {None: _MARKS, "none": "(?!)"}.get(known.comment) or re.escape(known.comment or "")
    return re.compile(rf'^\s*"?(?:{marks})+')


def find_layout(lines: list[str], name: str, known: Known) -> Layout:
    """Lay out the table whose first block of lines is given. Excel's ``sep=`` line is blanked."""
    separator = known.separator
    if lines and (stated := _EXCEL_SEPARATOR.fullmatch(lines[0])):
        separator, lines[0] = separator or stated[1], ""
    texts = _uncommented(lines, known)
    if not texts:
        raise InputError(f"{name} is empty: it has no rows.")
    labels, few = known.cells == "labels", _spread(texts, _SHAPE_LINES)
    if max(line.count(mark) for line in few for mark in ",;|\t ") > 100 * MAX_WIDTH:
        raise _too_wide(name)  # before the cells of one endless line fill the memory
    separator = separator or _find_separator(few, name, known)
    length = max(len(split(line, separator)) for line in few[:2])
    count = max(min(_SAMPLE_LINES, _SAMPLE_CELLS // length), _SHAPE_LINES)
    sample = _typical_rows(_spread(texts, count), separator, labels)
    if not sample:
        raise InputError(
            f"{name} has no rows of numbers separated by commas, semicolons, tabs or blanks. "
            f"Line {lines.index(texts[-1]) + 1} is {texts[-1][:60]!r}."
        )
    width = max(map(filled_length, sample))
    if known.partial and width < (known.width or 0) <= len(sample[0]):
        width = known.width or 0  # the last columns are left out in every row
    if width > MAX_WIDTH:
        raise _too_wide(name)
    return Layout(name, known, separator, width, sample)


def _uncommented(lines: list[str], known: Known) -> list[str]:
    """Return the lines that show the table's shape."""
    marks = comment_marks(known)
    texts = [x for x in lines if x[:1].isalnum() or not (_EMPTY.match(x) or _RULE.match(x))]
    plain = [line for line in texts if line[:1].isalnum() or not marks.match(line)]
    if known.comment or len(plain) == len(texts) or (known.cells != "labels" and len(plain) > 1):
        return plain
    # A label or an id may start with a mark. Such a line has the separators of the others.
    signs = [sign for sign in ",;|\t" if plain and sign in plain[-1]]
    return [
        line
        for line in texts
        if not (mark := marks.match(line))
        or (line[mark.end() :][:1].isalnum() and any(sign in line for sign in signs or [""]))
    ]


def _spread(texts: list[str], count: int) -> list[str]:
    """Sample from the bottom up, so that rows win a tie with the titles above them."""
    return [*texts[: 0 : -max(1, len(texts) // count)], texts[0]]


def _typical_rows(texts: list[str], separator: str, labels: bool) -> list[list[str]]:
    """Split the lines that could be rows, and keep those of the commonest length."""
    rows = [split(line, separator) for line in texts]
    if not labels:
        rows = [cells for cells in rows if any(map(_is_numeral, cells))]
        # Lines of numbers alone outvote a long preamble of settings above a short table.
        pure = [cells for cells in rows if all(map(_is_numeral, {*cells} - {""}))]
        rows = pure if len(pure) > 1 and pure[0] is rows[0] else rows
    length = mode(map(len, rows)) if rows else 0
    return [cells for cells in rows if len(cells) == length]


def _is_numeral(cell: str) -> bool:
    return is_value(cell) or _NUMERAL.fullmatch(cell) is not None


def _find_separator(texts: list[str], name: str, known: Known) -> str:
    """Choose the separator that splits the most lines alike; the earlier one wins a tie."""
    labels = known.cells == "labels"
    # A bar lies inside a genotype such as 0|1, and a comma inside a number such as 0,5.
    separators = ["\t", ";", ",", "|", BLANKS] if labels else ["\t", ";", "|", ",", BLANKS]
    found = {each: _typical_rows(texts, each, labels) for each in separators}
    found = {each: rows for each, rows in found.items() if rows and len(rows[0]) > 1}
    if BLANKS in found and all(map(is_value, found[BLANKS][0])):
        found.pop(",", None)
    if labels and known.width == 1:
        found.pop(BLANKS, None)
    even = [each for each in found if len(found[each]) == len(texts) and each != BLANKS]
    if labels and len(even) > 1 and even[0] != "\t":
        first, second = (passing("separator", each, repr(each)) for each in even[:2])
        raise InputError(
            f"{name} has as many of {even[0]} and of {even[1]} on every line, and either may "
            f"separate its cells. Pass {first} or {second}."
        )
    lone = ";" if labels or any("," in line for line in texts[:-1]) else ","  # for one column
    return max(found, key=lambda each: len(found[each]), default=lone)


def _too_wide(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_WIDTH:,} columns.")
