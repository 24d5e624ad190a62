"""Choose the arrays of a file that hold examples, and find their examples' axis."""

import math
import re
import shlex

import numpy as np

from logz.diagnostics import InputError, MissingSplitError, option, passing, worded
from logz.io.data.cells import Cells, Columns
from logz.io.data.options import Options
from logz.io.parsing.stored import OPAQUE, Arrays, read_array, stored_names
from logz.rows import as_matrix
from logz.rows.columns import Names

_SPLITS = {"train": "train|training", "valid": "val|valid|validation", "test": "test|testing"}
_EXAMPLE_AXIS = re.compile(r"(n_?)?(example|sample|case|observation|image)s?", re.IGNORECASE)
_LABEL_WORD = re.compile(r"y(train|val|valid|test)?|.*(label|target|class)(s|es)?")


def check_lone_split(split: str | None, name: str) -> None:
    """Refuse to pass off the only array of a file as a held-out split."""
    if split is not None and _role(str(split)) != "train":
        remedy = worded("Leave out the split", "Leave out --split")
        raise MissingSplitError(f"{name} holds one array, and no {split!r}. {remedy}.")


def find_splits(arrays: Arrays, split: str | None, name: str, every: bool) -> dict[str, str]:
    """Name the array of `split`, as "train", and with `every` those of the other roles."""
    keys = {"train": _choose(arrays, split, name)}
    if every and _role(keys["train"]) == "train":
        present = {_role(key) for key in _examples(arrays)}
        keys |= {role: _choose(arrays, role, name) for role in _SPLITS if role in present}
    return keys


def find_held_out(arrays: Arrays, role: str, name: str) -> str:
    """Name a file's split for this role, or else its only array."""
    try:
        return _choose(arrays, role, name)
    except MissingSplitError:
        keys = find_splits(arrays, None, name, every=True)
    if len(keys) > 1:
        raise InputError(f"{name} holds {' and '.join(keys)} splits, but none for {option(role)}.")
    return keys["train"]


def from_array(
    arrays: Arrays, key: str, name: str, options: Options, wanted: Names | None
) -> Cells:
    """Read one array, with an example in each row."""
    label = f"{name} ({key})" if key else name
    values, dims = read_array(arrays[key], label), list(arrays[key].dims)
    axes = [n for n, axis in enumerate(dims) if _EXAMPLE_AXIS.fullmatch(axis)]
    if len(axes) == 1:
        values = np.moveaxis(values, axes[0], 0)
        dims.insert(0, dims.pop(axes[0]))
    elif arrays.format == "MATLAB":
        values = _examples_first(values, label, options.width)
        if options.pixel_order is None and sum(n > 1 for n in values.shape[1:]) > 1:
            rows, columns = (passing("pixel_order", each, each) for each in ("rows", "columns"))
            raise InputError(
                f"{label} holds images, which can be flattened in two ways. To go row by row, as "
                f"NumPy does, pass {rows}; to go column by column, as MATLAB's reshape does, pass "
                f"{columns}."
            )
    if options.pixel_order == "columns" and values.ndim > 2:
        values = values.transpose(0, *range(values.ndim - 1, 0, -1))
    values = as_matrix(values, label)
    count = values.shape[1]
    chosen = Columns(label, count, stored_names(arrays, dims[-1] if dims else None, count, label))
    chosen.drop(options, wanted)
    chosen.keep(wanted)
    if chosen.kept != list(range(count)):
        values = values.take(chosen.kept, axis=1)
    return Cells(chosen, values, "array", stream=list(_SPLITS).index(_role(key) or "train"))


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


def _numeric(arrays: Arrays) -> list[str]:
    return [
        key for key, each in arrays.items() if each.dtype != OPAQUE and each.dtype.kind not in "SU"
    ]


def _examples(arrays: Arrays) -> list[str]:
    """Return the names of the arrays that could be examples rather than labels or settings."""
    keys = [key for key in _numeric(arrays) if not any(map(_LABEL_WORD.fullmatch, _words(key)))]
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
    if not _numeric(arrays):
        raise InputError(
            f"{name} holds no arrays of numbers. Text, cells and structs are not read."
        )
    listing = ", ".join(f"{key} {stored.shape}" for key, stored in list(arrays.items())[:20])
    example = next(iter(matches or keys or arrays))
    raise (InputError if matches else MissingSplitError)(
        f"{name} has {'more than one' if matches else 'no'} {wanted!r} split. It holds {listing}. "
        f"Choose one, as in {passing('split', example, shlex.quote(example))}."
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
            f"of units in one, as in {passing('width', by_last)}."
        )
    if width is None and len(shape) == 2 and shape[1] > max(1024, shape[0]):
        raise InputError(
            f"{name} has shape {shape}. If each column is an example, pass "
            f"{passing('width', shape[0])}; if each row is, pass {passing('width', shape[1])}."
        )
    return values
