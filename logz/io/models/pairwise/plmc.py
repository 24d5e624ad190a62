"""The binary file of plmc and EVcouplings."""

import io
import math
import re
from typing import IO

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.pairwise.common import Arguments
from logz.rows.labels import kind_of

# It has no signature, but no other format starts with two such small 32-bit numbers.
START = rb"(?s).{3}\0[\x02-\x7f]\0{3}"
_HEADER = 40  # bytes: five counts, and five settings


def _layout(sites: int, states: int, sequences: int) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Return the type and shape of each array after the header, in order."""
    single, double = (sites, states), (math.comb(sites, 2), states, states)
    return {
        "alphabet": ("u1", (states,)),
        "weights": ("<f4", (sequences,)),
        "target": ("u1", (sites,)),
        "positions": ("<i4", (sites,)),
        "frequencies": ("<f4", single),
        "fields": ("<f4", single),
        "pair_frequencies": ("<f4", double),
        "couplings": ("<f4", double),
    }


def read(file: IO[bytes]) -> Arguments:
    """Read the parameters and their labels, and pass over the alignment's statistics."""
    if len(header := file.read(_HEADER)) < _HEADER:
        raise InputError("it starts as a plmc file does, but is cut short in its header.")
    sites, states, used, skipped = np.frombuffer(header, "<i4", 4).tolist()
    layout = _layout(sites, states, used + skipped)
    sizes = [np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in layout.values()]
    needed, length = _HEADER + sum(sizes), file.seek(0, io.SEEK_END)
    if length != needed or min(sites - 1, used, skipped) < 0:
        raise InputError(
            f"it starts as a plmc file of {sites:,} sites, {states} states and "
            f"{used + skipped:,} sequences, which takes {needed:,} bytes, but it has {length:,}. "
            f"It is {'cut short' if length < needed else 'damaged'}, or in another format."
        )
    file.seek(_HEADER)
    found = {}
    for (name, (dtype, shape)), size in zip(layout.items(), sizes, strict=True):
        if name in ("weights", "frequencies", "pair_frequencies"):
            file.seek(size, io.SEEK_CUR)
        else:
            found[name] = np.frombuffer(file.read(size), dtype).reshape(shape)
    alphabet, target = (found[name].tobytes().decode("latin-1") for name in ("alphabet", "target"))
    if not re.fullmatch("[!-~]+", alphabet + target):
        raise InputError("it is a damaged plmc file: its alphabet or its target is not letters.")
    # With no target, plmc repeats the first letter and numbers the sites from 1.
    unfocused = target == alphabet[0] * sites
    if "-" not in alphabet and kind_of(alphabet.replace(".", "-")):  # Stockholm's gap
        alphabet, target = alphabet.replace(".", "-"), target.replace(".", "-")
    numbered = unfocused and np.array_equal(found["positions"], np.arange(1, sites + 1))
    return found | {
        "pairs": np.transpose(np.triu_indices(sites, 1)),
        "alphabet": alphabet,
        "target": None if unfocused else target,
        "positions": None if numbered else found["positions"],
    }
