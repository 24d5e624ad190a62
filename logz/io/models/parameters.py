"""Find an RBM among the named arrays of a file, without guessing."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from logz.diagnostics import InputError, option, worded
from logz.io.models.extras import account_for, is_harmless, is_ignored, simple_name
from logz.io.models.julia import from_julia, is_julia
from logz.io.models.potts import SITE_FIRST, Order, read_potts
from logz.io.models.units import stated_kinds, uncentred
from logz.io.parsing.stored import Arrays, read_parameter, read_text, stored_names
from logz.models.families import visible_of
from logz.models.rbm.coding import axes_of
from logz.models.rbm.model import RBM, surely_binary

# Names are compared in lower case, without their groups or underscores at the end.
_VISIBLE_FIRST = {"vishid"}
_HIDDEN_FIRST = {"components", "hidvis"}
WEIGHTS = _VISIBLE_FIRST | _HIDDEN_FIRST | {"w", "weight", "weights", "weight_matrix"}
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
_PYDEEP = "w", "bv", "bh", "ov", "oh"


def find_model(
    arrays: Arrays,
    ignored: Collection[str],
    visible_first: bool = False,
    usual: Order | None = None,
) -> RBM:
    """Build the one RBM that the arrays describe.

    `visible_first` says that the format guarantees logz's order of axes. `usual` is the order in
    which files of this layout mostly hold a Potts model's weights.
    """
    if is_julia(arrays):
        return from_julia(arrays, ignored)
    names = [key for key in arrays if not is_ignored(key, ignored)]
    core = _find_names(names, [k for k in names if not is_harmless(k, arrays[k])])
    words, rest = _units(arrays, ignored, core)
    offsets = [key for key in _PYDEEP[3:] if key in names]
    offsets = offsets if (*core, *offsets) == _PYDEEP and not rest else []
    if "logz_kind" in arrays.attrs and "constant" in names:  # only in our files is its sign known
        rest["constant"] = read_parameter(arrays["constant"], "constant").squeeze()
    kept = Arrays(arrays.format, {key: arrays[key] for key in names})
    used = [*core, *words, *offsets, *rest]
    if len(arrays[core[0]].shape) == 3 and rest.get("visible") == "potts":
        ours = tuple(map(simple_name, core)) == ("weights", "visible_bias", "hidden_bias")
        usual = SITE_FIRST if visible_first or ours else usual
        linear, rest["alphabet"], axis, about = read_potts(kept, core, usual, visible_first)
        stated = account_for(arrays, [*used, *about], ignored)
    else:
        stated = account_for(arrays, used, ignored)
        linear = _oriented(arrays, *core, visible_first)
        axis = next(iter(arrays[core[1]].dims), None)
    found: Any = dict(zip(("weights", "visible_bias", "hidden_bias"), linear, strict=True))
    if offsets:
        found = _from_pydeep(linear, [read_parameter(arrays[key], key).ravel() for key in offsets])
    rbm = RBM(**found, **rest, columns=stored_names(kept, axis, len(linear[1]), "its columns"))
    # scikit-learn's names, too, say that the units are 0/1.
    stated = stated or simple_name(core[1]) == "intercept_visible"
    return surely_binary(rbm) if stated or words else rbm


def with_units(model: Any, units: str | None) -> Any:
    """Return a model with the units that its user states: one kind, or the two layers' kinds."""
    if units is None:
        return model
    name, kinds = worded("units", "--model-units"), str(units).replace(" ", "").split(",")
    if len(kinds) > 2 or not {*kinds} <= {"binary", "spin"}:
        raise InputError(
            f"{name} must be binary or spin, or the visible and the hidden kind, as in "
            f"spin,binary; got {units!r:.60}."
        )
    visible, hidden = kinds[0], kinds[-1]
    if not visible_of(model).if_spins:
        own = visible_of(model).units.kind
        if (own, getattr(model, "hidden", own)) == (visible, hidden):
            return model
        raise InputError(f"The model's file states other units than {units}. Leave out {name}.")
    return RBM(**model.parameters(), visible=visible, hidden=hidden, columns=model.columns)


