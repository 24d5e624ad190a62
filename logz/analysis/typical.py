"""Rows that are typical of a model, for means that need no great precision."""

from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.estimators.past import model_and_checkpoints
from logz.models.families import family_of
from logz.numerics.threads import limit

GAP = "-"
_COUNT, _SWEEPS, _BUDGET = 1000, 20, 100_000


def discrete_model(given: Any, use: str) -> Any:
    """Return a model, or that of a run or a path, if it gives each discrete row a probability."""
    model = model_and_checkpoints(given)[0]
    if family_of(model).bounded:
        raise InputError(
            f"{use} need log q of a row, of which a {type(model).__name__} has a bound."
        )
    if not model.levels:
        raise InputError(f"{use} need discrete units, and this model's are real-valued.")
    return model


def typical_rows(model: Any) -> np.ndarray:
    """Return some samples, which are the same at every call."""
    from logz.estimators.samples import draw  # slow to import

    with limit(None):
        return np.asarray(draw(model, _COUNT, None, None, _SWEEPS, _BUDGET, 0).rows)
