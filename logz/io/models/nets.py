"""A deep belief net as a Dataset: each layer as a model's file has it, under a prefix."""

import json
from itertools import count, takewhile

import xarray as xr

from logz.io.models.audits import with_stored
from logz.io.models.datasets import as_dataset, from_dataset
from logz.models.dbn.model import DBN
from logz.models.families import family_of

NET = "net"  # the kind of file
TOP = "top"  # the folder of the top RBM's run, within a net's own


def net_as_dataset(net: DBN) -> xr.Dataset:
    """Return what a net's file holds."""
    whole = xr.Dataset() if net.history is None else net.history.drop_attrs(deep=False)
    for number, layer in enumerate(map(as_dataset, net.layers)):
        whole = whole.merge(layer.rename({n: f"layer{number}_{n}" for n in (*layer, *layer.dims)}))
    if net.log_z is not None:
        about = {"long_name": "log Z of the top RBM", "of": family_of(net).checksum(net)}
        whole["log_z"] = (), net.log_z, about
        whole["log_z_sd"] = (), net.log_z_sd, {"long_name": "sd of log_z"}
    return whole.assign_attrs(warnings=json.dumps(net.warnings))


def net_from_dataset(whole: xr.Dataset) -> DBN:
    """Return the net in such a Dataset."""
    layers = []
    for prefix in takewhile(lambda p: f"{p}weights" in whole, (f"layer{n}_" for n in count())):
        layer = whole[[name for name in whole if str(name).startswith(prefix)]]
        names = {name: str(name).removeprefix(prefix) for name in (*layer, *layer.dims)}
        layers.append(from_dataset(layer.rename(names)))
    tracked = [name for name in whole if "eval_step" in whole[name].dims]
    history = whole[tracked].drop_attrs(deep=False) if tracked else None
    return with_stored(DBN(layers, history=history), whole)
