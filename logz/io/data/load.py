"""Load binary examples from a file: find its format, choose a split, make rows of it."""

import math
import os
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.io.data.binarize import Cells, Options, binarize
from logz.io.data.libsvm import is_libsvm, parse_libsvm
from logz.io.parsing.arrays import Arrays, Stored, is_matlab, open_arrays, read_array
from logz.io.parsing.contents import decode_lines, read_bytes
from logz.io.parsing.tables import parse_table
from logz.rows import as_matrix

_SPLITS = {"train": "train|training", "valid": "val|valid|validation", "test": "test|testing"}
_EXAMPLE_AXIS = re.compile(r"(n_?)?(example|sample|case|observation|image)s?", re.IGNORECASE)
_LABEL_WORD = re.compile(r"y(train|val|valid|test)?|.*(label|target|class)(s|es)?")

Headers = dict[str, list[str]]  # the headings of the tables read so far, by file


def load_data(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    drop_column: int | str | Sequence[int | str] | None = None,
    width: int | None = None,
    threshold: float | None = None,
    draw_seed: int | None = None,
) -> np.ndarray:
    """Read binary examples from a file.

    Parameters
    ----------
    path : path-like
        An npy, npz, netCDF, MATLAB, IDX, libsvm or delimited text file, gzipped or not. The
        format is found from the contents. Nothing is unpickled.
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

    Returns
    -------
    numpy.ndarray
        Zeros and ones as ``uint8``, of shape (examples, units).

    Raises
    ------
    InputError
        If the file is damaged, ambiguous, not binary or over a limit. The message names the
        option to pass, if one would help.
    """
    options = Options(drop_column, width, threshold, draw_seed)
    return _load(path, split, options, every_split=False)["train"]


def load_splits(
    path: str | os.PathLike[str],
    split: str | None = None,
    headers: Headers | None = None,
    **options: Any,
) -> dict[str, np.ndarray]:
    """Return a file's train, valid and test rows. A lone array, or `split`, is "train".

    Files that must agree share one `headers`, which starts empty.
    """
    return _load(path, split, Options(**options), every_split=split is None, headers=headers)


def _load(
    path: str | os.PathLike[str],
    split: str | None,
    options: Options,
    every_split: bool,
    headers: Headers | None = None,
) -> dict[str, np.ndarray]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_data needs the path of a file, not {type(path).__name__}.")
    name, content = str(path), read_bytes(path)
    with open_arrays(content, name) as arrays:
        if arrays is None or "" in arrays:
            if split is not None and _role(str(split)) != "train":
                raise InputError(f"{name} holds one array, and no {split!r}. Leave out the split.")
            split = None
        if arrays is None:
            lines = decode_lines(content, name)
            del content
            return {"train": _load_text(lines, name, options, {} if headers is None else headers)}

        keys = {"train": _choose(arrays, split, name)}
        if every_split and _role(keys["train"]) == "train":
            present = {_role(key) for key in _examples(arrays)}
            keys |= {role: _choose(arrays, role, name) for role in _SPLITS if role in present}
        splits = {
            role: _load_array(arrays[key], key, name, is_matlab(content), options)
            for role, key in keys.items()
        }
    if len({rows.shape[1] for rows in splits.values()}) > 1:
        shapes = ", ".join(f"{keys[role]} {rows.shape}" for role, rows in splits.items())
        raise InputError(f"The splits of {name} differ in width: {shapes}.")
    return splits


def _load_array(stored: Stored, key: str, name: str, matlab: bool, options: Options) -> np.ndarray:
    label = f"{name} ({key})" if key else name
    values = read_array(stored, label)
    axes = [n for n, axis in enumerate(stored.dims) if _EXAMPLE_AXIS.fullmatch(axis)]
    if len(axes) == 1:
        values = np.moveaxis(values, axes[0], 0)
    elif matlab:
        values = _examples_first(values, label, options.width)
    stream = list(_SPLITS).index(_role(key) or "train")
    return binarize(Cells(label, as_matrix(values, label)), options, stream)


