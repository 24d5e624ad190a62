"""The kinds of visible unit, and the rows that each takes."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from logz.diagnostics import InputError, option, passing
from logz.rows.binary import as_matrix, as_numbers, as_rows, by_index, check_width
from logz.rows.columns import Alphabet, Rows, in_order, names_of
from logz.rows.memory import first_cell

MAX_STATES = 256  # of a Potts unit, so that a site fits a byte
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "?"}  # "none" is too often a real category
_FEW_ROWS = 20  # in so few, a column's labels may well all differ
Place = Callable[[int, int], str]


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
        found = [categories(each, name) for name, each in tables.items()]
        if found[0][1] is None:
            return cls(kind, max(2, *(int(codes.max()) + 1 for codes, _ in found)))
        width = found[0][0].shape[1]
        known_labels = [_per_site(each, width) for _, each in found if each]
        sites = zip(*(each for each in known_labels if len(each) == width), strict=True)
        alphabet = tuple(tuple(dict.fromkeys(sum(site, ()))) for site in sites)
        return cls(kind, _count(alphabet, "the data", by_index), alphabet)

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
            codes, alphabet = categories(data, name, place)
            return self._recoded(check_width(codes, width, name), alphabet, name, place)
        values = check_width(as_numbers(data, name), width, name)
        if self.kind == "gaussian":
            _refuse(values, lambda block: ~np.isfinite(block), "finite numbers", name, place)
            return np.ascontiguousarray(values, np.float64)
        off = -1 if values.min() < 0 else 0
        _refuse(values, lambda block: (block != 1) & (block != off), "only -1 and 1", name, place)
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
        sites = zip(_per_site(self.alphabet, rows.shape[1]), rows.T, strict=True)
        return np.stack([np.array(labels)[column] for labels, column in sites], axis=1)

    def _recoded(self, codes: np.ndarray, own: Alphabet | None, name: str, place: Place) -> Any:
        """Renumber the states by their labels."""
        # A model of another program may not name its letters: they are then in the usual order.
        usual = self.alphabet is None and isinstance(own, str) and len(own) == self.states
        if own is None or own == self.alphabet or usual:
            counts = [*map(len, _per_site(self.alphabet, codes.shape[1]))] if self.alphabet else []
            most = np.array(counts or self.states or MAX_STATES)
            needed = f"the numbers of the model's states, from 0 to {most.max() - 1}"
            _refuse(codes, lambda block: block >= most, needed, name, place)
            return codes
        if self.alphabet is None:
            raise InputError(
                f"{name} holds labels, but the model's states have only numbers. Give those, or "
                "give the model an alphabet."
            )
        width, recoded = codes.shape[1], np.empty_like(codes)
        sites = zip(_per_site(own, width), _per_site(self.alphabet, width), strict=True)
        for site, (theirs, ours) in enumerate(sites):
            # pandas turns a column of whole numbers into floats if a value is missing.
            known = {_whole(each): n for n, each in enumerate(ours)}
            known |= {each: n for n, each in enumerate(ours)}
            numbers = np.array([known.get(each, known.get(_whole(each), -1)) for each in theirs])
            if (found := numbers[codes[:, site]]).min() < 0:
                row = int(found.argmin())
                raise InputError(
                    f"{name} has {theirs[codes[row, site]]!r} at {place(row, site)}, but the model "
                    f"knows only {', '.join(map(repr, ours[:30]))} there."
                )
            recoded[:, site] = found
        return recoded


def categories(data: Any, name: str, place: Place = by_index) -> tuple[np.ndarray, Alphabet | None]:
    """Return the number of each cell's state, and the labels if the cells are not just numbers."""
    if isinstance(data, Rows) or not has_labels(data):
        values = as_numbers(data, name)
        needed = f"labels, or whole numbers from 0 to {MAX_STATES - 1}"
        with np.errstate(invalid="ignore"):
            _refuse(values, lambda block: block != block.astype(np.uint8), needed, name, place)
        alphabet = data.alphabet if isinstance(data, Rows) else None
        return np.ascontiguousarray(values, np.uint8), alphabet
    import pandas as pd  # slow to import

    cells = np.asarray(data, object)
    cells = cells.reshape(as_matrix(np.empty(cells.shape, bool), name).shape)
    if missing := first_cell(cells, lambda block: pd.isna(block)):
        raise InputError(f"{name} has a missing value at {place(*missing)}. Give it a label.")
    text = np.strings.strip(cells.astype(str))
    if missing := first_cell(text, lambda block: block == ""):
        raise InputError(f"{name} has an empty cell at {place(*missing)}. Give it a label.")
    alphabet, codes = zip(*(_numbered(each, name) for each in text.T), strict=True)
    if _count(alphabet, name, place) == len(text) > _FEW_ROWS:
        column = place(0, [*map(len, alphabet)].index(len(text))).partition(", ")[2]
        warnings.warn(f"{name}: no label of {column} recurs. {_if_names()}", stacklevel=2)
    if marks := {label for site in alphabet for label in site if label.lower() in _MISSING}:
        warnings.warn(f"{name}: {min(marks)!r} is read as a category like any other.", stacklevel=2)
    return np.stack(codes, axis=1).astype(np.uint8), alphabet


