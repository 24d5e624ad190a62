"""A model as the variables of a Dataset: in its own file, a run or a sweep."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from logz.diagnostics import InputError
from logz.io.models.extras import account_for
from logz.io.models.units import alphabet_from, stated_kinds
from logz.io.parsing.stored import Arrays, Stored
from logz.models.rbm.coding import axes_of
from logz.models.rbm.model import RBM, axes_in, surely_binary
from logz.rows.columns import names_of

COLUMNS, ALPHABET, KINDS = "columns", "alphabet", ("visible_type", "hidden_type")
# Every variable that a model may have.
VARIABLES = *axes_of("gaussian", "drelu", True), COLUMNS, ALPHABET, *KINDS


def as_dataset(rbm: RBM) -> xr.Dataset:
    """Return what a model's file holds."""
    variables = {
        name: (
            axes_in(rbm)[name].split(),
            values.astype(np.promote_types(values.dtype, np.float32)),  # netCDF has no float16
            {"long_name": name.replace("_", " ")},
        )
        for name, values in rbm.parameters().items()
    }
    return xr.Dataset(variables | descriptions(rbm))


def descriptions(rbm: RBM) -> dict[str, Any]:
    """Return the variables that name its columns, its states, and its units unless binary."""
    found: dict[str, Any] = {}
    if rbm.columns is not None:
        found[COLUMNS] = (
            "visible",
            np.array(rbm.columns),
            {"long_name": "name of the data's column"},
        )
    if (kinds := (rbm.visible, rbm.hidden)) != ("binary", "binary"):
        found |= {
            n: ((), kind, {"long_name": "kind of unit"})
            for n, kind in zip(KINDS, kinds, strict=True)
        }
    about = {"long_name": "label of the state"}
    if isinstance(rbm.alphabet, str):
        found[ALPHABET] = "state", np.array([*rbm.alphabet]), about
    elif rbm.alphabet:
        padded = [[*site, *[""] * (rbm.weights.shape[1] - len(site))] for site in rbm.alphabet]
        found[ALPHABET] = ("visible", "state"), np.array(padded), about
    return found


def from_dataset(dataset: xr.Dataset, prefix: str = "") -> RBM:
    """Return the model whose variables start with `prefix`, in a Dataset that logz made."""
    return surely_binary(_model(dataset, prefix))


def from_foreign_dataset(dataset: xr.Dataset, ignored: Collection[str]) -> RBM:
    """Return the model in someone's Dataset, which must be understood whole."""
    rbm = _model(dataset, "")
    arrays = {
        str(name): Stored(each.shape, each.dtype, each.to_numpy, tuple(map(str, each.dims)))
        for name, each in dataset.variables.items()
    }
    try:
        stated = account_for(
            Arrays("xarray", arrays, dataset.attrs),
            [*rbm.parameters(), COLUMNS, ALPHABET, *KINDS],
            ignored,
        )
    except InputError as error:
        raise InputError(f"Cannot load a model from the Dataset: {error}") from None
    return surely_binary(rbm) if stated or KINDS[0] in dataset else rbm


def _model(dataset: xr.Dataset, prefix: str) -> RBM:
    arrays = {name: dataset[name].item() for name in KINDS if name in dataset}
    visible, hidden = stated_kinds(arrays, "potts" if "state" in dataset.dims else "binary")
    axes = axes_of(visible, hidden, f"{prefix}constant" in dataset)
    if missing := [prefix + name for name in axes if prefix + name not in dataset]:
        raise InputError(f"The Dataset holds no model: it has no {missing[0]}.")
    if set(dataset[f"{prefix}weights"].dims) != set(dims := axes["weights"].split()):
        raise InputError(f"The weights must have the dimensions {' and '.join(dims)}.")
    order = "visible", "state", "side", ..., "hidden"
    found = {name: dataset[prefix + name].transpose(*order, missing_dims="ignore") for name in axes}
    columns = (
        dataset[COLUMNS].values.tolist() if COLUMNS in dataset else names_of(found["weights"].T)
    )
    alphabet = (
        alphabet_from(dataset[ALPHABET].transpose(..., "state").values)
        if ALPHABET in dataset
        else None
    )
    values: Any = {name: each.values for name, each in found.items()}
    return RBM(**values, visible=visible, hidden=hidden, alphabet=alphabet, columns=columns)
