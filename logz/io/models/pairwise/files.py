"""Tell the formats apart, and go between their arrays and `logz.Pairwise`."""

import gzip
import io
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np

from logz.diagnostics import InputError
from logz.io.disk import atomic, make_parents
from logz.io.models.pairwise import adabmdca, coo, plmc, uai
from logz.io.models.pairwise.arrays import readings
from logz.io.models.pairwise.common import USUAL_LETTERS, Arguments
from logz.io.parsing.contents import open_contents, peek
from logz.io.parsing.stored import Arrays
from logz.models.families import AnyModel
from logz.models.pairwise.model import Pairwise
from logz.rows import check_size
from logz.rows.labels import per_site

_HEAD = 2**16  # bytes, within which any comments at the top must end
_CHAINS, _SWEEPS = 1000, 100  # of the samples whose frequencies a plmc file is given
_LETTER = '[!"$-~]'  # printable ASCII, less the # that starts a comment


def read_pairwise(file: IO[bytes], units: str | None, sign: str | None) -> Pairwise | None:
    """Return the model in a file of another program, or None if it is in none of their formats."""
    if re.match(plmc.START, head := peek(file, _HEAD)):
        return Pairwise(**plmc.read(file))
    first = _first_line(head)
    for start, read in (
        (adabmdca.FIRST_LINE, adabmdca.read),
        (uai.FIRST_LINE, uai.read),
        (coo.FIRST_LINE, lambda text: coo.read(text, units, sign)),
    ):
        if re.match(start, first):
            with io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
                return Pairwise(**read(text))
    return None


def is_edge_list(path: Path) -> bool:
    """Say whether a path is that of a file of lines ``i j value``."""
    if path.is_dir():
        return False
    with open_contents(path) as file:
        return re.match(coo.FIRST_LINE, _first_line(peek(file, _HEAD))) is not None


def _first_line(head: bytes) -> str:
    lines = (line.strip() for line in head.decode("utf-8-sig", "replace").splitlines())
    return next((line for line in lines if line and not line.startswith("#")), "") + "\n"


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


def write_pairwise(model: AnyModel, path: Path, format: str) -> None:
    """Write a Potts model in another program's format, or refuse what that cannot hold."""
    if not isinstance(model, Pairwise) or model.units != "potts":
        raise _unfit(format, f"holds only pairwise models of Potts units, not {model!r:.80}")
    arguments = _writable(model, format)
    unwritten = ["columns"] + ["positions", "target"] * (format == "adabmdca")
    if lost := [name for name in unwritten if getattr(model, name)]:
        warnings.warn(f"{path} has no place for the model's {' and '.join(lost)}.", stacklevel=3)
    make_parents(path)
    opened: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic(path) as temporary, opened(temporary, "wb") as file:
        if format == "adabmdca":
            adabmdca.write(file, arguments)
        else:
            rng = np.random.default_rng(0)
            starts = rng.integers(model.levels, size=(_CHAINS, model.n_visible), dtype=np.uint8)
            plmc.write(file, arguments, model.gibbs(starts, _SWEEPS, rng))


def _writable(model: Pairwise, format: str) -> Arguments:
    """Return a model's parts as these formats have them: finite, with letters, and no constant."""
    fields = model.fields + (model.constant or 0) / model.n_visible
    for values in fields, model.pair_couplings:
        if max(values.max(initial=0), -values.min(initial=0)) > np.finfo(np.float32).max:
            raise _unfit(format, "cannot hold a state or a pair that is lacking or forbidden")
    if format == "plmc":
        check_size(4 * model.fields.size**2, "A plmc file, which holds every pair,")
        if not re.fullmatch("[!-~]*", model.target or "") or any(
            abs(each) >= 2**31 for each in model.positions or ()
        ):
            raise _unfit(format, "holds only a target of ASCII letters, and 32-bit positions")
    labels = {"alphabet": _letters(model, format), "target": model.target}
    arrays = {"couplings": model.pair_couplings, "fields": fields, "pairs": model.pairs}
    return arrays | labels | {"positions": model.positions}


def _letters(model: Pairwise, format: str) -> str | list[str]:
    """Return the label of each state. Those without any get the usual letters, or numbers."""
    if (alphabet := model.alphabet or USUAL_LETTERS.get(model.levels)) is None:
        labels, others = tuple(map(str, range(model.levels))), []
        if format == "adabmdca":
            return [*labels]
    else:
        labels, *others = {*per_site(alphabet, 1)}
    if others or not all(re.fullmatch(_LETTER, label) for label in labels):
        raise _unfit(format, "needs an alphabet of single ASCII letters, the same at every site")
    return "".join(labels)


def _unfit(format: str, reason: str) -> InputError:
    return InputError(f"The format {format} {reason}. The format netcdf holds any model.")
