"""The estimate of log Z that a model's file or a run has for its model.

Its attribute ``of`` is the checksum of the parameters that it was measured on. It serves no others.
"""

import json
import math
from typing import Any

import xarray as xr

from logz.diagnostics import InputError
from logz.io.models.datasets import from_dataset, model_variables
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
    """Return a model with the estimate that its run, sweep or file has for it, if any."""
    name = "best_log_z" if "best_log_z" in stored else "log_z"
    if not {name, f"{name}_sd"} <= {*stored}:
        return model
    family, about = family_of(model), stored[name].attrs
    listed = about.get("warnings", stored.attrs.get("warnings"))
    if listed is None or about.get("of") != family.checksum(model):
        return model
    known = Known(stored[name].item(), stored[f"{name}_sd"].item(), json.loads(listed))
    return family.knowing(model, known)


def is_stale(run: xr.Dataset) -> bool:
    """Say whether the audit of a run or a sweep is of another model than the one that it holds."""
    if "best_log_z" not in run or "of" not in run["best_log_z"].attrs or not model_variables(run):
        return False
    try:
        model = from_dataset(run)
    except InputError:
        return True
    return run["best_log_z"].attrs["of"] != family_of(model).checksum(model)
