"""What a user may give as a model, and the earlier models that a run keeps as checkpoints."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from logz.estimators.result import Estimate
from logz.io.files import PathLike
from logz.io.models import load_model
from logz.io.models.datasets import from_dataset
from logz.io.store import run_at, unfinished_run
from logz.models.base import Model, parameters_of
from logz.models.families import AnyModel, adopt, axes_of

# The last stands for the models of scikit-learn and of rbms, which logz does not import.
ModelLike = AnyModel | Estimate | xr.Dataset | PathLike | Any
_DIMENSION = "checkpoint"


def model_of(given: ModelLike) -> Any:
    """Return a model, or that of an estimate or a file, or the one that a run recommends."""
    if isinstance(given, str | os.PathLike | xr.Dataset):
        return load_model(given)
    return given.model if isinstance(given, Estimate) else adopt(given)


def opened_if_run(given: ModelLike) -> ModelLike:
    """Open the path of a run, and return anything else as it is."""
    run = run_at(given) if isinstance(given, str | os.PathLike) else None
    return given if run is None else run


def opened_if_unfinished(given: ModelLike) -> ModelLike:
    """Open the path of an unfinished run, whose model has no file; return anything else as is."""
    run = unfinished_run(given) if isinstance(given, str | os.PathLike) else None
    return given if run is None else run


def checkpoints_of(run: ModelLike) -> tuple[Model, ...]:
    """Return the checkpoints that lead up to an open run's recommended model; else none."""
    if not (isinstance(run, xr.Dataset) and _DIMENSION in run.dims and "best_step" in run):
        return ()
    steps = run[_DIMENSION].values.tolist()
    kept = {step: from_dataset(run.sel({_DIMENSION: step}), f"{_DIMENSION}_") for step in steps}
    return before(kept, run.best_step.item())


def before(checkpoints: Mapping[int, Model], step: int) -> tuple[Model, ...]:
    """Return the checkpoints that lead up to the model of a step."""
    return tuple(model for made, model in checkpoints.items() if made < step)


def checkpoint_variables(checkpoints: Mapping[int, Model]) -> dict[str, Any]:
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
