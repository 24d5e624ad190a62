"""Read a run's chain log back as records. Its user may have sliced or edited it in xarray."""

import json
from collections.abc import Sequence

import numpy as np
import xarray as xr

from logz.diagnostics import InputError
from logz.observers.base import Observer
from logz.samplers.record import FIELDS, Record

_BLOCK, _BLOCK_BYTES = 1000, 2**25
_WHOLE = "Filter the whole run, and select from the result."


class Replay:
    """The records that some observers need, up to the run's last step, in blocks of steps."""

    def __init__(self, run: xr.Dataset, observers: Sequence[Observer]) -> None:
        stored = {kind for kind in FIELDS if run.sizes.get(f"{kind}_step")}
        for observer in observers:
            if missing := [kind for kind in observer.needs if kind not in stored]:
                raise InputError(
                    f"{type(observer).__name__} needs {missing[0]!r} records, but this run has "
                    f"{', '.join(sorted(stored)) or 'no chain log'}. Train with chain_log on and "
                    "with observers that need them, or choose other observers."
                )
        kinds = sorted(stored & {"data", *(kind for each in observers for kind in each.needs)})
        self.shown = _pace(run, "step")
        self.paces = {kind: _pace(run, f"{kind}_step") for kind in kinds}
        self.fields = {kind: _fields(run, kind, "population" in stored) for kind in kinds}
        steps = np.unique(np.concatenate([self.shown, *self.paces.values()]))
        steps = steps[steps <= self.shown[-1]]
        self._check_changes(observers, steps, "updates" in _settings(run))
        size = _BLOCK_BYTES // (32 * (run.sizes.get("rung", 0) + 4) ** 2)  # the smoother's pairs
        size = min(max(size, 20), _BLOCK)
        self.blocks = [steps[start : start + size] for start in range(0, len(steps), size)]

    def records(self, steps: np.ndarray) -> list[Record]:
        """Return the records of one block."""
        records = {step: Record(step) for step in steps.tolist()}
        for kind, pace in self.paces.items():
            rows = slice(pace.searchsorted(steps[0]), pace.searchsorted(steps[-1], "right"))
            if rows.start == rows.stop:
                continue
            columns = {name: each[rows].values for name, each in self.fields[kind].items()}
            if kind == "ladder":
                columns["id"] = columns["id"].astype(np.float32)  # the observers key on its bytes
                _check_rungs(columns["beta"], columns["id"])
            for step, *values in zip(pace[rows].tolist(), *columns.values(), strict=True):
                fields = dict(zip(columns, values, strict=True))
                if kind == "ladder" and np.isnan(fields["beta"][-1]):
                    rungs = np.isnan(fields["beta"]).argmax()
                    fields = {name: v[:rungs] if v.ndim else v for name, v in fields.items()}
                records[step][kind] = fields
        return list(records.values())

    def _check_changes(self, observers: Sequence[Observer], steps: np.ndarray, dense: bool) -> None:
        """Refuse changes that no longer add up. A `dense` run, of `train`, had each step from 0."""
        if "population" in self.paces and self.paces["population"][0] != (0 if dense else steps[0]):
            raise InputError(
                f"Population records are changes, so their start cannot be cut off. {_WHOLE}"
            )
        every = [self.paces[kind] for kind in ("ladder", "probe") if kind in self.paces]
        if dense and any((np.diff(pace) > 1).any() for pace in every):
            for observer in observers:
                if type(observer).observe_change is not Observer.observe_change:
                    raise InputError(
                        f"{type(observer).__name__} adds up changes, so no step can be left out. "
                        + _WHOLE
                    )


def _settings(run: xr.Dataset) -> dict[str, object]:
    return json.loads(run.attrs.get("settings", "{}"))


def _pace(run: xr.Dataset, name: str) -> np.ndarray:
    # Without its coordinate, xarray would number a dimension 0, 1, 2, ...
    steps = np.atleast_1d(run[name]) if name in run.variables else np.zeros(0)
    if not len(steps) or not (np.diff(steps) > 0).all():
        raise InputError(f"This run's {name} is missing, empty or out of order. {_WHOLE}")
    return steps


def _fields(run: xr.Dataset, kind: str, averaged: bool) -> dict[str, xr.Variable]:
    """Return the variables of one kind of record, with their axes in the observers' order."""
    fields = {}
    for field, (axes, _) in FIELDS[kind].items():
        name, dims = f"{kind}_{field}", (f"{kind}_step", *axes.split())
        if name not in run:
            unmade = kind == "scout" and field.endswith("_averaged") and not averaged
            if unmade or field.startswith("valid"):
                continue
            raise InputError(f"This run lacks the variable {name}. {_WHOLE}")
        variable = run.variables[name]
        if set(variable.dims) != set(dims):
            raise InputError(f"{name} has the dimensions {variable.dims}, not {dims}. {_WHOLE}")
        fields[field] = variable if variable.dims == dims else variable.transpose(*dims)
    return fields


def _check_rungs(betas: np.ndarray, ids: np.ndarray) -> None:
    """Refuse a part of a ladder, whose hottest rung would pass for the reference."""
    counts = np.isfinite(betas).sum(axis=1)
    ends = (betas[:, 0] == 1) & (np.fmin.reduce(betas, axis=1) == 0)
    if not (ends & (np.fmax.reduce(ids, axis=1) == counts - 1)).all():
        raise InputError(f"The ladder must keep all its rungs, from β = 1 down to 0. {_WHOLE}")
