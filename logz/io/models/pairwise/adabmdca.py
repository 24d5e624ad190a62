"""The text of adabmDCA and bmDCA: lines ``J i j a b value``, then lines ``h i a value``."""

import csv
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.io.models.pairwise.common import USUAL_LETTERS, Arguments, distinct_pairs
from logz.rows import check_size
from logz.rows.columns import ALPHABETS
from logz.rows.units import MAX_STATES

FIRST_LINE = r"[Jh][ \t]+\d"
_LINES = 2**17  # parsed at a time
_SPAN = 10**9  # above the number of any site
_FORM = "must be `J i j a b value` or `h i a value`"
_IF_WHOLE = "If it is whole, give every field, even those that are 0."


class _Entries:
    """Arrays over the states, one for each site or ordered pair that the file has named so far.

    So memory follows what the file holds, and not the numbers in it. What is not given is NaN.
    """

    def __init__(self, axes: int) -> None:
        self.keys = pd.Index([], np.int64)
        self.values = np.zeros((0,) * (axes + 1))

    def add(
        self, lines: pd.DataFrame, keys: Any, states: list[Any], values: Any, count: int
    ) -> None:
        """Enter some lines' values, now that `count` states are known."""
        _refuse(lines, ~np.isfinite(values), "must end in a finite number")
        which, distinct = pd.factorize(keys)
        known, (old, *block) = self.keys.get_indexer(distinct) >= 0, self.values.shape
        self.keys = self.keys.append(pd.Index(distinct[~known]))
        shape = len(self.keys), *[count] * len(block)
        check_size(len(self.keys) * count ** len(block) * 8, "its model")
        if more := count - block[0]:
            widths = [(0, 0), *[(0, more)] * len(block)]
            self.values = np.pad(self.values, widths, constant_values=np.nan)
        self.values.resize(shape, refcheck=False)  # in place, so that it is never held twice
        self.values[old:] = np.nan
        places = np.ravel_multi_index((self.keys.get_indexer(distinct)[which], *states), shape)
        again = pd.Index(places).duplicated() | ~np.isnan(self.values.take(places))
        _refuse(lines, again, "gives a parameter for the second time")
        self.values.put(places, values)


