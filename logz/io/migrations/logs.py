"""Chain logs of earlier formats, as today's observers read them. The files stay as they are."""

import json
from typing import Any

import numpy as np
import xarray as xr

from logz.io.migrations import islands

# The fields that some stored records lack, and what they then were.
_DEFAULTS: dict[str, dict[str, float]] = {
    "data": {"levels": 2, "rounding": 3e-7},
    "trajectory": {"borrowed": 0},
    "probe": {"usual_spread": 0.0, "constant": 0.0},
}
# The numbers that format 2's records gave the kinds of unit.
_KINDS = {
    "visible_type": ("binary", "spin", "potts", "gaussian"),
    "hidden_type": ("binary", "spin", "gaussian", "drelu"),
}


def current_log(run: xr.Dataset) -> xr.Dataset:
    """Return a run with the records and the observers of today's tracking."""
    for old, new in islands.KINDS.items():
        if run.sizes.get(f"{old}_step"):
            run = _with_successor(run, old, new)
    for kind, defaults in _DEFAULTS.items():
        if count := run.sizes.get(time := f"{kind}_step"):
            blank = xr.DataArray(np.full(count, np.nan), dims=time)
            names = {f"{kind}_{field}": value for field, value in defaults.items()}
            run = run.assign({n: run.get(n, blank).fillna(value) for n, value in names.items()})
    if "model_kinds" in run and "visible_type" not in run:
        numbers = run["model_kinds"].transpose("layer", ...).values[:, 0].astype(int)
        run = run.assign({name: _KINDS[name][n] for name, n in zip(_KINDS, numbers, strict=True)})
    described = islands.observers(json.loads(run.attrs.get("observers", "[]")))
    return run.assign_attrs(observers=json.dumps(described))


def current_record(record: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the same for the record of one step."""
    current = {kind: dict(fields) for kind, fields in record.items() if kind not in islands.KINDS}
    for old in record.keys() & islands.KINDS.keys():
        series = islands.records(old, {n: np.asarray(v)[None] for n, v in record[old].items()})
        current.setdefault(islands.KINDS[old], {name: each[0] for name, each in series.items()})
    for kind in current.keys() & _DEFAULTS.keys():
        for field, value in _DEFAULTS[kind].items():
            if np.isnan(current[kind].get(field, np.nan)):
                current[kind][field] = value
    for suffix in "", "_averaged":
        current.get("model", {}).pop(f"kinds{suffix}", None)
    return current


def _with_successor(run: xr.Dataset, old: str, new: str) -> xr.Dataset:
    """Put records of the islands before those that today's tracking has added since."""
    time = f"{new}_step"
    found = islands.records(old, {n: v.values for n, v in _fields(run, old).items()})
    steps = {time: run[f"{old}_step"].values}
    table = xr.Dataset({f"{new}_{n}": (time, values) for n, values in found.items()}, steps)
    if time in run.dims:
        later = run[[f"{new}_{name}" for name in _fields(run, new)]]
        table = xr.concat([table.sel({time: table[time] < later[time][0].item()}), later], time)
    return run.drop_dims(time, errors="ignore").assign(table.data_vars)


def _fields(run: xr.Dataset, kind: str) -> dict[str, xr.DataArray]:
    time = f"{kind}_step"
    return {
        str(name).removeprefix(f"{kind}_"): each.transpose(time, ...)
        for name, each in run.items()
        if time in each.dims
    }
