"""Tell which axes of a stored Potts RBM are its sites, its states and its hidden units.

Exchanging the sites and the states gives another valid model, with another log Z. So the shapes
alone seldom settle them.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.units import alphabet_from
from logz.io.parsing.stored import Arrays, read_array, read_parameter
from logz.rows.columns import ALPHABETS
from logz.rows.units import MAX_STATES

Order = tuple[str, ...]
SITE_FIRST: Order = "site", "state", "hidden"
STATE_FIRST: Order = "state", "site", "hidden"
_ORDERS = SITE_FIRST, STATE_FIRST, ("hidden", "site", "state"), ("hidden", "state", "site")
_AXIS_NAMES = {
    "site": "(visible|site|position|column)s?",
    "state": "(state|colou?r|letter|label)s?|q|alphabet",
}
_STATE_COUNTS = "n_states", "num_states"
_LONGEST_ALPHABET = 26  # an axis that is no longer could well be the states


class Potts(NamedTuple):
    """A Potts model's arrays in logz's order, and what else its file says about them."""

    linear: list[np.ndarray]
    alphabet: Any
    site_axis: str | None
    used: list[str]


def read_potts(
    arrays: Arrays, core: tuple[str, str, str], usual: Order | None = None, certain: bool = False
) -> Potts:
    """Read the weights as site × state × hidden, the biases to match, and any alphabet.

    The axes are settled by their names, an alphabet, a count of the states, or the format. Failing
    those, the usual order is accepted only if it gives more sites than states. Where no order is
    usual, the sites must come first, and be too many for an alphabet.

    Parameters
    ----------
    arrays : Arrays
    core : tuple of str
        The names of the weights, the visible bias and the hidden bias.
    usual : tuple of str, optional
        The order that goes with these names or this layout, if one does.
    certain : bool
        Whether the format guarantees that order.
    """
    weights, visible, hidden = (arrays[name] for name in core)
    named = [_role(dim, hidden.dims) for dim in weights.dims] or [None] * 3
    state_axis = dict(zip(named, weights.dims, strict=False)).get("state", "")
    labels = [key for key in ("alphabet", state_axis) if key in arrays]
    labels = [key for key in labels if key == "alphabet" or arrays[key].dtype.kind in "SU"][:1]
    alphabet: Any = alphabet_from(read_array(arrays[labels[0]], labels[0])) if labels else None
    alphabet = ALPHABETS.get(alphabet, alphabet) if isinstance(alphabet, str) else alphabet
    counted = [key for key in _STATE_COUNTS if key in arrays]
    counts = {*(n for key in counted for n in read_parameter(arrays[key], key).flat)}
    if labels and len(arrays[labels[0]].shape) < 2:
        counts.add(len(alphabet))

    def fits(order: Order) -> bool:
        sizes = dict(zip(order, weights.shape, strict=True))
        return (
            visible.shape == tuple(sizes[axis] for axis in order if axis != "hidden")
            and np.prod(hidden.shape) == max(hidden.shape, default=1) == sizes["hidden"]
            and 2 <= sizes["state"] <= MAX_STATES
            and counts <= {sizes["state"]}
            and all(own in (None, axis) for own, axis in zip(named, order, strict=True))
        )

    orders = [order for order in ([usual] if certain and usual else _ORDERS) if fits(order)]
    shapes = ", ".join(f"{name} {arrays[name].shape}" for name in core)
    if not orders:
        stated = "".join(f", or with its {key}" for key in [*labels, *counted])
        raise InputError(
            f"the shapes of a Potts model's weights and biases clash with each other{stated}: "
            f"{shapes}. They are (site, state, hidden), (site, state) and (hidden,), with 2 to "
            f"{MAX_STATES} states."
        )
    order = orders[0] if len(orders) == 1 else _by_convention(orders, weights.shape, usual, shapes)
    matrix, bias, hidden_bias = (read_parameter(arrays[name], name) for name in core)
    linear = [
        matrix.transpose([order.index(axis) for axis in SITE_FIRST]),
        bias if order.index("site") < order.index("state") else bias.T,
        hidden_bias.ravel(),
    ]
    site_axis = weights.dims[order.index("site")] if weights.dims else None
    return Potts(linear, alphabet, site_axis, [*labels, *counted])


def _role(dim: str, of_hidden_bias: tuple[str, ...]) -> str | None:
    """Return what an axis is by its name, if the name says."""
    if dim in of_hidden_bias:
        return "hidden"
    word = dim.rpartition("/")[2].lower()
    return next((role for role, names in _AXIS_NAMES.items() if re.fullmatch(names, word)), None)


def _by_convention(
    orders: list[Order], shape: tuple[int, ...], usual: Order | None, shapes: str
) -> Order:
    """Choose the usual order if the sizes speak for it, and refuse otherwise."""
    readings = {order: dict(zip(order, shape, strict=True)) for order in orders}
    sizes = readings.get(usual or SITE_FIRST)
    if sizes and sizes["site"] > max(sizes["state"], 0 if usual else _LONGEST_ALPHABET):
        return usual or SITE_FIRST
    ways = ", or ".join(
        f"({', '.join(order)}) for {each['site']} sites of {each['state']} states"
        for order, each in readings.items()
    )
    remedy = "Save the number of states beside them, as n_states"
    if len({each["state"] for each in readings.values()}) < len(readings):
        remedy = (
            "Put the weights in the order (site, state, hidden) and the visible bias as (site, "
            "state), and save logz.RBM(weights, visible_bias, hidden_bias, visible='potts') with "
            "logz.save_model"
        )
    raise InputError(f"the axes of {shapes} may be {ways}. {remedy}.")
