"""The labels of Potts states: numbering a table's cells by them, and matching them to a model's."""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from logz.diagnostics import InputError
from logz.rows.binary import Place, as_matrix, as_numbers, by_index, refuse_cells
from logz.rows.columns import ALPHABETS, Alphabet, Names, Rows, names_of, unescaped

MAX_STATES = 256  # of a Potts unit, so that a site fits a byte
FEW_ROWS = 20  # in so few, a column's labels may well all differ
_NUMERAL = re.compile(r"[+-]?(\d{1,15}\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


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


def is_table(data: Any) -> bool:
    """Tell a table, whose numbers may be labels, from an array, which numbers the states."""
    if isinstance(data, Rows):
        return data.from_table
    return names_of(data) is not None and not hasattr(type(data), "coords")


def numerals_as_labels(table: Any) -> Any:
    """Return a table of numbers as a DataFrame of their text. Missing values stay missing."""
    import pandas as pd  # slow to import

    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(np.asarray(table), columns=names_of(table))
    return table.astype("category").apply(
        lambda column: column.cat.rename_categories(lambda value: str(value).removesuffix(".0"))
    )


def categories(data: Any, name: str, place: Place = by_index) -> tuple[np.ndarray, Alphabet | None]:
    """Return the number of each cell's state, and the labels if the cells are not such numbers."""
    if isinstance(data, Rows) or not has_labels(data):
        values = as_numbers(data, name)
        with np.errstate(invalid="ignore"):
            in_range = 0 <= values.min() <= values.max() < MAX_STATES
            if not in_range and is_table(data) and not (values % 1).any():  # such as years
                return categories(numerals_as_labels(data), name, place)
            needed = f"labels, or whole numbers from 0 to {MAX_STATES - 1}"
            refuse_cells(values, lambda block: block != block.astype(np.uint8), needed, name, place)
        alphabet = data.alphabet if isinstance(data, Rows) else None
        return np.ascontiguousarray(values, np.uint8), alphabet
    import pandas as pd  # slow to import

    if not isinstance(data, pd.DataFrame):
        cells = np.asarray(data, object)  # a fixed-width array pads each cell to the longest
        cells = cells.reshape(as_matrix(np.empty(cells.shape, bool), name).shape)
        data = pd.DataFrame(cells, dtype=object, copy=False)
    codes, sites = as_matrix(np.empty(data.shape, np.uint8), name), []
    for site, (_, column) in enumerate(data.items()):
        found, distinct = pd.factorize(column)
        labels = [*map(tidied, distinct), ""]  # the code of a missing value is -1
        if (empty := np.array([not label for label in labels])[found]).any():
            where = place(int(empty.argmax()), site)
            raise InputError(f"{name} has a missing value at {where}. Give it a label.")
        sites.append(tuple(sorted({*labels} - {""})))
        count_states(sites[-1:], f"{name}, {place(0, site).partition(', ')[2]},")
        numbers = {label: number for number, label in enumerate(sites[-1])}
        codes[:, site] = np.array([numbers.get(label, 0) for label in labels])[found]
    return codes, tuple(sites)


def tidied(cell: Any) -> str:
    """Return a cell as a label: without padding, and with its accents composed."""
    return normalize("NFC", cell.decode() if isinstance(cell, bytes) else str(cell)).strip()


def count_states(sites: Iterable[Sequence[str]], name: str) -> int:
    """Return the number of states that these labels need."""
    if (most := max(map(len, sites))) > MAX_STATES:
        raise InputError(
            f"{name} has {most:,} labels; the limit is {MAX_STATES}. If they are the names of "
            "rows, leave the column out."
        )
    return max(most, 2)


def meaning(label: str) -> str | float:
    """Return what stays of a label when pandas or a spreadsheet writes it again."""
    if _NUMERAL.fullmatch(label):
        return float(label)
    return label.lower() if label.lower() in ("true", "false") else unescaped(label)


def has_numerals(alphabet: Alphabet | None) -> bool:
    """Say whether some label is a number or a truth value, so that a table may hold it as one."""
    labels = {label for site in alphabet or () for label in site}
    return any(
        isinstance(each, float) or each in ("true", "false") for each in map(meaning, labels)
    )


def positions(labels: Sequence[str], known: Sequence[str]) -> list[int]:
    """Find each label among the `known` ones, by its text or else its meaning; -1 if absent."""
    by_text = {label: number for number, label in enumerate(known)}
    if all(label in by_text for label in labels):
        return [by_text[label] for label in labels]
    by_meaning: dict[str | float, int] = {}
    for number, each in enumerate(map(meaning, known)):
        by_meaning[each] = -1 if each in by_meaning else number
    return [by_text.get(label, by_meaning.get(meaning(label), -1)) for label in labels]


def renumbered(
    codes: np.ndarray, own: Alphabet, wanted: Alphabet, name: str, place: Place
) -> np.ndarray:
    """Turn the numbers of states in their `own` alphabet into those of the `wanted` one."""
    if isinstance(own, str) and isinstance(wanted, str):
        kinds = {kind_of(own), kind_of(wanted)}
        if kinds == {"dna", "rna"}:
            own = own.translate(str.maketrans("TU", "UT"))
        elif len(kinds - {None}) > 1:
            raise InputError(
                f"{name} holds {kind_of(own)} sequences, but the model is of {kind_of(wanted)}."
            )
    width, recoded = codes.shape[1], np.empty_like(codes)
    sites = zip(per_site(own, width), per_site(wanted, width), strict=True)
    for site, (theirs, ours) in enumerate(sites):
        if (found := np.array(positions(theirs, ours))[codes[:, site]]).min() < 0:
            row = int(found.argmin())
            raise InputError(
                f"{name} has {theirs[codes[row, site]]!r} at {place(row, site)}, but the model "
                f"knows only {', '.join(map(repr, ours[:30]))} there."
            )
        recoded[:, site] = found
    return recoded


def kind_of(letters: str) -> str | None:
    """Return "dna", "rna" or "protein" for those alphabets, in any order, with a gap or none."""
    return next((kind for kind, each in ALPHABETS.items() if {*each} == {*letters, "-"}), None)


def per_site(alphabet: Alphabet, sites: int) -> tuple[Names, ...]:
    """Return the labels of each site."""
    return (tuple(alphabet),) * sites if isinstance(alphabet, str) else alphabet


def checked_alphabet(alphabet: Any, sites: int, states: int) -> Alphabet:
    """Return a user's labels as a string of letters, or else as a tuple for each site."""
    if not isinstance(alphabet, str) and np.iterable(alphabet):
        shared = not any(np.ndim(each) for each in alphabet)
        alphabet = tuple(
            tuple(map(str, each)) for each in ([alphabet] * sites if shared else alphabet)
        )
    listed = per_site(alphabet, sites) if isinstance(alphabet, str | tuple) else ()
    distinct = all(0 < len({*each} - {""}) == len(each) for each in listed)
    if len(listed) != sites or not distinct or max(2, *map(len, listed)) != states:
        raise InputError(
            f"alphabet must name the {states} states, each once: as a string of letters, a list of "
            f"labels, or such a list for each of the {sites} sites."
        )
    return alphabet
