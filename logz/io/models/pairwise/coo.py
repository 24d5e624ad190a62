"""dimod's COO text: lines ``i j value`` of an energy, which is −log q, with i = j for a field."""

import re
from typing import IO

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.pairwise.common import Arguments, distinct_pairs, two_valued

FIRST_LINE = r"\d+[ \t]+\d+[ \t]+[-+.\d][^\s#]*[ \t]*(#|$)"
_VARTYPE = re.compile(r"#.*?vartype *[:=] *(\w+)", re.IGNORECASE)


def read(text: IO[str], units: str | None) -> Arguments:
    """Read the model as dimod does: repeats add, and the variables are those that lines name."""
    stated = {found[1].lower() for line in text if "#" in line and (found := _VARTYPE.search(line))}
    units = two_valued(" and ".join(sorted(stated)), units)
    text.seek(0)
    try:
        first, second, values = np.loadtxt(text, "i8,i8,f8", ndmin=1, unpack=True)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(f"each line must be `i j value`, but {cause:.120}.") from None
    if (wrong := ~np.isfinite(values) | (np.minimum(first, second) < 0)).any():
        line = " ".join(str(each[wrong.argmax()]) for each in (first, second, values))
        raise InputError(f"its line `{line}` must have labels from 0, and a finite value.")
    labels, sites = np.unique(np.append(first, second), return_inverse=True)
    (first, second), apart = sites.reshape(2, -1), first != second
    pairs, which = distinct_pairs(first[apart], second[apart], len(labels))
    return {
        "couplings": np.bincount(which, -values[apart], len(pairs)),
        "fields": np.bincount(first[~apart], -values[~apart], len(labels)),
        "units": units,
        "pairs": pairs,
        "columns": None if labels[-1] == len(labels) - 1 else labels.tolist(),
    }
