"""An RBM's distribution at β = 0: independent visible units with logits `a`, and no weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logz.models.base import Reference


def data_logits(rows: np.ndarray) -> np.ndarray:
    """Return the logits of the data's means, smoothed so that a constant column stays finite."""
    means = (rows.sum(axis=0, dtype=np.int64) + 1) / (len(rows) + 2)
    return (np.log(means) - np.log1p(-means)).astype(np.float32)


def independent(cls: Callable[..., Any], shape: tuple[int, ...], rows: Any) -> Reference:
    """Return the reference for weights of this shape: at the rows' means, or else uniform."""
    logits = np.zeros(shape[0], np.float32) if rows is None else data_logits(rows)
    log_z = float(np.logaddexp(0, logits, dtype=np.float64).sum() + shape[1] * math.log(2))
    return Reference(
        cls(np.zeros(shape), logits, np.zeros(shape[1])), log_z, partial(_draw, logits)
    )


def _draw(logits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    from logz.models.rbm.kernels import bernoulli  # slow to import

    return bernoulli(np.tile(logits, (count, 1)), rng)
