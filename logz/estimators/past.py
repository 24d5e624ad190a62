"""What a run knows of a model's past: checkpoints on the way to it, and an earlier estimate."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from logz.io.models import load_model
from logz.io.models.datasets import from_dataset
from logz.io.store import run_at
from logz.models.base import Model, parameters_of
from logz.models.families import adopt, axes_of, family_of
from logz.sampling.pooling import Result

_DIMENSION = "checkpoint"


class Past(NamedTuple):
    """The checkpoints before a model, in order, and its audit if it has had one."""

    checkpoints: tuple[Model, ...] = ()
    audit: Result | None = None


def before(checkpoints: Mapping[int, Model], step: int) -> tuple[Model, ...]:
    """Return the checkpoints that lead up to the model of a step."""
    return tuple(model for made, model in checkpoints.items() if made < step)


def checkpoint_variables(checkpoints: Mapping[int, Any]) -> dict[str, Any]:
    """Return the variables in which a run keeps its checkpoints."""
    if not checkpoints:
        return {}
    variables: dict[str, Any] = {
        f"{_DIMENSION}_{name}": (
            (_DIMENSION, *dims.split()),
            np.array([parameters_of(model)[name] for model in checkpoints.values()]),
            {"long_name": f"{name.replace('_', ' ')} of earlier averaged models"},
        )
        for name, dims in axes_of(next(iter(checkpoints.values()))).items()
    }
    return variables | {_DIMENSION: (_DIMENSION, list(checkpoints), {"long_name": "updates"})}


def _audit(log_z: float, sd: float) -> Result:
    # An estimate's sd is already widened, which weighing it would do again.
    return Result("audited", log_z, sd**2 / 1.5, 1)


def model_and_past(given: Any) -> tuple[Any, Past]:
    """Accept a model, a run, or the path of either."""
    if isinstance(given, str | os.PathLike):
        given = load_model(given) if (run := run_at(given)) is None else run
    if not isinstance(given, xr.Dataset):
        known = (family := family_of(model := adopt(given))).known(model)
        usable = known and family.bounded and known.sd and not known.warnings
        return model, Past(audit=_audit(known.log_z, known.sd) if known and usable else None)
    model, steps = load_model(given), given[_DIMENSION].values if _DIMENSION in given.dims else ()
    if "best_step" not in given:
        return model, Past()
    kept = {int(s): from_dataset(given.sel({_DIMENSION: s}), f"{_DIMENSION}_") for s in steps}
    audit = None
    if family_of(model).known(model) and given.attrs.get("audit") == "combined":
        audit = _audit(given.best_log_z.item(), given.best_log_z_sd.item())
    return model, Past(before(kept, given.best_step.item()), audit)
