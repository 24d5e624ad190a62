"""Load examples from a file: find its format, choose a split, make rows of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np

from logz.diagnostics import InputError, option, passing
from logz.io.data import splits
from logz.io.data.binarize import finished
from logz.io.data.cells import Cells, from_tables
from logz.io.data.fasta import Alignment, is_fasta, parse_fasta
from logz.io.data.labels import holds_labels, parse_labels
from logz.io.data.libsvm import Pairs, is_libsvm, parse_libsvm, settle
from logz.io.data.options import Options
from logz.io.data.spellings import find_spelling
from logz.io.parsing.arrays import open_arrays, read_array
from logz.io.parsing.contents import line_blocks, open_contents
from logz.io.parsing.tables import parse_blocks
from logz.rows.binary import check_width
from logz.rows.columns import Names

_Path = str | os.PathLike[str]
_BLOCK = 2**23  # characters parsed at a time; each takes some 20 bytes until it is done


def load_data(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    drop_column: int | str | Sequence[int | str] | None = None,
    width: int | None = None,
    threshold: float | None = None,
    draw_seed: int | None = None,
    index_base: int | None = None,
    pixel_order: str | None = None,
    visible: str | None = None,
    alphabet: str | None = None,
) -> np.ndarray:
    """Read examples from a file.

    Parameters
    ----------
    path : path-like
        An npy, npz, netCDF, HDF5, MATLAB, IDX, safetensors, libsvm, FASTA or delimited text
        file, gzipped or not. The format is found from the contents. Nothing is unpickled.
    split : str, optional
        ``"train"``, ``"valid"``, ``"test"`` or the name of a variable. The default is the only
        array, or else the training split.
    drop_column : int or str, or a sequence of them, optional
        A label column to leave out: its heading, or its position from 0, with -1 for the last.
    width : int, optional
        The number of units in a row. libsvm rows are padded to it; other files must match it.
    threshold : float, optional
        Binarise grey levels: a value above this, on the file's own scale, becomes 1.
    draw_seed : int, optional
        Binarise grey levels, from 0 to 1 or from 0 to 255, by one seeded draw for each pixel.
    index_base : {0, 1}, optional
        The index of a libsvm file's first column. The default is 0 if the file shows it, and else
        1, with a warning.
    pixel_order : {"rows", "columns"}, optional
        Whether images are flattened row by row (the default) or, as in MATLAB, column by column.
    visible : {"binary", "spin", "potts", "gaussian"}, optional
        The kind of unit that the rows are for. The default is binary, or Potts for FASTA.
    alphabet : str, optional
        The letters of FASTA, or ``"protein"``, ``"rna"`` or ``"dna"``. The default is recognised.

    Returns
    -------
    numpy.ndarray
        Of shape (examples, units): 0/1 or the numbers of states as ``uint8``, spins as ``int8``, or
        ``float64``. If the file names its columns or its states, the array has them as ``columns``
        and ``alphabet``, and logz matches it to a model by those names.

    Raises
    ------
    InputError
        If the file is damaged, ambiguous, of other units or over a limit. The message names the
        option to pass, if one would help.
    """
    options = Options(
        drop_column, width, threshold, draw_seed, index_base, pixel_order, visible, alphabet
    )
    return finish(read_cells(path, options, None, split), options)["train"]


def load_splits(
    path: _Path,
    split: str | None = None,
    *,
    held_out: Mapping[str, _Path] | None = None,
    columns: Names | None = None,
    **given: Any,
) -> dict[str, np.ndarray]:
    """Return a file's train, valid and test rows. A lone array, or `split`, is "train".

    The files `held_out` for a role replace its split. All are made to agree in their width, their
    index base and their columns' names, which are `columns` if a model already has some.
    """
    options = Options(**given)
    found = read_cells(path, options, columns, split, every=split is None)
    like_train = options
    if isinstance(train := found["train"], Cells):
        columns = columns or train.columns.names
        like_train = replace(options, width=train.values.shape[1])
    elif isinstance(train, Alignment):
        like_train = replace(options, width=train.rows.shape[1], alphabet=train.rows.alphabet)
    del train
    for role, other in (held_out or {}).items():
        found[role] = read_cells(other, like_train, columns, role=role)["train"]
    return finish(found, options)


def load_weights(path: _Path) -> np.ndarray:
    """Return the numbers in a file of one column, or of one array."""
    name = str(path)
    with open_contents(path) as file, open_arrays(file, name) as arrays:
        if arrays is None:
            return _read_text(file, name, Options(visible="gaussian"), None).values
        return read_array(
            arrays[splits.find_splits(arrays, None, name, False)["train"]], name
        ).squeeze()


def read_cells(
    path: _Path,
    options: Options,
    wanted: Names | None,
    split: str | None = None,
    *,
    every: bool = False,
    role: str | None = None,
) -> dict[str, Any]:
    """Read a file's `split`, or `every` one, or what it has for a held-out `role`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_data needs the path of a file, not {type(path).__name__}.")
    name = str(path)
    with open_contents(path) as file, open_arrays(file, name) as arrays:
        if arrays is None or "" in arrays:
            splits.check_lone_split(split, name)
            if arrays is None:
                return {"train": _read_text(file, name, options, wanted)}
            keys = {"train": ""}
        elif role is not None:
            keys = {"train": splits.find_held_out(arrays, role, name)}
        else:
            keys = splits.find_splits(arrays, split, name, every)
        found = {}
        for each, key in keys.items():
            found[each] = splits.from_array(arrays, key, name, options, wanted)
            wanted = wanted or found[each].columns.names
    if len({cells.values.shape[1] for cells in found.values()}) > 1:
        shapes = ", ".join(f"{keys[each]} {cells.values.shape}" for each, cells in found.items())
        raise InputError(f"The splits of {name} differ in width: {shapes}.")
    return dict(found)


