"""A model as the variables of a Dataset: in its own file, a run or a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from logz.diagnostics import InputError
from logz.io.models.units import alphabet_from
from logz.models.base import Model, parameters_of
from logz.models.families import axes_of, family_named, family_of, registered
from logz.models.family import Family
from logz.rows.columns import names_of
from logz.settings import DEFAULT_FAMILY

COLUMNS, ALPHABET, FAMILY = "columns", "alphabet", "family"


def as_dataset(model: Model) -> xr.Dataset:
    """Return what a model's file holds."""
    return xr.Dataset(parameter_variables(model) | descriptions(model))


def parameter_variables(model: Model, prefix: str = "", of: str = "") -> dict[str, Any]:
    """Return the parameters. The words `of` end each one's long name."""
    axes = axes_of(model)
    return {
        prefix + name: (
            axes[name].split(),
            values.astype(
                np.promote_types(values.dtype, np.float32), copy=False
            ),  # no float16 in netCDF
            {"long_name": name.replace("_", " ") + of},
        )
        for name, values in parameters_of(model).items()
    }


def kind_variables(model: Model) -> dict[str, Any]:
    """Return the texts that say which kind of model it is. A binary RBM needs none."""
    family = family_of(model)
    named = {} if family.name == DEFAULT_FAMILY else {FAMILY: family.name}
    texts = named | family.labels(model)
    return {name: ((), text, {"long_name": name.replace("_", " ")}) for name, text in texts.items()}


def descriptions(model: Model) -> dict[str, Any]:
    """Return those texts, the arrays that training leaves alone, and the names of its parts."""
    found, visible = kind_variables(model), (family := family_of(model)).visible(model)
    for name, values in family.fixed_arrays(model).items():
        found[name] = family.fixed[name].split(), values, {"long_name": name}
    if visible.columns is not None:
        about = {"long_name": "name of the data's column"}
        found[COLUMNS] = "visible", np.array(visible.columns), about
    alphabet, about = visible.units.alphabet, {"long_name": "label of the state"}
    if isinstance(alphabet, str):
        found[ALPHABET] = "state", np.array([*alphabet]), about
    elif alphabet:
        padded = [[*site, *[""] * (visible.units.states - len(site))] for site in alphabet]
        found[ALPHABET] = ("visible", "state"), np.array(padded), about
    return found


def model_variables(dataset: xr.Dataset) -> list[str]:
    """Return the names of the variables that make up its model, or none if it holds none."""
    name = dataset[FAMILY].item() if FAMILY in dataset else DEFAULT_FAMILY
    if not (family := next((each for each in registered() if each.name == name), None)):
        return []
    arrays = [name for name in family.axes(_labels(dataset, family)) if name in dataset]
    others = FAMILY, *family.label_names, *family.fixed, COLUMNS, ALPHABET
    return arrays and arrays + [name for name in others if name in dataset]


def from_dataset(
    dataset: xr.Dataset, prefix: str = "", labels: Mapping[str, str] | None = None
) -> Any:
    """Return the model whose variables start with `prefix`. `labels` replace the Dataset's own."""
    family = family_named(dataset[FAMILY].item()) if FAMILY in dataset else family_named()
    labels = _labels(dataset, family) if labels is None else labels
    arrays = {}
    for name, axes in family.axes(labels).items():
        if prefix + name in dataset:
            if set((array := dataset[prefix + name]).dims) != set(dims := axes.split()):
                raise InputError(f"The {name} must have the dimensions {' and '.join(dims)}.")
            arrays[name] = array.transpose(*dims)
        elif name not in family.optional:
            raise InputError(f"The Dataset holds no model: it has no {prefix}{name}.")
    for name in family.fixed.keys() & dataset.variables.keys():
        arrays[name] = dataset[name].transpose(*family.fixed[name].split())
    model = family.build({name: each.values for name, each in arrays.items()}, labels)
    columns, alphabet = None, None
    if COLUMNS in dataset:
        columns = dataset[COLUMNS].values.tolist()
    elif "visible" in dataset.indexes:
        columns = names_of(dataset["visible"].expand_dims("row"))
    if ALPHABET in dataset:
        alphabet = alphabet_from(dataset[ALPHABET].transpose(..., "state").values)
    return family.named(model, columns, alphabet)


def _labels(dataset: xr.Dataset, family: Family) -> dict[str, str]:
    return {name: dataset[name].item() for name in family.label_names if name in dataset}
