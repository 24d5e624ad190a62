"""Load examples from a file: find its format, choose a split, make rows of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np

from logz.diagnostics import InputError, option, passing
from logz.io.data import splits
from logz.io.data.alignments import read_alignment
from logz.io.data.binarize import finished
from logz.io.data.cells import Cells
from logz.io.data.labels import holds_labels, refuse_lookalikes
from logz.io.data.libsvm import Pairs, is_libsvm, parse_libsvm, settle
from logz.io.data.options import Options
from logz.io.data.sequences import find_parser
from logz.io.data.spellings import find_spelling
from logz.io.data.tables import read_table
from logz.io.data.vcf import is_vcf, read_vcf
from logz.io.parsing.arrays import open_arrays
from logz.io.parsing.contents import line_blocks, open_contents
from logz.io.parsing.stored import read_array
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
    header_rows: int | None = None,
    separator: str | None = None,
    comment: str | None = None,
    exact_labels: bool = False,
    inserts: str | None = None,
    genotypes: str | None = None,
) -> np.ndarray:
    """Read examples from a file.

    Parameters
    ----------
    path : path-like
        An npy, npz, netCDF, HDF5, MATLAB, IDX, safetensors, libsvm or VCF file, an alignment or
        a table; gzipped, zipped or neither. The format is found from the contents. Nothing is
        unpickled.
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
        The index of a libsvm file's first column. It is needed if `width` is given and the file
        has neither index 0 nor that one.
    pixel_order : {"rows", "columns"}, optional
        Whether images are flattened row by row (the default) or, as in MATLAB, column by column.
        A stack of images in a MATLAB file needs it.
    visible : {"binary", "spin", "potts", "gaussian"}, optional
        The kind of unit that the rows are for. The default is binary, or Potts for an alignment
        and for counts of alleles.
    alphabet : str, optional
        An alignment's letters, or ``"protein"``, ``"rna"`` or ``"dna"``. The default is recognised.
    header_rows : int, optional
        The lines of a table's header: 0 for none, 1 for names, 2 for names and then units.
    separator : str, optional
        The character between a table's cells, or ``"tab"`` or ``"blank"``.
    comment : str, optional
        The mark that starts a table's comments, or ``"none"``. The default is ``#``, ``%`` or
        ``//``, on lines that cannot be rows.
    exact_labels : bool, default False
        For Potts units: ``NA`` and its like are categories, as are fractions, and labels that
        differ only in letter case or a final stop are different ones.
    inserts : {"drop", "keep"}, optional
        Whether an alignment's insert columns are left out. By default they are.
    genotypes : {"haplotypes", "counts"}, optional
        The rows of a VCF file. The default is haplotypes if it is phased, and else the count of
        each sample's alternative alleles.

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
    given = dict(locals())  # the arguments, which need not be listed again
    del given["path"], given["split"]
    options = Options(**given)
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
        if train.source != "table" and train.alphabet is not None:
            like_train = replace(like_train, visible="potts", model_alphabet=train.alphabet)
        elif train.source == "VCF" and options.visible != "gaussian":
            like_train = replace(like_train, genotypes="haplotypes")
    del train
    for role, other in (held_out or {}).items():
        found[role] = read_cells(other, like_train, columns, role=role)["train"]
    return finish(found, options)


def load_weights(path: _Path) -> np.ndarray:
    """Return the numbers in a file of one column, or of one array."""
    name = str(path)
    with open_contents(path) as file, open_arrays(file, name) as arrays:
        if arrays is None:
            return _read_text(file, name, Options(visible="gaussian", counted=True), None).values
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
    if is_vcf(first):
        _refuse_table_options(name, "VCF", options)
        return read_vcf(blocks, name, options, wanted)
    if parse := find_parser(first, options):
        if options.visible not in (None, "potts"):
            raise InputError(f"{name} is an alignment, which needs Potts units.")
        _refuse_table_options(name, "an alignment", options)
        return read_alignment(parse(chain.from_iterable(blocks), name), name, options)
    if is_libsvm(first):
        if options.drop_column is not None:
            raise InputError(
                f"{name} is libsvm, whose labels are never read. Leave out {option('drop_column')}."
            )
        return parse_libsvm(blocks, name)
    respell = find_spelling(first, options)
    spelt = (list(map(respell, lines)) if respell else lines for lines in blocks)
    try:
        return read_table(spelt, name, options, wanted)
    except InputError:
        if options.visible is not None or respell or not holds_labels(first, name):
            raise
    raise InputError(
        f"{name} holds text in most of its columns. If its cells are categories, pass "
        f"{passing('visible', 'potts', 'potts')}."
    )


def _refuse_table_options(name: str, kind: str, options: Options) -> None:
    for each in "drop_column", "threshold", "draw_seed":
        if getattr(options, each) is not None:
            raise InputError(f"{name} is {kind}, which is read whole. Leave out {option(each)}.")


def finish(found: dict[str, Any], options: Options) -> dict[str, np.ndarray]:
    """Make rows of one width, which is the training split's."""
    if libsvm := {role: each for role, each in found.items() if isinstance(each, Pairs)}:
        width = options.width if "train" in libsvm else found["train"].values.shape[1]
        found |= zip(libsvm, settle([*libsvm.values()], width, options.index_base), strict=True)
    if not options.exact_labels and options.model_alphabet is None:
        refuse_lookalikes(found.values())
    rows = {}
    for role in list(found):
        if found[role].alphabet is not None:
            options = replace(options, visible="potts")
        rows[role] = finished(found.pop(role), options)
        options = replace(options, width=rows[role].shape[1])
    return rows
