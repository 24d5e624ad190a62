"""Read a table whose cells are the labels of categories, or the numbers of states."""

import re
from collections.abc import Iterable
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from logz.diagnostics import InputError, passing, worded
from logz.io.data.cells import Cells, Columns
from logz.io.data.options import Options
from logz.io.parsing.table_cells import MISSING, NUMBER, is_value, to_float
from logz.io.parsing.table_layout import Known, find_layout
from logz.io.parsing.tables import Table
from logz.rows.labels import FEW_ROWS, MAX_STATES, has_numerals, meaning, per_site, tidied

_MAY_BE_MISSING = MISSING - {"none", "."}  # these two are too often real categories
_PADDED = re.compile(r"0\d")  # as in a postal code, which is no number


class LabelCoder:
    """Numbers each column's labels as the blocks of a table come, so that a cell takes a byte."""

    def __init__(self, columns: Columns, options: Options) -> None:
        self._columns, self._options = columns, options
        self._sites: list[dict[str, int]] = [{} for _ in columns.kept]

    def codes(self, table: Table) -> np.ndarray:
        """Return the number of each cell's label, in the order in which they were met."""
        frame = table.texts(self._columns.kept)
        codes = np.empty(frame.shape, np.uint8)
        for unit, (column, cells) in enumerate(frame.items()):
            site, (found, distinct) = self._sites[unit], pd.factorize(cells.to_numpy())
            numbers = [site.setdefault(tidied(cell), len(site)) for cell in distinct]
            if len(site) > MAX_STATES:
                self._refuse_fractions(site, column)
                place = self._columns.place(column)
                cause = f"has over {MAX_STATES} labels, which is the limit, in {place}."
                raise self._columns.ask(cause, [column])
            codes[:, unit] = np.array(numbers, np.uint8)[found]
        return codes

    def finished(self, cells: Cells) -> Cells:
        """Renumber the cells, in place: by their sorted labels, or as the numbers that they are."""
        options, codes = self._options, cells.values
        missing = np.zeros(codes.shape, bool) if options.partial else None
        sites = [self._present(cells, unit, missing) for unit in range(codes.shape[1])]
        labels = {label for site in sites for label in site}
        numbers = {x: to_float(x) for x in labels if NUMBER.fullmatch(x) and not _PADDED.match(x)}
        are_states = len(numbers) == len(labels) and not has_numerals(options.model_alphabet)
        if are_states:
            for site, column in zip(sites, cells.columns.kept, strict=True):
                self._refuse_fractions(site, column)
            are_states = all(number in range(MAX_STATES) for number in numbers.values())
        for unit, site in enumerate(sites):
            if not (are_states or options.width) and len(site) == len(codes) > FEW_ROWS:
                column = cells.columns.kept[unit]
                cause = f"has no label that recurs in {cells.columns.place(column)}."
                raise cells.columns.ask(cause, [column], len(sites))
            new = numbers if are_states else {label: n for n, label in enumerate(site)}
            table = np.array([new.get(label, 0) for label in self._sites[unit]], np.uint8)
            codes[:, unit] = table[codes[:, unit]]
        return replace(cells, alphabet=None if are_states else tuple(sites), missing=missing)

    def _present(self, cells: Cells, unit: int, missing: np.ndarray | None) -> tuple[str, ...]:
        """Return a column's labels. Its missing values are marked in `missing`, or else refused."""
        options, site = self._options, self._sites[unit]
        known = per_site(options.model_alphabet or (), len(self._sites))
        ours = known[unit] if unit < len(known) else ()
        marks = set() if options.exact_labels else MISSING if options.partial else _MAY_BE_MISSING
        absent = [x for x in site if not x or (x.lower() in marks and x not in ours)]
        if absent:
            found = np.isin(cells.values[:, unit], [site[label] for label in absent])
            if missing is None:
                row = int(found.argmax())
                label = [*site][cells.values[row, unit]]
                may_be_label = bool(label) and (options.model_alphabet is None)
                raise InputError(
                    f"{cells.columns.name} has {repr(label) if label else 'an empty cell'} at "
                    f"{cells.place(row, unit)}, which marks a missing value. Remove or fill such "
                    "rows." + f" If it is a category, pass {_exact_labels()}." * may_be_label
                )
            missing[:, unit] = found
        return tuple(sorted({*site} - {*absent}))

    def _refuse_fractions(self, labels: Iterable[str], column: int) -> None:
        odd = next((x for x in labels if NUMBER.fullmatch(x) and to_float(x) % 1), None)
        if odd is not None and not self._options.exact_labels:
            hint = f" For real values, pass {passing('visible', 'gaussian', 'gaussian')}."
            raise InputError(
                f"{self._columns.name} has {odd:.40} in {self._columns.place(column)}, but Potts "
                "units need labels or whole numbers." + hint * (self._options.width is None)
            )


def refuse_lookalikes(files: Iterable[Cells]) -> None:
    """Refuse two labels of one column that may be one label typed in two ways."""
    seen: dict[tuple[int, str | float], str] = {}
    for cells in files:
        for unit, site in enumerate(cells.alphabet or () if cells.source == "table" else ()):
            for number, label in enumerate(site):
                key = meaning(normalize("NFKC", label).casefold().rstrip(".") or label)
                first = seen.setdefault((unit, key), label)
                if first != label and max(len(first), len(label)) > 1:  # a and A are often codes
                    place = cells.place(int((cells.values[:, unit] == number).argmax()), unit)
                    raise InputError(
                        f"{cells.columns.name} has {label!r} at {place}, and that column also has "
                        f"{first!r}. Spell them alike, or if they are two categories, pass "
                        f"{_exact_labels()}."
                    )


def holds_labels(lines: list[str], name: str) -> bool:
    """Say whether most columns of a table have text that recurs, as categories do."""
    try:
        columns = find_layout(lines, name, Known("labels")).columns
    except InputError:
        return False
    recurring = [
        any(count > 1 and not is_value(cell) for cell, count in column.counts.items())
        for column in columns
    ]
    return len(columns) > 1 and 2 * sum(recurring) > len(columns)


def _exact_labels() -> str:
    return worded("exact_labels=True (--exact-labels)", "--exact-labels")
