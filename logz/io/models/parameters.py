"""Find an RBM among the named arrays of a file, without guessing."""

import math
import re
from collections.abc import Collection

import numpy as np

from logz.diagnostics import InputError, option
from logz.io.models.extras import account_for, is_harmless, is_ignored
from logz.io.models.julia import from_julia, is_julia
from logz.io.parsing.stored import Arrays, Stored, stored_names
from logz.models.rbm.model import RBM, surely_binary
from logz.rows import check_size

# Names are compared in lower case, without their groups or underscores at the end.
_VISIBLE_FIRST = {"vishid"}
_HIDDEN_FIRST = {"components", "hidvis"}
_WEIGHTS = _VISIBLE_FIRST | _HIDDEN_FIRST | {"w", "weight", "weights", "weight_matrix"}
_BIASES = [  # visible, hidden
    ("visible_bias", "hidden_bias"),
    ("visible_biases", "hidden_biases"),
    ("intercept_visible", "intercept_hidden"),
    ("visbiases", "hidbiases"),
    ("visbias", "hidbias"),
    ("vbias", "hbias"),
    ("v_bias", "h_bias"),
    ("bv", "bh"),
    ("b_v", "b_h"),
    ("b", "c"),
    ("a", "b"),
]


def find_model(arrays: Arrays, ignored: Collection[str], visible_first: bool = False) -> RBM:
    """Build the one RBM that the arrays describe. `visible_first` is a format's own promise."""
    arrays = from_julia(arrays) if is_julia(arrays) else arrays
    names = [key for key in arrays if not is_ignored(key, ignored)]
    weights, visible, hidden = _find_names(
        names, [k for k in names if not is_harmless(k, arrays[k])]
    )
    stated = account_for(arrays, (weights, visible, hidden), ignored)
    sizes = tuple(math.prod(arrays[name].shape) for name in (visible, hidden))
    vectors = all(sum(n != 1 for n in arrays[name].shape) <= 1 for name in (visible, hidden))
    # Whether the weights are hidden × visible, as far as the shapes and the names allow.
    options = {
        flip for flip in (False, True) if arrays[weights].shape == sizes[:: -1 if flip else 1]
    }
    labels = arrays[visible].dims + arrays[hidden].dims
    if len(set(labels)) == 2 and set(arrays[weights].dims) == set(labels):
        options &= {arrays[weights].dims != labels}
    elif visible_first or _simple(weights) in _VISIBLE_FIRST | _HIDDEN_FIRST:
        options &= {_simple(weights) in _HIDDEN_FIRST}
    if not options or not vectors:
        shapes = ", ".join(f"{name} {arrays[name].shape}" for name in (weights, visible, hidden))
        raise InputError(
            f"the shapes of the weights, visible bias and hidden bias clash: {shapes}."
        )
    matrix, *biases = (_values(arrays[name], name) for name in (weights, visible, hidden))
    if len(options) == 2 and not np.array_equal(matrix, matrix.T):
        raise InputError(
            f"{weights} is square, and its name does not say which axis is visible. Name it "
            "vishid (visible × hidden) or hidvis (hidden × visible), or build a logz.RBM yourself."
        )
    kept = Arrays(arrays.format, {key: arrays[key] for key in names})
    columns = stored_names(kept, next(iter(arrays[visible].dims), None), sizes[0], "its columns")
    matrix = matrix.T if options == {True} else matrix
    rbm = RBM(matrix, biases[0].ravel(), biases[1].ravel(), columns=columns)
    # scikit-learn's names, too, say that the units are 0/1.
    return surely_binary(rbm) if stated or _simple(visible) == "intercept_visible" else rbm


def _values(stored: Stored, name: str) -> np.ndarray:
    """Read an array, once its type and size are known to be sane."""
    if stored.dtype.kind not in "fiu":
        raise InputError(f"{name} is not an array of real numbers (nothing is ever unpickled).")
    check_size(math.prod(stored.shape) * stored.dtype.itemsize, name)
    values = np.asarray(stored.read())
    if values.dtype.kind not in "fiu":  # MATLAB's complex and sparse arrays show only now
        raise InputError(f"{name} is not a dense array of real numbers.")
    if np.isnan(values).any():
        place = ", ".join(map(str, np.argwhere(np.isnan(values))[0]))
        raise InputError(
            f"{name}[{place}] is NaN, or is marked as missing. Save the model again; if training "
            "diverged, lower the learning rate."
        )
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _simple(name: str) -> str:
    """Reduce a name to the form in which it is compared."""
    return re.split(r"[/.]", name)[-1].lower().rstrip("_")


def _find_names(present: Collection[str], names: Collection[str]) -> tuple[str, str, str]:
    """Pick the weights, the visible bias and the hidden bias from the `names` that could be."""
    weights = [name for name in names if _simple(name) in _WEIGHTS]
    biases = [(v, h) for v in names for h in names if (_simple(v), _simple(h)) in _BIASES]
    if len(weights) != 1 or len(biases) != 1:
        problem = "more than one way to read a model" if weights and biases else "no model"
        raise InputError(
            f"found {problem} among its arrays ({', '.join(sorted(present)[:20]) or 'none'}). "
            "Save just three, named weights, visible_bias and hidden_bias"
            + (f", or name the others in {option('ignore_arrays')}." if weights and biases else ".")
        )
    return weights[0], *biases[0]
