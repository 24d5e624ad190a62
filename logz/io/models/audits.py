"""The estimate of log Z that a model's file or a run has for its model."""

import json
import math
import zlib
from typing import Any

import numpy as np
import xarray as xr

from logz.models.rbm.model import RBM, Known, known_of


def variables(rbm: RBM) -> dict[str, Any]:
    """Return the variables in which a file keeps the estimate that a model carries."""
    if (known := known_of(rbm)) is None or not math.isfinite(known.sd):
        return {}
    about = {"long_name": "log Z", "warnings": json.dumps(known.warnings), "of": _checksum(rbm)}
    return {
        "log_z": ((), known.log_z, about),
        "log_z_sd": ((), known.sd, {"long_name": "sd of log_z"}),
    }


def of_model(stored: xr.Dataset, rbm: RBM) -> Known | None:
    """Return a file's estimate, unless its parameters have been edited since."""
    if not {"log_z", "log_z_sd"} <= {*stored} or stored["log_z"].attrs.get("of") != _checksum(rbm):
        return None
    warnings = json.loads(stored["log_z"].attrs.get("warnings", "[]"))
    return Known(stored["log_z"].item(), stored["log_z_sd"].item(), warnings)


def of_run(run: xr.Dataset) -> Known | None:
    """Return the audit of the model that a run or a sweep recommends."""
    if not {"best_log_z", "best_log_z_sd"} <= {*run} or "warnings" not in run.attrs:
        return None
    warnings = json.loads(run.attrs["warnings"])
    return Known(run["best_log_z"].item(), run["best_log_z_sd"].item(), warnings)


def _checksum(rbm: RBM) -> str:
    values = np.concatenate([each.ravel() for each in rbm.parameters().values()], dtype="<f8")
    return f"crc32 {zlib.crc32(values.tobytes() + f'{rbm.visible} {rbm.hidden}'.encode()):08x}"
