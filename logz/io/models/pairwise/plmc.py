"""The binary file of plmc and EVcouplings."""

import io
import math
import re
import struct
from typing import IO

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.pairwise.common import Arguments
from logz.rows.labels import kind_of

# It has no signature, but no other format starts with two such small 32-bit numbers.
START = rb"(?s).{3}\0[\x02-\x7f]\0{3}"
_HEADER = 40  # bytes: five counts, and five settings
_FIELD_PENALTY = 0.01  # EVcouplings fits its independent model with this, and diverges with 0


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


def write(file: IO[bytes], model: Arguments, samples: np.ndarray) -> None:
    """Write a model, with some samples of it in the place of the alignment."""
    (sites, states), letters, count = model["fields"].shape, model["alphabet"], len(samples)
    # Nothing was fitted or reweighted, so the settings are 0, up to the effective count.
    file.write(struct.pack("<5i5f", sites, states, count, 0, 0, 0, _FIELD_PENALTY, 0, 0, count))
    file.write(letters.encode() + np.ones(count, "<f4").tobytes())
    file.write((model["target"] or letters[0] * sites).encode())
    file.write(np.array(model["positions"] or range(1, sites + 1), "<i4").tobytes())
    cells = samples + np.arange(sites) * states  # the place of each state among the fields
    frequencies = np.bincount(cells.ravel(), minlength=sites * states) / count
    file.write(np.array([frequencies, model["fields"].ravel()], "<f4").tobytes())
    # A site's pairs with all later sites go at a time, so that memory stays small.
    for i in range(sites - 1):
        later = np.arange(sites - 1 - i) * states + samples[:, [i]]
        both = (later * states + samples[:, i + 1 :]).ravel()
        frequencies = np.bincount(both, minlength=(sites - 1 - i) * states**2) / count
        file.write(frequencies.astype("<f4").tobytes())
    first, second = model["pairs"].T
    for i in range(sites - 1):
        blocks = np.zeros((sites - 1 - i, states, states), "<f4")
        blocks[second[first == i] - i - 1] = model["couplings"][first == i]
        file.write(blocks.tobytes())