def _whole(label: str) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", label)


def _if_names() -> str:
    return f"If they are names of rows, leave the column out, as {option('drop_column')} does."


def _numbered(cells: np.ndarray, name: str) -> tuple[tuple[str, ...], np.ndarray]:
    """Return a column's labels and each cell's number. Note labels that may be meant as one."""
    typed, codes = np.unique(cells, return_inverse=True)
    labels, merged = np.unique([normalize("NFC", each) for each in typed], return_inverse=True)
    seen: dict[str, str] = {}
    for label in labels.tolist():
        first = seen.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
        if first != label and len(label) > 1:  # single letters are often codes, in both cases
            warnings.warn(f"{name}: {first!r} and {label!r} are two categories.", stacklevel=2)
            break
    return tuple(labels.tolist()), merged[codes]


def checked_alphabet(alphabet: Any, sites: int, states: int) -> Alphabet:
    """Return a user's labels as a string of letters, or else as a tuple for each site."""
    if not isinstance(alphabet, str) and np.iterable(alphabet):
        shared = not any(np.ndim(each) for each in alphabet)
        alphabet = tuple(
            tuple(map(str, each)) for each in ([alphabet] * sites if shared else alphabet)
        )
    listed = _per_site(alphabet, sites) if isinstance(alphabet, str | tuple) else ()
    distinct = all(0 < len({*each} - {""}) == len(each) for each in listed)
    if len(listed) != sites or not distinct or max(2, *map(len, listed)) != states:
        raise InputError(
            f"alphabet must name the {states} states, each once: as a string of letters, a list of "
            f"labels, or such a list for each of the {sites} sites."
        )
    return alphabet


def has_labels(data: Any) -> bool:
    """Say whether some cells are text, or stand for it."""
    if isinstance(data, Rows):
        return data.alphabet is not None
    if hasattr(type(data), "iloc"):
        return any(kind.kind not in "biuf" for kind in np.atleast_1d(data.dtypes))
    if isinstance(data, list | tuple):
        data = np.array(data[:1], object)
    kind = getattr(getattr(data, "dtype", None), "kind", "")
    return kind in ("U", "S", "T") or (kind == "O" and any(isinstance(x, str) for x in data.flat))


def _per_site(alphabet: Alphabet, sites: int) -> tuple[tuple[str, ...], ...]:
    return (tuple(alphabet),) * sites if isinstance(alphabet, str) else alphabet


def _count(alphabet: tuple[tuple[str, ...], ...], name: str, place: Place) -> int:
    """Return the number of states that these labels need."""
    counts = [*map(len, alphabet)]
    if (most := max(counts)) > MAX_STATES:
        column = place(0, counts.index(most)).partition(", ")[2]
        raise InputError(
            f"{name} has {most:,} labels in {column}; the limit is {MAX_STATES}. {_if_names()}"
        )
    return max(most, 2)


def _refuse(values: np.ndarray, wrong: Any, needed: str, name: str, place: Place) -> None:
    if not (cell := first_cell(values, wrong)):
        return
    if np.isnan(value := values[cell]):
        raise InputError(f"{name} has a missing value at {place(*cell)}. Remove or fill such rows.")
    real = f" For real values, pass {passing('visible', 'gaussian', 'gaussian')}."
    hint = real if np.isfinite(value) and value % 1 else ""
    raise InputError(f"{name} must hold {needed}, but has {value!s} at {place(*cell)}.{hint}")
