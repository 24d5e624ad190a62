"""Tell the formats apart, and go between their arrays and `logz.Pairwise`."""

import io
import re
from collections.abc import Collection
from typing import IO

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.pairwise import adabmdca, coo, plmc, uai
from logz.io.models.pairwise.arrays import readings
from logz.io.parsing.contents import peek
from logz.io.parsing.stored import Arrays
from logz.models.pairwise.model import Pairwise

_HEAD = 2**16  # bytes, within which any comments at the top must end


def read_pairwise(file: IO[bytes], units: str | None) -> Pairwise | None:
    """Return the model in a file of another program, or None if it is in none of their formats."""
    if re.match(plmc.START, head := peek(file, _HEAD)):
        return Pairwise(**plmc.read(file))
    lines = (line.strip() for line in head.decode("utf-8-sig", "replace").splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "") + "\n"
    for start, read in (
        (adabmdca.FIRST_LINE, adabmdca.read),
        (uai.FIRST_LINE, uai.read),
        (coo.FIRST_LINE, lambda text: coo.read(text, units)),
    ):
        if re.match(start, first):
            with io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
                return Pairwise(**read(text))
    return None


def find_pairwise(arrays: Arrays, ignored: Collection[str], units: str | None) -> Pairwise | None:
    """Return the model whose couplings and fields are among the arrays, if any are so named.

    Only the right order of the axes makes the couplings symmetric, with zeros on the diagonal.
    """
    models, faults = [], []
    for arguments in readings(arrays, ignored, units):
        try:
            models.append(Pairwise(**arguments))
        except InputError as fault:
            faults.append(fault)
    if faults and not models:
        raise faults[0]
    for other in models[1:]:
        if not all(map(np.array_equal, *(m.parameters().values() for m in (models[0], other)))):
            raise InputError(
                "its arrays do not show which axes are sites and which are states. Add the "
                "states' letters as `alphabet`, or build a logz.Pairwise yourself."
            )
    return models[0] if models else None