def _read_text(file: IO[bytes], name: str, options: Options, wanted: Names | None) -> Any:
    rest = line_blocks(file, name, _BLOCK)
    first = next(rest, [])
    blocks = chain([first], rest)
    if is_fasta(first):
        if (
            options.visible not in (None, "potts")
            or options.grey
            or options.drop_column is not None
        ):
            raise InputError(
                f"{name} is an alignment, which is read whole, for Potts units. Use a Potts model, "
                "and no option for tables or images."
            )
        return parse_fasta(blocks, name, options.alphabet or options.letters)
    if options.visible == "potts" and not is_libsvm(first) and holds_labels(first):
        return parse_labels([*chain.from_iterable(blocks)], name, options, wanted)
    if is_libsvm(first):
        if options.drop_column is not None:
            raise InputError(
                f"{name} is libsvm, whose labels are never read. Leave out {option('drop_column')}."
            )
        return parse_libsvm(blocks, name)
    respell = find_spelling(first)
    spelt = (list(map(respell, lines)) if respell else lines for lines in blocks)
    try:
        return from_tables(parse_blocks(spelt, name), name, options, wanted)
    except InputError as error:
        if options.visible is not None or not holds_labels(first, mostly=True):
            raise
        hint = f"If its cells are categories, pass {passing('visible', 'potts')}."
        raise InputError(f"{error} {hint}") from None


def finish(found: dict[str, Any], options: Options) -> dict[str, np.ndarray]:
    """Make rows of one width, which is the training split's."""
    if libsvm := {role: each for role, each in found.items() if isinstance(each, Pairs)}:
        width = options.width if "train" in libsvm else found["train"].values.shape[1]
        found |= zip(libsvm, settle([*libsvm.values()], width, options.index_base), strict=True)
    rows = {}
    for role in list(found):
        if isinstance(found[role], Alignment):
            name = "The alignment" + f" for {role}" * (role != "train")
            rows[role] = check_width(found.pop(role).rows, options.width, name)
            options = replace(options, visible="potts")
        else:
            rows[role] = finished(found.pop(role), options)
        options = replace(options, width=rows[role].shape[1])
    return rows
