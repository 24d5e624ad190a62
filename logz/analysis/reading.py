"""The few figures of a result that most readers want."""

import json
import os
from typing import Any

import numpy as np
import xarray as xr

from logz.diagnostics import FLAGGED, Doubt, InputError
from logz.io.files import is_logz_file, read_dataset
from logz.io.models import load_model
from logz.io.paths import expanded
from logz.io.store import open_run
from logz.io.store.folder import SWEEP
from logz.models.families import family_of
from logz.models.family import TRACKED_BOUND

_MODELS = {"": "live", "_averaged": "averaged"}


def evaluations(run: Any) -> xr.Dataset:
    """Return a small Dataset with one dimension, ``step``, along the evaluations of a run.

    Parameters
    ----------
    run : xarray.Dataset, path or Tracker
        A tracked run, a tracker or its history, or what `filter_log` makes of either. A selection
        of its steps is respected.

    Returns
    -------
    xarray.Dataset
        ``log_z``, ``train_likelihood`` and ``valid_likelihood``, each with its ``_sd`` from log Z;
        ``entropy`` with its ``_sd``; and ``warning``, the codes of the step's warnings, or an empty
        string. The averaged model has the same with ``_averaged``, as in ``entropy_averaged_sd``.
    """
    run = within_steps(opened(run))
    if "train_likelihood" not in run or run["train_likelihood"].dims != ("eval_step",):
        raise InputError("This has no evaluations. Give a tracked run, or a tracker's history.")
    steps, found = np.intersect1d(run["eval_step"], run["step"]), {}
    for suffix, model in _MODELS.items():
        if f"log_z{suffix}_sd" not in run:
            continue
        for name in f"log_z{suffix}", f"log_z{suffix}_sd":
            if name in run:
                found[name] = "step", run[name].sel(step=steps).values, run[name].attrs
        for name in f"train_likelihood{suffix}", f"valid_likelihood{suffix}":
            if name in run:
                found[name] = "step", run[name].sel(eval_step=steps).values, run[name].attrs
                about = {"long_name": f"sd of {name}, from log Z"}
                found[f"{name}_sd"] = "step", found[f"log_z{suffix}_sd"][1], about
        for name in f"entropy{suffix}", f"entropy{suffix}_sd":
            if name in run and run[name].dims == ("eval_step",):
                found[name] = "step", run[name].sel(eval_step=steps).values, run[name].attrs
        about = {"long_name": f"codes of the {model} model's warnings"}
        found[f"warning{suffix}"] = "step", _codes(run.get(f"warning{suffix}"), steps), about
    attrs = {name: each for name, each in run.attrs.items() if name == TRACKED_BOUND}
    return xr.Dataset(found, {"step": ("step", steps, {"long_name": "updates"})}, attrs)


def audit_note(run: xr.Dataset) -> str:
    """Say how the audited likelihoods of a run differ from the bounds that it tracked."""
    how = "exact sums over each row's hidden layers"
    if family_of(model := load_model(run)).approximates(model):
        how = "by annealing each row's hidden layers, and err a little low"
    bound = run.attrs[TRACKED_BOUND]
    return f"These likelihoods are {how}. The tracked ones are the {bound}, which lies lower."


def warnings_of(result: Any) -> list[Doubt]:
    """Return the warnings about a result, as a list that is empty if all is well.

    Parameters
    ----------
    result : xarray.Dataset, path, Tracker or Estimate
        A run, a sweep, a filtered log or an evaluation. Its attribute ``warnings`` is JSON, and so
        is never empty.

    Returns
    -------
    list of str
        Each has its ``code`` as an attribute.
    """
    if isinstance(getattr(result, "warnings", None), list):
        return list(map(Doubt, result.warnings))
    if "warnings" not in (result := opened(result)).attrs:
        raise InputError("This Dataset has lost its attributes, and with them its warnings.")
    return list(map(Doubt, json.loads(result.attrs["warnings"])))


def opened(result: Any) -> xr.Dataset:
    """Return a Dataset, a tracker's history, or the Dataset that logz has stored at a path."""
    if isinstance(result, xr.Dataset):
        return result
    if not isinstance(result, str | os.PathLike):
        return as_tracker(result).history
    path = expanded(result)
    for file in path / SWEEP, path:
        if file.is_file() and (kind := is_logz_file(file)) in ("sweep", "evaluation"):
            return read_dataset(file, kind)
    return open_run(path)


def as_tracker(result: Any) -> Any:
    """Return a tracker, or refuse what is neither that, a path nor a Dataset."""
    from logz.tracking.tracker import Tracker  # slow to import

    if not isinstance(result, Tracker):
        raise InputError(f"A path, a Dataset or a Tracker is needed, not {type(result).__name__}.")
    return result


def is_aligned(run: xr.Dataset) -> bool:
    """Say whether a run's rows are an alignment: its sites all have the same letters."""
    return "alphabet" in run and run["alphabet"].dims == ("state",)


def within_steps(run: xr.Dataset) -> xr.Dataset:
    """Cut the other time axes to the range of ``step``, which a user may have sliced."""
    if not run.sizes.get("step") or "step" not in run.indexes:
        return run
    first, last = run.indexes["step"].min(), run.indexes["step"].max()
    times = {name: index for name, index in run.indexes.items() if str(name).endswith("_step")}
    return run.isel({name: slice(*index.slice_locs(first, last)) for name, index in times.items()})


def flagged(variable: xr.DataArray) -> dict[str, np.ndarray]:
    """Decode the bits of a run's variable ``warning``: for each code, the steps that have it."""
    # The file's own list, since another version may have numbered the bits otherwise.
    codes = variable.attrs.get("flag_meanings", " ".join(FLAGGED)).split()
    bits = np.nan_to_num(variable.values).astype(int)
    return {code: bits >> bit & 1 > 0 for bit, code in enumerate(codes)}


def _codes(variable: xr.DataArray | None, steps: np.ndarray) -> np.ndarray:
    hits = {} if variable is None else flagged(variable.sel(step=steps))
    return np.array([" ".join(c for c in hits if hits[c][n]) for n in range(len(steps))], str)
