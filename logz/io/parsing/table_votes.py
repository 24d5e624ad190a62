"""Tell a line of names from a row: each cell votes, by how like the rest of its column it is."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from logz.io.parsing.table_cells import MISSING, NUMBER, TRUTHS, filled_length, is_value, to_float
from logz.io.parsing.table_layout import Column, Layout
from logz.rows.columns import are_positions, unescaped

_LONG_COUNT = 8  # no row of this many cells counts 0, 1, 2, ... by chance


class Vote(Enum):
    """What a cell, or a whole line, looks like."""

    NAME = auto()
    VALUE = auto()
    EITHER = auto()


@dataclass(frozen=True)
class Line:
    """A line near the top of a table."""

    number: int  # in the file
    text: str
    cells: list[str]
    fits: bool  # whether it has a cell for each column
    votes: Counter[Vote]
    verdict: Vote

    def __str__(self) -> str:
        return f"line {self.number} ({self.text[:40]!r})"


def judged(text: str, number: int, layout: Layout) -> Line:
    """Split a line, and say whether it names the columns, is a row, or may be either."""
    cells = layout.split_header(text)
    # The last columns may have a name but no value.
    fits = layout.width <= len(cells) and filled_length(cells) <= len(layout.sample[0])
    votes = _votes(cells, layout)
    return Line(number, text, cells, fits, votes, _verdict(cells, votes, layout))


def _verdict(cells: list[str], votes: Counter[Vote], layout: Layout) -> Vote:
    known, names = layout.known, [cell for cell in cells if cell]
    found = {unescaped(name).casefold() for name in names}
    if (
        known.names
        and not are_positions(known.names)
        and found >= {*map(str.casefold, known.names)}
    ):
        return Vote.NAME
    if votes[Vote.NAME] and not votes[Vote.VALUE]:
        # A header does not say one word throughout, and labels that recur together make a row.
        recurs = known.cells == "labels" and layout.sample.count(cells) > 1
        return Vote.EITHER if recurs or len(found) == 1 < len(names) else Vote.NAME
    if len({*names}) < len(names):
        return Vote.VALUE
    if not votes and known.cells == "labels":  # no label recurs, so only the model's can tell
        return Vote.NAME if {*layout.sample[0]} & {*known.labels} else Vote.EITHER
    is_odd = votes[Vote.NAME] or votes[Vote.EITHER] > votes[Vote.VALUE]
    return Vote.EITHER if is_odd else Vote.VALUE


def _votes(cells: list[str], layout: Layout) -> Counter[Vote]:
    # Whole copies of the line may be repeats of a header, so they vouch for none of its cells.
    copies = layout.sample.count(cells) if len(cells) > 1 else 1
    texts: Counter[Vote] = Counter()
    numbers: Counter[Vote] = Counter()
    for cell, column in zip(cells, layout.columns, strict=False):
        if cell and (vote := _vote(cell, column.without(cell, copies), layout)):
            (numbers if NUMBER.fullmatch(cell) else texts)[vote] += 1
    # Two numbers beside a text, as in x,0,1, are more often a damaged row than a series.
    is_damaged = texts[Vote.NAME] and numbers.total() < 3
    if not (texts[Vote.VALUE] or is_damaged) and (vote := _vote_of_series(cells, layout)):
        # The names 0, 1, 2, ... are not values just because some of them could be.
        numbers = Counter([Vote.NAME if numbers[Vote.NAME] else vote])
    return texts + numbers


def _vote(cell: str, others: Column, layout: Layout) -> Vote | None:
    """Compare a cell with the others of its column; None if they cannot tell."""
    known, is_number = layout.known, NUMBER.fullmatch(cell) is not None
    if cell in known.labels or (known.partial and cell.lower() in MISSING):
        return Vote.VALUE
    if not others.counts:
        return Vote.VALUE if is_number else None
    if not others.is_numeric:
        return Vote.VALUE if cell in others.counts else Vote.NAME if others.has_repeats else None
    if is_number:
        if known.cells != "binary":
            return Vote.EITHER if _stands_out(cell, others) else Vote.VALUE
        is_alien = len(others) > 2 and all(map(_is_bit, others.counts)) and not _is_bit(cell)
        return Vote.NAME if is_alien else Vote.VALUE
    if known.cells == "labels":
        return Vote.VALUE if cell in others.counts else Vote.NAME
    if not is_value(cell):
        return Vote.NAME
    return Vote.VALUE if cell in others.counts else Vote.EITHER  # NO and Na are chemicals too


def _vote_of_series(cells: list[str], layout: Layout) -> Vote | None:
    """Judge evenly spaced numbers, such as pandas' default names, wavelengths or years."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    if not numbers or not are_positions(numbers) or numbers == ["1"]:
        values = [*map(to_float, numbers)]
        steps = {round(b - a, 9) for a, b in pairwise(values)}
        is_scale = len(values) > 2 and len(steps) == 1 and 0 < 10 * min(steps) <= values[0]
        return Vote.EITHER if is_scale else None
    rows = [row for row in layout.sample if row != cells]
    columns = [*zip(*rows, strict=True)][: layout.width]
    is_ranking = any(sorted(row) == sorted(cells) for row in rows)
    if rows and (
        (not cells[0] and len({*columns[0]}) == len(rows) and (len(rows) > 2 or "0" in columns[0]))
        or (layout.known.cells == "binary" and not _is_bit(numbers[-1]))
        or (len(numbers) >= _LONG_COUNT and not is_ranking)
        or (len(numbers) > 1 and len(rows) > 2 and any(map(_are_fractions, columns)))
    ):
        return Vote.NAME
    return Vote.EITHER


def _is_bit(cell: str) -> bool:
    return cell.lower() in TRUTHS or (bool(NUMBER.fullmatch(cell)) and to_float(cell) in (-1, 0, 1))


def _are_fractions(cells: Iterable[str]) -> bool:
    """Say whether all cells are numbers that are written with a decimal mark or an exponent."""
    return all(NUMBER.fullmatch(cell) and not cell.lstrip("+-").isdigit() for cell in cells)


def _stands_out(number: str, others: Column) -> bool:
    """Say whether a number is written unlike the others of its column, or lies far from them."""
    values = [to_float(cell) for cell in others.counts if NUMBER.fullmatch(cell)]
    if len(others) < 2 or not values:
        return False
    if number.isdigit() and len(others) > 2 and _are_fractions(others.counts):
        return True
    # The range of few values says little of the next one.
    margin = (max(values) - min(values) or 1) * max(2, 40 / (len(others) - 1) ** 2)
    return not min(values) - margin <= to_float(number) <= max(values) + margin
