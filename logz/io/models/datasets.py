"""A model as the variables of a Dataset: in its own file, a run or a sweep."""

from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from logz.diagnostics import InputError
from logz.io.models.extras import account_for
from logz.io.parsing.stored import Arrays, Stored
from logz.models.rbm.model import AXES, RBM, surely_binary
from logz.rows.columns import Names, names_of

COLUMNS = "columns"


def as_dataset(rbm: RBM) -> xr.Dataset:
    """Return what a model's file holds."""
    variables = {
        name: (
            AXES[name].split(),
            values.astype(np.promote_types(values.dtype, np.float32)),  # netCDF has no float16
            {"long_name": name.replace("_", " ")},
        )
        for name, values in rbm.parameters().items()
    }
    return xr.Dataset(variables | columns_variable(rbm.columns))


def columns_variable(columns: Names | None) -> dict[str, Any]:
    """Return the variable that names the visible units, or none."""
    about = {"long_name": "name of the data's column"}
    return {} if columns is None else {COLUMNS: ("visible", np.array(columns), about)}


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
        stated = account_for(Arrays("xarray", arrays, dataset.attrs), [*AXES, COLUMNS], ignored)
    except InputError as error:
        raise InputError(f"Cannot load a model from the Dataset: {error}") from None
    return surely_binary(rbm) if stated else rbm


def _model(dataset: xr.Dataset, prefix: str) -> RBM:
    names = [prefix + name for name in AXES]
    if missing := [name for name in names if name not in dataset]:
        raise InputError(f"The Dataset holds no model: it has no {missing[0]}.")
    if set(dataset[names[0]].dims) != {"visible", "hidden"}:
        raise InputError("The weights must have the dimensions visible and hidden.")
    arrays = [dataset[name].transpose(..., "hidden", missing_dims="ignore") for name in names]
    columns = dataset[COLUMNS].values.tolist() if COLUMNS in dataset else names_of(arrays[0].T)
    return RBM(*(array.values for array in arrays), columns=columns)
