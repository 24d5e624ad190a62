"""Read a run's chain log back as records. Its user may have sliced or edited it in xarray."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from logz.diagnostics import InputError, passing, worded
from logz.io.models.datasets import from_dataset
from logz.models.base import Model
from logz.models.families import axes_of
from logz.observers.base import Observer
from logz.samplers.built_in import FIELDS
from logz.samplers.checked import stored_fields
from logz.samplers.data import Parameters, Scores, parameter_fields
from logz.samplers.record import Fields, Record
from logz.samplers.tempering import Tempering
from logz.tracking.presets import kinds_for, samplers_for

_BLOCK, _BLOCK_BYTES = 1000, 2**25
_WHOLE = "Filter the whole run, and select from the result."


class Replay:
    """The records that some observers need, up to the run's last step, in blocks of steps."""

    def __init__(self, run: xr.Dataset, observers: Sequence[Observer]) -> None:
        self.like = _first_model(run) if Parameters.kind in kinds_for(observers) else None
        axes = axes_of(self.like) if self.like else {}
        declared = FIELDS | {Parameters.kind: parameter_fields(axes)}
        declared |= {sampler.kind: stored_fields(sampler) for sampler in samplers_for(observers)}
        stored = {kind for kind in declared if run.sizes.get(f"{kind}_step")}
        for observer in observers:
            if missing := [kind for kind in observer.needs if kind not in stored]:
                tempering = passing("sampler", "apt")
                ladder = f" A ladder needs {tempering}." * (missing[0] == Tempering.kind)
                raise InputError(
                    f"{type(observer).__name__} needs {missing[0]!r} records, but this run has "
                    f"{', '.join(sorted(stored)) or 'no chain log'}. Train with "
                    f"{worded('chain_log on', '--chain-log')} and with observers that need them, "
                    f"or choose {worded('other observers', 'another --tracking')}.{ladder}"
                )
        kinds = sorted(stored & kinds_for(observers))
        self.shown = _pace(run, "step")
        self.paces = {kind: _pace(run, f"{kind}_step") for kind in kinds}
        self.fields = {kind: _fields(run, kind, declared[kind]) for kind in kinds}
        steps = np.unique(np.concatenate([self.shown, *self.paces.values()]))
        steps = steps[steps <= self.shown[-1]]
        self._check_changes(observers, steps, _settings(run))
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
            columns = _Stored(kind, {name: v[rows].values for name, v in self.fields[kind].items()})
            if kind == "ladder":
                columns["id"] = columns["id"].astype(np.float32)  # the observers key on its bytes
                _check_rungs(columns["beta"], columns["id"])
            for step, *values in zip(pace[rows].tolist(), *columns.values(), strict=True):
                fields = dict(zip(columns, values, strict=True))
                if kind == "ladder" and np.isnan(fields["beta"][-1]):
                    rungs = np.isnan(fields["beta"]).argmax()
                    fields = {name: v[:rungs] if v.ndim else v for name, v in fields.items()}
                records[step][kind] = _Stored(kind, fields)
                records[step].refined |= kind == Scores.kind  # that is how a run marks them
        for record in records.values():
            record.like = self.like
        return list(records.values())

    def _check_changes(
        self, observers: Sequence[Observer], steps: np.ndarray, settings: dict[str, object]
    ) -> None:
        """Refuse changes that no longer add up."""
        dense = "updates" in settings  # a run of `train`, which had each step from 0
        if "trajectory" in self.paces and self.paces["trajectory"][0] != (0 if dense else steps[0]):
            raise InputError(
                f"The trajectory records are changes, so their start cannot be cut off. {_WHOLE}"
            )
        gaps = {kind for kind, pace in self.paces.items() if dense and (np.diff(pace) > 1).any()}
        kept = settings.get("keep_ladder", True)
        lean = settings.get("tune") if kept is None else not kept
        for observer in observers:
            if type(observer).observe_change is Observer.observe_change:
                continue
            cause = f"{type(observer).__name__} adds up changes, so no step can be left out."
            if "ladder" in gaps and "ladder" in observer.needs:
                again = f"Train with {worded('keep_ladder on', '--keep-ladder')}."
                raise InputError(f"{cause} {again if lean else _WHOLE}")
            if "probe" in gaps:
                raise InputError(f"{cause} {_WHOLE}")


def _first_model(run: xr.Dataset) -> Model | None:
    """Return the first model that a run kept, unless it kept none or it was a user's own."""
    with suppress(InputError):
        if run.sizes.get("model_step"):
            return from_dataset(run.isel(model_step=0), "model_")
    return None


def _settings(run: xr.Dataset) -> dict[str, object]:
    return json.loads(run.attrs.get("settings", "{}"))


def _pace(run: xr.Dataset, name: str) -> np.ndarray:
    # Without its coordinate, xarray would number a dimension 0, 1, 2, ...
    steps = np.atleast_1d(run[name]) if name in run.variables else np.zeros(0)
    if not len(steps) or not (np.diff(steps) > 0).all():
        raise InputError(f"This run's {name} is missing, empty or out of order. {_WHOLE}")
    return steps


class _Stored(dict[str, Any]):
    """The fields that a run has. It may be older than some, which matters only if one is read."""

    def __init__(self, kind: str, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.kind = kind

    def __missing__(self, field: str) -> NoReturn:
        raise InputError(f"This run lacks the variable {self.kind}_{field}. {_WHOLE}")


def _fields(run: xr.Dataset, kind: str, declared: Fields) -> dict[str, xr.Variable]:
    """Return the variables of one kind of record, with their axes in the observers' order."""
    fields, time = {}, f"{kind}_step"
    for name, variable in run.variables.items():
        field = str(name).removeprefix(f"{kind}_")
        if field == name or name == time:
            continue
        if field in declared:
            dims = time, *declared[field][0].split()
            if set(variable.dims) != set(dims):
                raise InputError(f"{name} has the dimensions {variable.dims}, not {dims}. {_WHOLE}")
            fields[field] = variable if variable.dims == dims else variable.transpose(*dims)
        elif time in variable.dims:
            fields[field] = variable.transpose(time, ...)
    return fields


def _check_rungs(betas: np.ndarray, ids: np.ndarray) -> None:
    """Refuse a part of a ladder, whose hottest rung would pass for the reference."""
    counts = np.isfinite(betas).sum(axis=1)
    ends = (betas[:, 0] == 1) & (np.fmin.reduce(betas, axis=1) == 0)
    if not (ends & (np.fmax.reduce(ids, axis=1) == counts - 1)).all():
        raise InputError(f"The ladder must keep all its rungs, from β = 1 down to 0. {_WHOLE}")
