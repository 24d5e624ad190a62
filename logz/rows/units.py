"""The kinds of visible unit, and the rows that each takes."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logz.diagnostics import InputError
from logz.rows.binary import Place, as_numbers, as_rows, by_index, check_width, refuse_cells
from logz.rows.columns import Alphabet, Names, Rows, in_order, names_of
from logz.rows.labels import (
    FEW_ROWS,
    MAX_STATES,
    categories,
    checked_alphabet,
    count_states,
    has_labels,
    has_numerals,
    is_table,
    numerals_as_labels,
    per_site,
    positions,
    renumbered,
)

__all__ = ["MAX_STATES", "Units", "categories", "checked_alphabet", "has_labels"]


@dataclass(frozen=True)
class Units:
    """A kind of visible unit. Potts units have a number of `states`, and may have their labels."""

    kind: str = "binary"
    states: int = 0
    alphabet: Alphabet | None = None

    @classmethod
    def of(cls, kind: str | None, rows: Any, *others: Any) -> Self:
        """Return the units of some training rows, with room for the states of the `others`."""
        known = rows.alphabet if isinstance(rows, Rows) else None
        if (kind := kind or ("potts" if known else "binary")) != "potts":
            return cls(kind)
        if isinstance(known, str):
            return cls(kind, len(known), known)
        columns, tables = names_of(rows), {"the training data": rows}
        with warnings.catch_warnings(action="ignore"):  # they are read again, with any notes
            for name, each in zip(("valid", "test"), others, strict=False):
                tables |= {} if each is None else {name: in_order(each, columns, name)}
        found = {name: categories(each, name) for name, each in tables.items()}
        (codes, labels), *held_out = found.values()
        if labels is None and not (is_table(rows) and any(each for _, each in held_out)):
            return cls(kind, max(2, *(int(each.max()) + 1 for each, _ in found.values())))
        if labels is not None and not isinstance(rows, Rows):
            _refuse_row_names(labels, len(codes))
        alphabet: tuple[Names, ...] = ((),) * codes.shape[1]
        for name, (_, own) in found.items():
            # Beside labels, a table's numbers are labels too, unless no label is a number.
            if own is None and is_table(tables[name]) and (not labels or has_numerals(alphabet)):
                own = categories(numerals_as_labels(tables[name]), name)[1]
            if own and len(sites := per_site(own, len(alphabet))) == len(alphabet):
                alphabet = tuple(map(_joined, alphabet, sites))
        return cls(kind, count_states(alphabet, "A column of the data"), alphabet)

    def rows(
        self,
        data: Any,
        name: str,
        width: int | None = None,
        columns: Sequence[str] | None = None,
        if_spins: str = "",
        place: Place = by_index,
    ) -> np.ndarray:
        """Return checked rows: 0/1 or the states' numbers as uint8, ±1 as int8, or float64."""
        if self.kind != "potts" and isinstance(data, Rows) and data.alphabet:
            raise InputError(
                f"{name} holds letters or labels, which need Potts units, not {self.kind} ones."
            )
        if self.kind == "binary":
            return as_rows(data, name, width, columns=columns, if_spins=if_spins, place=place)
        data = in_order(data, columns, name)
        if self.kind == "potts":
            return self._states(data, name, width, place)
        values = check_width(as_numbers(data, name), width, name)
        if self.kind == "gaussian":
            refuse_cells(values, lambda block: ~np.isfinite(block), "finite numbers", name, place)
            return np.ascontiguousarray(values, np.float64)
        off = -1 if values.min() < 0 else 0
        refuse_cells(values, lambda part: (part != 1) & (part != off), "only -1 and 1", name, place)
        if values.min() == 0 and not (isinstance(data, Rows) and data.spins):
            warnings.warn(f"{name} holds 0 and 1; 0 was read as the spin -1.", stacklevel=2)
        return np.where(values > 0, np.int8(1), np.int8(-1))

    def held_out(
        self, valid: Any, test: Any, width: int, columns: Sequence[str] | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return validation and test rows, if there are any, to go with training rows."""
        columns = columns or names_of(valid)  # else at least the two agree
        return (
            None if valid is None else self.rows(valid, "valid", width, columns),
            None if test is None else self.rows(test, "test", width, columns),
        )

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """Return the labels of these rows' states, or the rows themselves if there are none."""
        if self.alphabet is None:
            return rows
        sites = zip(per_site(self.alphabet, rows.shape[1]), rows.T, strict=True)
        return np.stack([np.array(labels, object)[column] for labels, column in sites], axis=1)

    def labelled(self, data: Any) -> Any:
        """Return a table's numbers as text if these units have such labels, and else the data."""
        if is_table(data) and not has_labels(data) and has_numerals(self.alphabet):
            return numerals_as_labels(data)
        return data

    def _states(self, data: Any, name: str, width: int | None, place: Place) -> np.ndarray:
        """Return the numbers of the states, by their labels if the data have any."""
        codes, own = categories(self.labelled(data), name, place)
        check_width(codes, width, name)
        # A model of another program may not name its letters: they are then in the usual order.
        usual = self.alphabet is None and isinstance(own, str) and len(own) == self.states
        if own is not None and own != self.alphabet and not usual:
            if self.alphabet is None:
                raise InputError(
                    f"{name} holds labels, but the model's states have only numbers. Give those, "
                    "or give the model an alphabet."
                )
            return renumbered(codes, own, self.alphabet, name, place)
        if own is None and getattr(data, "dtype", None) != np.uint8:
            self._refuse_if_labels(codes, name)
        counts = [*map(len, per_site(self.alphabet, codes.shape[1]))] if self.alphabet else []
        most = np.array(counts or self.states or MAX_STATES)
        needed = f"the numbers of the model's states, from 0 to {most.max() - 1}"
        refuse_cells(codes, lambda block: block >= most, needed, name, place)
        return codes

    def _refuse_if_labels(self, numbers: np.ndarray, name: str) -> None:
        """Refuse an array that would give other states if its numbers were read as labels."""
        if not has_numerals(self.alphabet):
            return
        by_label = numbers
        with suppress(InputError):
            by_label = self._states(numerals_as_labels(numbers), name, None, by_index)
        if not np.array_equal(by_label, numbers):
            raise InputError(
                f"{name} may hold the model's labels, or the numbers of its states. Give labels as "
                "a table or as text, and the numbers of states as an array of uint8."
            )


def _joined(known: Names, labels: Names) -> Names:
    """Add the labels that are not among the known ones."""
    found = zip(labels, positions(labels, known), strict=True)
    return (*known, *(label for label, position in found if position < 0))


def _refuse_row_names(alphabet: Alphabet, rows: int) -> None:
    counts = [*map(len, alphabet)]
    if rows > FEW_ROWS and rows in counts:
        raise InputError(
            f"No label recurs in column {counts.index(rows)} (counting from 0) of the training "
            "data, so it names the rows. Leave it out, or make it the index."
        )
