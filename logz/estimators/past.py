"""The checkpoints that a run keeps on the way to its model."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from logz.io.models import load_model
from logz.io.models.datasets import from_dataset
from logz.io.store import run_at
from logz.models.base import Model, parameters_of
from logz.models.families import adopt, axes_of

_DIMENSION = "checkpoint"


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


def model_and_checkpoints(given: Any) -> tuple[Any, tuple[Model, ...]]:
    """Accept a model, a run, or the path of either."""
    if isinstance(given, str | os.PathLike):
        given = load_model(given) if (run := run_at(given)) is None else run
    if not isinstance(given, xr.Dataset):
        return adopt(given), ()
    model, steps = load_model(given), given[_DIMENSION].values if _DIMENSION in given.dims else ()
    if "best_step" not in given:
        return model, ()
    kept = {int(s): from_dataset(given.sel({_DIMENSION: s}), f"{_DIMENSION}_") for s in steps}
    return model, before(kept, given.best_step.item())
