"""An RBM's distribution at β = 0: independent units, with no weights."""

from functools import partial
from typing import Any

import numpy as np

from logz.models.base import Reference


def independent(model: Any) -> Reference:
    """Return a target whose weights are 0 as a reference."""
    sums = (
        layer.log_partition(np.asarray(bias, np.float64)[None])[0]
        for layer, bias in ((model.visible, model.visible_bias), (model.hidden, model.hidden_bias))
    )
    return Reference(model, float(sum(sums) + model.constant), partial(_draw, model))


def _draw(model: Any, count: int, rng: np.random.Generator) -> np.ndarray:
    return model.visible.draw(model.visible_bias[None].take(np.zeros(count, int), 0), rng)