def _load_text(lines: list[str], name: str, options: Options, headers: Headers) -> np.ndarray:
    if not is_libsvm(lines):
        cells = Cells.from_table(parse_table(lines, name), name)
        header = [heading.casefold() for heading in cells.headings or ()]
        for other, theirs in headers.items():
            if header != theirs and sorted(header) == sorted(theirs):
                raise InputError(f"{name} has the columns of {other} in another order.")
        headers[name] = header
        return binarize(cells, options)
    if options.drop_column is not None:
        raise InputError(f"{name} is libsvm, whose labels are never read. Leave out drop_column.")
    values, line_numbers = parse_libsvm(lines, name, options.width)
    return binarize(Cells(name, values, line_numbers), options)


def _words(key: str) -> list[str]:
    """Split a name such as ``X_train`` or ``trainLabels`` into its words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)]


def _role(key: str) -> str | None:
    """Return the standard split that a variable's name stands for, if any."""
    for role, spellings in _SPLITS.items():
        pattern = rf"x?({spellings})(batch)?(x|data|set|images)?"
        if any(re.fullmatch(pattern, word) for word in _words(key)):
            return role
    return None


def _examples(arrays: Arrays) -> list[str]:
    """Return the names of the arrays that could be examples rather than labels or settings."""
    keys = [key for key in arrays if not any(map(_LABEL_WORD.fullmatch, _words(key)))]
    matrices = [key for key in keys if len(arrays[key].shape) > 1]
    # MATLAB has no vectors or scalars, only thin matrices.
    thick = [key for key in matrices if math.prod(arrays[key].shape) > max(arrays[key].shape)]
    # A split of the wrong shape is to be refused, not overlooked; a scalar is a setting.
    named = [
        key for key in keys if key.lower() in _SPLITS and key not in thick and arrays[key].shape
    ]
    return thick + named or matrices or keys


def _choose(arrays: Arrays, split: str | None, name: str) -> str:
    """Return the name of the one array that `split` stands for."""
    if split is not None and split in arrays:
        return split
    keys = _examples(arrays)
    wanted = "train" if split is None else str(split).lower()
    role = next((role for role, words in _SPLITS.items() if re.fullmatch(words, wanted)), None)
    if len(keys) == 1 and (split is None or (role == "train" and _role(keys[0]) is None)):
        return keys[0]
    matches = [key for key in keys if role and _role(key) == role]
    if len(matches) == 1:
        return matches[0]
    if not arrays:
        raise InputError(f"{name} holds no arrays of numbers. Cells and structs are not read.")
    listing = ", ".join(f"{key} {stored.shape}" for key, stored in list(arrays.items())[:20])
    example = next(iter(matches or keys or arrays))
    raise InputError(
        f"{name} has {'more than one' if matches else 'no'} {wanted!r} split. It holds {listing}. "
        f"Choose one, as in split={example!r} (--split {example})."
    )


def _examples_first(values: np.ndarray, name: str, width: int | None) -> np.ndarray:
    """Find the examples in a MATLAB array, where they are as often along the last axis."""
    shape = values.shape
    by_last = math.prod(shape[:-1])
    if width == math.prod(shape[1:]):
        return values
    if width == by_last:
        return np.moveaxis(values, -1, 0)
    if len(shape) == 3 and width == shape[1]:  # cases × units × batches
        return np.moveaxis(values, -1, 0).reshape(-1, shape[1])
    if len(shape) > 2 and (shape[0] == shape[1] or shape[1] != shape[2]):
        raise InputError(
            f"{name} has shape {shape}, and its examples may lie along any axis. Give the number "
            f"of units in one, as in width={by_last} (--width {by_last})."
        )
    if width is None and len(shape) == 2 and shape[1] > max(1024, shape[0]):
        warnings.warn(
            f"{name} was read as {shape[0]} examples of {shape[1]} units. If each column is an "
            f"example, pass width={by_last} (--width {by_last}).",
            UserWarning,
            stacklevel=2,
        )
    return values
