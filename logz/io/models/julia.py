"""The HDF5 files of RestrictedBoltzmannMachines.jl, whose axes h5py sees in reverse."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.extras import account_for
from logz.io.models.units import uncentred
from logz.io.parsing.stored import Arrays, read_parameter, read_text
from logz.models.rbm.model import RBM, surely_binary

_VERSION, _CORE = "rbm_hdf5_file_format_version", ("weights", "visible_par", "hidden_par")
_OFFSETS, _SCALES = ("offset_v", "offset_h"), ("scale_v", "scale_h")
_TYPES = {"RBM": (), "CenteredRBM": _OFFSETS, "StandardizedRBM": (*_OFFSETS, *_SCALES)}
# Our kind for each of theirs, and the number of parameters that a unit has.
_BOTH = {"Binary": ("binary", 1), "Spin": ("spin", 1), "Gaussian": ("gaussian", 2)}
_VISIBLE = _BOTH | {"Potts": ("potts", 1), "PottsGumbel": ("potts", 1)}
_HIDDEN = _BOTH | dict.fromkeys(("dReLU", "pReLU", "xReLU"), ("drelu", 4))
_HIDDEN["nsReLU"] = "drelu", 3
_WORDS: dict[str, Any] = {
    _VERSION: {"1.0.0": None},
    "rbm_type": _TYPES,
    "visible_type": _VISIBLE,
    "hidden_type": _HIDDEN,
}


def is_julia(arrays: Arrays) -> bool:
    """Say whether a file has that package's layout."""
    return {_VERSION, *_CORE} <= arrays.keys()


def from_julia(arrays: Arrays, ignored: Collection[str]) -> RBM:
    """Return the model, with layers of several dimensions flattened, and offsets folded in."""
    _, form, of_visible, of_hidden = (_word(arrays, key) for key in _WORDS)
    if missing := [key for key in _TYPES[form] if key not in arrays]:
        raise InputError(f"it is a {form}, but has no {missing[0]}.")
    account_for(arrays, (*_WORDS, *_CORE, *_TYPES[form]), ignored)
    (visible, per_visible), (hidden, per_hidden) = _VISIBLE[of_visible], _HIDDEN[of_hidden]
    below, above = (arrays[key].shape[:-1] for key in _CORE[1:])
    wanted = {
        "weights": above + below,
        "visible_par": (*below, per_visible),
        "hidden_par": (*above, per_hidden),
    }
    wanted |= {key: below if key.endswith("v") else above for key in _TYPES[form]}
    if any(arrays[key].shape != shape for key, shape in wanted.items()) or len(below) < 1 + (
        visible == "potts"
    ):
        shapes = ", ".join(f"{key} {arrays[key].shape}" for key in wanted)
        raise InputError(
            f"{shapes} are not the shapes of a {of_visible} × {of_hidden} {form} of "
            "RestrictedBoltzmannMachines.jl."
        )
    values = {key: read_parameter(arrays[key], key) for key in wanted}
    sites = (-1, below[-1]) if visible == "potts" else (-1,)
    weights = np.moveaxis(values["weights"].reshape(math.prod(above), *sites), 0, -1)
    found: dict[str, Any] = {"weights": weights}
    found |= _layer("visible", of_visible, values["visible_par"].reshape(*sites, per_visible))
    found |= _layer("hidden", of_hidden, values["hidden_par"].reshape(-1, per_hidden))
    if "scale_v" in values:
        if not (values["scale_v"].all() and values["scale_h"].all()):
            raise InputError("its scale_v or scale_h has a 0.")
        weights = (
            weights.astype(float) / values["scale_v"].reshape(*sites, 1) / values["scale_h"].ravel()
        )
    if "offset_v" in values:
        offsets = values["offset_v"].reshape(sites), values["offset_h"].ravel()
        found |= uncentred(weights, found["visible_bias"], found["hidden_bias"], *offsets)
    return surely_binary(RBM(**found, visible=visible, hidden=hidden))


def _word(arrays: Arrays, key: str) -> str:
    known = _WORDS[key]
    word = "".join(read_text(arrays[key], key)) if key in arrays else "missing"
    if word == "ReLU":
        raise InputError(
            f"its {key} is ReLU. Such a unit is never negative, and logz has no layer of that "
            "kind: a dReLU unit would need an infinite precision below 0."
        )
    if word not in known:
        raise InputError(
            f"its {key} is {word}, but of RestrictedBoltzmannMachines.jl's files logz reads only "
            f"those with {', '.join(known)}."
        )
    return word


def _layer(side: str, kind: str, parameters: np.ndarray) -> dict[str, Any]:
    """Return a layer's parameters under our names.

    A dReLU unit has the potential ``|γ±| u² / 2 − θ± u`` on the two sides of 0. A pReLU unit has
    ``θ± = θ ± Δ / (1 ± η)`` and ``γ± = γ / (1 ± η)``. An xReLU unit stores ξ, where
    ``η = ξ / (1 + |ξ|)``, and an nsReLU unit is an xReLU unit with γ = 1.
    """
    theta, *rest = np.moveaxis(parameters, -1, 0)
    if not kind.endswith("ReLU"):
        return {f"{side}_bias": theta} | {f"{side}_precision": abs(gamma) for gamma in rest}
    theta, *rest = np.moveaxis(parameters, -1, 0).astype(np.float64)
    if kind == "dReLU":
        thetas, gammas = np.array([theta, rest[0]]), np.array(rest[1:])
    else:
        gamma, delta, eta = (np.ones_like(theta), *rest) if kind == "nsReLU" else rest
        signs = np.array([[1], [-1]])
        sides = 1 + signs * (eta if kind == "pReLU" else eta / (1 + abs(eta)))
        thetas, gammas = theta + signs * delta / sides, gamma / sides
    return {
        "hidden_bias": thetas.mean(axis=0),
        "hidden_kink": (thetas[0] - thetas[1]) / 2,
        "hidden_precision": abs(gammas),
    }