def _units(
    arrays: Arrays, ignored: Collection[str], core: tuple[str, str, str]
) -> tuple[list[str], dict[str, Any]]:
    """Return the names that state other units than binary, and the arguments of `RBM` for them.

    A real layer must have its precision under our name, since programs differ in its energy.
    """
    keys = [key for key in ("visible_type", "hidden_type") if not is_ignored(key, ignored)]
    words = {key: arrays.attrs[key] for key in keys if key in arrays.attrs}
    words |= {key: "".join(read_text(arrays[key], key)) for key in keys if key in arrays}
    potts = (len(arrays[core[0]].shape), len(arrays[core[1]].shape)) == (3, 2)
    try:
        visible, hidden = stated_kinds(words, "potts" if potts else "binary")
    except InputError:  # `account_for` knows more words, and has the remedy
        return [], {}
    needed = [*axes_of(visible, hidden)][3:]
    if (visible, hidden) == ("binary", "binary") or not all(key in arrays for key in needed):
        return [], {}
    rest: dict[str, Any] = {key: read_parameter(arrays[key], key).squeeze() for key in needed}
    return [*words, *rest], rest | {"visible": visible, "hidden": hidden}


def _from_pydeep(linear: list[np.ndarray], offsets: list[np.ndarray]) -> dict[str, Any]:
    """Fold in PyDeep's offsets, which its biases' terms have too."""
    if tuple(map(len, offsets)) != linear[0].shape:
        raise InputError("its offsets ov and oh do not have one value for each unit.")
    found = uncentred(*linear, *offsets)
    found["constant"] -= sum(
        bias.astype(float) @ each for bias, each in zip(linear[1:], offsets, strict=True)
    )
    return found


def _oriented(
    arrays: Arrays, weights: str, visible: str, hidden: str, visible_first: bool
) -> list[np.ndarray]:
    """Read a matrix of weights as visible × hidden, and both biases as vectors."""
    sizes = tuple(math.prod(arrays[name].shape) for name in (visible, hidden))
    vectors = all(sum(n != 1 for n in arrays[name].shape) <= 1 for name in (visible, hidden))
    # Whether the weights are hidden × visible, as far as the shapes and the names allow.
    options = {
        flip for flip in (False, True) if arrays[weights].shape == sizes[:: -1 if flip else 1]
    }
    labels = arrays[visible].dims + arrays[hidden].dims
    if len(set(labels)) == 2 and set(arrays[weights].dims) == set(labels):
        options &= {arrays[weights].dims != labels}
    elif visible_first or simple_name(weights) in _VISIBLE_FIRST | _HIDDEN_FIRST:
        options &= {simple_name(weights) in _HIDDEN_FIRST}
    if not options or not vectors:
        shapes = ", ".join(f"{name} {arrays[name].shape}" for name in (weights, visible, hidden))
        raise InputError(
            f"the shapes of the weights, visible bias and hidden bias clash: {shapes}."
        )
    matrix, *biases = (read_parameter(arrays[name], name) for name in (weights, visible, hidden))
    if len(options) == 2 and not np.array_equal(matrix, matrix.T):
        raise InputError(
            f"{weights} is square, and its name does not say which axis is visible. Name it "
            "vishid (visible × hidden) or hidvis (hidden × visible), or build a logz.RBM yourself."
        )
    return [matrix.T if options == {True} else matrix, biases[0].ravel(), biases[1].ravel()]


def _find_names(present: Collection[str], names: Collection[str]) -> tuple[str, str, str]:
    """Pick the weights, the visible bias and the hidden bias from the `names` that could be."""
    weights = [name for name in names if simple_name(name) in WEIGHTS]
    biases = [(v, h) for v in names for h in names if (simple_name(v), simple_name(h)) in _BIASES]
    if len(weights) != 1 or len(biases) != 1:
        problem = "more than one way to read a model" if weights and biases else "no model"
        remedy = (
            f"Name those that are no part of the model in {option('ignore_arrays')}"
            if weights and biases
            else "Rename the parameters to weights, visible_bias and hidden_bias, or for a "
            "pairwise model to couplings and any fields, and keep the rest"
        )
        raise InputError(
            f"found {problem} among its arrays ({', '.join(sorted(present)[:20]) or 'none'}). "
            f"{remedy}."
        )
    return weights[0], *biases[0]
