"""Lines ``i j value``, with i = j for a field: dimod's COO text, or a physicist's list of bonds.

dimod's values are terms of the energy, and a physicist's are terms of log q, which is its negative.
"""

import re
from typing import IO

import numpy as np

from logz.diagnostics import InputError, worded
from logz.io.models.pairwise.common import (
    NAME_ARRAYS,
    Arguments,
    distinct_pairs,
    two_valued,
    units_remedy,
)

SIGNS = {"physics": 1.0, "dimod": -1.0}  # of a value in log q
_LABEL = r"\d+(?:\.0*|\.\d+e\+\d+)?"  # numpy.savetxt writes whole numbers as floats
_BETWEEN = r"(?:[ \t]*([,;])[ \t]*|[ \t]+)"
_HEADER = rf"(?i:i{_BETWEEN}j|source{_BETWEEN}target){_BETWEEN}[A-Za-z]\w*"
FIRST_LINE = rf"(?:{_LABEL}{_BETWEEN}{_LABEL}{_BETWEEN}[-+.\d][^\s#]*|{_HEADER})[ \t]*(?:#|$)"
_VARTYPE = re.compile(r"#.*?vartype *[:=] *(\w+)", re.IGNORECASE)


def read(text: IO[str], units: str | None, sign: str | None) -> Arguments:
    """Read the model whose sites are the variables that the lines name."""
    stated = {found[1].lower() for line in text if "#" in line and (found := _VARTYPE.search(line))}
    table = _table(text)
    if not stated and len(table) == 3 and not table.diagonal().any():
        raise InputError(
            f"it looks like a 3 × 3 matrix, and not like lines `i j value`. {NAME_ARRAYS}"
        )
    ends, values = table[:, :2], table[:, 2]
    if not stated and ends[0].min() == ends.max() and values[0] == len(table) - 1 > 0:
        raise InputError(
            "its first line may be a field, or the size of the matrix and the number of its "
            "entries. Remove that line if it is the size, or else move it to the end."
        )
    labelled = ((ends >= 0) & (ends < 2**53) & (ends == ends.round())).all(axis=1)
    if (wrong := ~(labelled & np.isfinite(values))).any():
        line = " ".join(f"{each:.16g}" for each in table[wrong.argmax()])
        raise InputError(f"its line `{line}` must have whole labels from 0, and a finite value.")
    sign = _sign(bool(stated), sign, units)
    labels, sites = np.unique(ends.T.astype(np.int64).ravel(), return_inverse=True)
    first, second = sites.reshape(2, -1)
    if sign == "physics":
        _refuse_repeats(first, second, labels)
    apart, values = first != second, SIGNS[sign] * values
    pairs, which = distinct_pairs(first[apart], second[apart], len(labels))
    return {
        "couplings": np.bincount(which, values[apart], len(pairs)),
        "fields": np.bincount(first[~apart], values[~apart], len(labels)),
        "units": two_valued(" and ".join(sorted(stated)), units),
        "pairs": pairs,
        "columns": None if labels[-1] == len(labels) - 1 else labels.tolist(),
    }


def _table(text: IO[str]) -> np.ndarray:
    """Return the three numbers of each line, which are separated as those of the first are."""
    text.seek(0)
    lines = [kept for line in text if (kept := line.partition("#")[0].strip())]
    found = re.match(FIRST_LINE, lines[0])
    delimiter = next(filter(None, found.groups()), None) if found else None
    if not (lines := lines[lines[0][0].isalpha() :]):
        raise InputError("it has a header, but no lines `i j value`.")
    try:
        columns = np.loadtxt(lines, "f8,f8,f8", delimiter=delimiter, ndmin=1, unpack=True)
    except ValueError as error:
        cause = str(error).partition("; use")[0].rstrip(".")
        raise InputError(f"each line must be `i j value`, but {cause:.120}.") from None
    return np.transpose(columns)


def _sign(is_dimods: bool, given: str | None, units: str | None) -> str:
    """Return the convention that the file states, or else the one that its user does."""
    physics, dimod = (worded(f"sign={each!r}", f"--model-sign {each}") for each in SIGNS)
    if is_dimods and given == "physics":
        raise InputError(
            f"its line `# vartype=` says that it has dimod's sign. Leave out {physics}, or remove "
            "that line."
        )
    if sign := "dimod" if is_dimods else given:
        return sign
    also = "" if units else f" Say too whether its units are ±1 or 0/1, with {units_remedy()}."
    raise InputError(
        f"its lines `i j value` do not say which sign they have. Pass {physics} if the energy is "
        f"−Σ value s_i s_j, so that a positive value favours agreement, or {dimod} if it is "
        f"+Σ value s_i s_j.{also}"
    )


def _refuse_repeats(first: np.ndarray, second: np.ndarray, labels: np.ndarray) -> None:
    """Refuse a term that recurs. dimod adds those, but a list of neighbours has each bond twice."""
    terms, which = distinct_pairs(first, second, len(labels))
    if (repeated := np.bincount(which) > 1).any():
        i, j = labels[terms[repeated.argmax()]]
        raise InputError(
            f"it lists `{i} {j}` more than once, in either order, so the values may be parts of "
            "one term or copies of it. Give each pair one line, with its whole value."
        )
