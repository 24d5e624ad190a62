"""Which column is which: names travel with rows, and later tables are matched by them."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from logz.diagnostics import InputError, worded

Names = tuple[str, ...]
Alphabet = str | tuple[Names, ...]  # letters that all sites share, or the labels of each
ALPHABETS = {"dna": "-ACGT", "rna": "-ACGU", "protein": "-ACDEFGHIKLMNPQRSTVWY"}
# A spreadsheet evaluates whatever starts like this, except a lone sign or one signed number.
FORMULA = re.compile(r"\s*([=@]|[+-](?!(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$)).", re.DOTALL)
_LISTED = 5  # names that a message spells out


class Rows(np.ndarray):
    """Rows that remember what their file said of them.

    A copy or a choice of whole rows remembers too. Anything else may have moved the columns, so
    it forgets.

    Attributes
    ----------
    columns : tuple of str or None
        The name of each column.
    spins : bool
        Whether the values were ±1.
    alphabet : str, tuple of tuple of str, or None
        What the values stand for: the letters of an alignment, or each column's labels.
    from_table : bool
        Whether the values are the numbers in a table's cells, which a model may have as labels.
    """

    columns: Names | None = None
    spins = False
    alphabet: Alphabet | None = None
    from_table = False

    @property
    def _memory(self) -> tuple[Names | None, bool, Alphabet | None, bool]:
        return self.columns, self.spins, self.alphabet, self.from_table

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        whole = all(
            each is ... or (isinstance(each, slice) and each == slice(None)) for each in rest
        )
        if whole and first is not None and np.ndim(part) == 2:
            return remembered(part, *self._memory)
        return part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # so that a sum is a plain number

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return remembered, (np.asarray(self), *self._memory)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def copy(self, *arguments: Any, **options: Any) -> Any:
        """Return a copy, with the same names."""
        return remembered(np.asarray(self).copy(*arguments, **options), *self._memory)

    def astype(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        """Return the rows in another type, with the same names."""
        return remembered(np.asarray(self).astype(*arguments, **options), *self._memory)


def remembered(
    rows: np.ndarray,
    columns: Names | None,
    spins: bool = False,
    alphabet: Alphabet | None = None,
    from_table: bool = False,
) -> np.ndarray:
    """Return `Rows` if there is anything to remember, and else the plain array."""
    if columns is None and not spins and alphabet is None and not from_table:
        return rows
    view = rows.view(Rows)
    view.columns, view.spins, view.alphabet = columns, spins, alphabet
    view.from_table = from_table
    return view


def unescaped(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from evaluating a text."""
    return text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text


def names_of(data: Any) -> Names | None:
    """Return the column names of `Rows`, a DataFrame or a DataArray, and else None."""
    if hasattr(type(data), "coords"):  # xarray
        names = data.indexes.get(data.dims[1]) if getattr(data, "ndim", 0) == 2 else None
    elif hasattr(type(data), "column_names"):  # Arrow, whose `columns` are the values
        names = data.column_names
    else:
        names = getattr(data, "columns", None)
    return None if names is None else tuple(str(name).strip() for name in names)


def in_order(data: Any, wanted: Sequence[str] | None, name: str) -> Any:
    """Return a table's `wanted` columns; or the table, if it or they have no names."""
    if wanted is None or (order := match(names_of(data), wanted, name)) is None:
        return data
    if hasattr(type(data), "iloc"):  # the columns left out may hold text
        return data.iloc[:, order]
    chosen = np.asarray(data).take(order, axis=1)
    spins, alphabet, from_table = (
        data._memory[1:] if isinstance(data, Rows) else (False, None, False)
    )
    alphabet = tuple(alphabet[n] for n in order) if isinstance(alphabet, tuple) else alphabet
    return remembered(chosen, tuple(wanted), spins, alphabet, from_table)


def match(
    names: Sequence[str] | None,
    wanted: Sequence[str] | None,
    name: str,
    expendable: Collection[int] = (),
) -> list[int] | None:
    """Find each of the `wanted` columns in the table `name`; None means to go by position.

    Other columns are left out with a note, unless their positions are `expendable`.
    """
    if names is None or wanted is None:
        return None
    exact = {*wanted}
    names = [each if each in exact else unescaped(each) for each in names]
    kept = [n for n in range(len(names)) if n not in expendable]
    if [names[n] for n in kept] == list(wanted):
        return None
    fold = str.casefold if len({*map(str.casefold, wanted)}) == len(exact) else str
    if [fold(names[n]) for n in kept] == [*map(fold, wanted)]:
        return None
    counts = Counter(map(fold, names))
    absent = [each for each in wanted if fold(each) not in counts]
    known = {*map(fold, wanted)}
    others = [names[n] for n in kept if fold(names[n]) not in known]
    # 0, 1, 2, ... only number the columns, so they clash with nothing.
    if (absent or others) and (are_positions(wanted) or are_positions([names[n] for n in kept])):
        return None
    if absent:
        instead = f", and has {_listed(others)} instead" if others else ""
        unnamed = worded("pass numpy.asarray(rows)", "remove the header")
        by_position = f"; or, if they are the same ones in the same order, {unnamed}"
        raise InputError(
            f"{name} lacks {_listed(absent)}, which the training data had{instead}. Add or rename "
            f"columns{by_position * (len(kept) == len(wanted))}."
        )
    counts |= Counter(map(fold, wanted))
    if repeated := [each for each in dict.fromkeys(wanted) if counts[fold(each)] > 1]:
        raise InputError(
            f"{name} has other columns than the training data, or another order, and cannot be "
            f"matched by name since {_listed(repeated)} is repeated. Give it the same header."
        )
    if others:
        message = f"{name}: left out {_listed(others)}, which the training data did not have."
        warnings.warn(message, stacklevel=2)
    places = {fold(each): n for n, each in enumerate(names)}
    return [places[fold(each)] for each in wanted]


def differ(names: Names, others: Names) -> set[str]:
    """Return the names that only one side has, in lower case. Mere positions clash with nothing."""
    if are_positions(names) or are_positions(others):
        return set()
    return {*map(str.casefold, names)} ^ {*map(str.casefold, others)}


def check_same(names: Names | None, earlier: Names | None) -> None:
    """Refuse a model whose columns are not those of the model that it follows."""
    if names and earlier and names != earlier:
        new, old = next(pair for pair in zip(names, earlier, strict=True) if pair[0] != pair[1])
        raise InputError(
            f"The model has the column {new!r} where the rows and earlier models have {old!r}. "
            "Keep the columns in one order."
        )


def are_positions(names: Sequence[str]) -> bool:
    """Say whether names are 0, 1, 2, ... or 1, 2, 3, ..., as default column names are."""
    return any(all(each == str(n) for n, each in enumerate(names, start)) for start in (0, 1))


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return f"the column{'s' * (len(names) > 1)} {', '.join(map(repr, names[:_LISTED]))}{more}"