def read(text: IO[str]) -> Arguments:
    """Read the file in one pass. Its states are those that it names, and what is absent is 0."""
    # The fields come last, so this finds most files that are cut short without parsing them.
    if not any("h" in block for block in iter(lambda: text.read(2**20), "")):
        raise InputError(f"it has no `h` lines, so it seems to be cut short. {_IF_WHOLE}")
    text.seek(0)
    singles, doubles, labels, listed = _Entries(1), _Entries(2), dict[str, int](), []

    def state(word: str) -> int | None:
        if not re.fullmatch(r"[!-~]|[1-9][0-9]{1,2}", word) or len(labels) > MAX_STATES:
            return None
        return labels.setdefault(word, len(labels))

    for lines in _chunks(text):
        words = lines.notna().sum(axis=1)
        h, j = (lines[0] == "h") & (words == 4), (lines[0] == "J") & (words == 6)
        _refuse(lines, ~(h | j) | lines[6].notna(), _FORM)
        h, j = lines[h], lines[j]
        own, *both = (_parsed(*each, state, "state") for each in ((h, 2), (j, 3), (j, 4)))
        site, left, right = (_parsed(*each, _site, "site") for each in ((h, 1), (j, 1), (j, 2)))
        _refuse(j, (left == right) & (j[5] != 0), "couples a site to itself")
        values = pd.to_numeric(h[3], errors="coerce").to_numpy(float)
        singles.add(h, site, [own], values, len(labels))
        doubles.add(j, left * _SPAN + right, both, j[5].to_numpy(), len(labels))
        listed += h[2].unique().tolist()

    ends = np.array(np.divmod(doubles.keys.to_numpy(), _SPAN))
    base, fields = _fields(singles, ends)
    order, alphabet = _states([*dict.fromkeys([*listed, *labels])], base)
    pairs, couplings = _folded(ends - base, doubles.values, len(fields))
    if (states := [labels[label] for label in order]) != sorted(states):
        fields = fields[:, states]
        for part in np.array_split(couplings, couplings.size // _LINES + 1):
            part[:] = part[:, states][:, :, states]
    return {"couplings": couplings, "fields": fields, "pairs": pairs, "alphabet": alphabet}


def _chunks(text: IO[str]) -> Iterator[pd.DataFrame]:
    """Yield lines as seven columns of words. The sixth is a number, and the last is for excess."""
    types = dict.fromkeys(range(7), "object") | {5: "float64"}
    words = {"sep": r"\s+", "comment": "#", "quoting": csv.QUOTE_NONE, "names": range(7)}
    absent = {"keep_default_na": False, "na_values": [""], "low_memory": False}
    try:
        with pd.read_csv(text, dtype=types, chunksize=_LINES, **words, **absent) as chunks:
            # An indented comment comes as an empty line.
            yield from (lines[lines[0].notna()] for lines in chunks)
    except ValueError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise InputError(f"each line {_FORM} ({cause:.80}).") from None


def _refuse(lines: pd.DataFrame, wrong: Any, fault: str) -> None:
    if wrong.any():
        line = " ".join(map(str, lines.iloc[wrong.argmax()].dropna()))
        cut = ". The file may be cut short" * (fault == _FORM)
        raise InputError(f"its line `{line:.80}` {fault}{cut}.")


def _site(word: str) -> int | None:
    return int(word) if re.fullmatch("[0-9]{1,9}", word) else None


def _parsed(
    lines: pd.DataFrame, column: int, number: Callable[[str], int | None], what: str
) -> np.ndarray:
    """Return the number that each word in a column stands for."""
    which, words = pd.factorize(lines[column])
    numbers = np.array([*map(number, words)], float)[which]
    _refuse(lines, np.isnan(numbers), f"has a {what} that is not valid")
    return numbers.astype(np.int64)


def _fields(singles: _Entries, ends: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the number of the first site, and the fields."""
    named = np.union1d(singles.keys, ends)
    check_size(len(named) * singles.values.shape[1] * 8, "its model")
    fields = np.full((len(named), singles.values.shape[1]), np.nan)
    fields[np.searchsorted(named, singles.keys)] = singles.values
    absent = np.isnan(fields)
    # Every writer ends with all the fields, so a file that lacks just the last ones was cut.
    if absent.any() and absent[(site := absent.any(axis=1).argmax()) + 1 :].all():
        raise InputError(
            f"its `h` lines stop before those of site {named[site]} are complete, though its "
            f"sites go up to {named[-1]}, so it seems to be cut short. {_IF_WHOLE}"
        )
    # If zeros are left out, a file without site 0 need not be counting from 1.
    base = int(named[0] == 1 and not absent.any())
    if (skipped := named != np.arange(len(named)) + base).any():
        raise InputError(
            f"it names site {named[-1]}, but no line names site {skipped.argmax() + base}. Number "
            "the sites from 0, and give each its fields."
        )
    return base, np.where(absent, 0, fields)


def _states(labels: list[str], base: int) -> tuple[list[str], str | None]:
    """Return the labels in the order of the model's states, and its alphabet."""
    for start in 0, base:
        if {*(numbers := [str(start + n) for n in range(len(labels))])} == {*labels}:
            return numbers, USUAL_LETTERS.get(len(labels))
    if len(letters := "".join(labels)) > len(labels):
        raise InputError(
            f"its states must be single letters, or all the numbers from {base}, as its sites "
            f"are, but they are {' '.join(labels):.100}."
        )
    letters = next((each for each in ALPHABETS.values() if {*each} == {*letters}), letters)
    return [*letters], letters


def _folded(ends: np.ndarray, blocks: np.ndarray, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs and their couplings, with the lower triangle added as adabmDCA adds it."""
    for part in np.array_split(blocks, blocks.size // _LINES + 1):
        part[np.isnan(part)] = 0
    first, second = ends
    if (first < second).all():
        return ends.T, blocks
    apart = first != second
    pairs, which = distinct_pairs(first[apart], second[apart], sites)
    upper, lower = triangles = np.zeros((2, len(pairs), *blocks.shape[1:]))
    triangles[(first > second)[apart].astype(int), which] = blocks[apart]
    if upper.any() and np.allclose(upper, lower.mT, rtol=1e-4):
        raise InputError(
            "it gives each coupling twice, as `J i j a b` and as `J j i b a`. adabmDCA would add "
            "the two, but a symmetric matrix counts each pair once. Keep the lines with i < j, "
            "and double them if the sum was meant."
        )
    return pairs, upper + lower.mT


def write(file: IO[bytes], model: Arguments) -> None:
    """Write the couplings that are not 0, and then every field."""
    couplings, fields = model["couplings"], model["fields"]
    labels = [label.replace("%", "%%") for label in model["alphabet"]]
    number = "%r" if np.float64 in (couplings.dtype, fields.dtype) else "%.9g"
    # One call formats a whole block, which is several times as quick as pandas' writer.
    ends = np.array([[f"{a} {b} {number}\n" for b in labels] for a in labels], object)
    for (i, j), block in zip(model["pairs"].tolist(), couplings, strict=True):
        lines = f"J {i} {j} ".join(["", *ends[used := block != 0].tolist()])
        file.write((lines % tuple(block[used].tolist())).encode())
    for i, site in enumerate(fields.tolist()):
        file.write(("".join(f"h {i} {a} {number}\n" for a in labels) % tuple(site)).encode())
