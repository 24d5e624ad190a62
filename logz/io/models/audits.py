"""The estimate of log Z that a model's file or a run has for its model."""

import json
import math
from typing import Any

import xarray as xr

from logz.models.families import AnyModel, family_of
from logz.models.family import Known


def variables(model: AnyModel) -> dict[str, Any]:
    """Return the variables in which a file keeps the estimate that a model carries."""
    family = family_of(model)
    if (known := family.known(model)) is None or not math.isfinite(known.sd):
        return {}
    about = {"warnings": json.dumps(known.warnings), "of": family.checksum(model)}
    return {
        "log_z": ((), known.log_z, {"long_name": "log Z"} | about),
        "log_z_sd": ((), known.sd, {"long_name": "sd of log_z"}),
    }


def with_stored(model: AnyModel, stored: xr.Dataset) -> Any:
    """Return a model with the estimate that its run, sweep or file has."""
    return family_of(model).knowing(model, _of_run(stored) or _of_file(stored, model))


def _of_file(stored: xr.Dataset, model: AnyModel) -> Known | None:
    """Return a file's estimate, unless its parameters have been edited since."""
    if not {"log_z", "log_z_sd"} <= {*stored}:
        return None
    if stored["log_z"].attrs.get("of") != family_of(model).checksum(model):
        return None
    warnings = json.loads(stored["log_z"].attrs.get("warnings", "[]"))
    return Known(stored["log_z"].item(), stored["log_z_sd"].item(), warnings)


def _of_run(run: xr.Dataset) -> Known | None:
    """Return the audit of the model that a run or a sweep recommends."""
    if not {"best_log_z", "best_log_z_sd"} <= {*run} or "warnings" not in run.attrs:
        return None
    warnings = json.loads(run.attrs["warnings"])
    return Known(run["best_log_z"].item(), run["best_log_z_sd"].item(), warnings)
