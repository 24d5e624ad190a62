"""An RBM in a Dataset that logz did not make."""

from collections.abc import Collection

import xarray as xr

from logz.diagnostics import InputError
from logz.io.models.datasets import ALPHABET, COLUMNS, from_dataset
from logz.io.models.extras import account_for
from logz.io.models.units import stated_kinds
from logz.io.parsing.stored import Arrays, Stored
from logz.models.rbm.model import RBM

_KINDS = "visible_type", "hidden_type"


def from_foreign_dataset(dataset: xr.Dataset, ignored: Collection[str]) -> RBM:
    """Return the model in someone's Dataset, which must be understood whole."""
    words = {name: dataset[name].item() for name in _KINDS if name in dataset}
    kinds = stated_kinds(words, "potts" if "state" in dataset.dims else "binary")
    rbm = from_dataset(dataset, labels=dict(zip(_KINDS, kinds, strict=True)))
    arrays = {
        str(name): Stored(each.shape, each.dtype, each.to_numpy, tuple(map(str, each.dims)))
        for name, each in dataset.variables.items()
    }
    known = [*rbm.parameters(), COLUMNS, ALPHABET, *_KINDS]
    try:
        stated = account_for(Arrays("xarray", arrays, dataset.attrs), known, ignored)
    except InputError as error:
        raise InputError(f"Cannot load a model from the Dataset: {error}") from None
    if stated or _KINDS[0] in dataset or rbm.visible != "binary":
        return rbm
    return RBM(**rbm.parameters(), hidden=rbm.hidden, columns=rbm.columns)  # of unstated units
