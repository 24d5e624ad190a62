"""Mean-field lower bounds on log Z, which weigh a sharp mode to within a few nats."""

import numpy as np

from logz.models.rbm.kernels import Machine, sigmoid


def bounds(model: Machine, visible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bound of the mode around each state, and its hidden means.

    Any factorised q(h) gives ``log Z ≥ E[c·h] + H(q) + Σ softplus(b + W E[h])``.
    """
    weights, fields = model.weights, model.hidden_fields(visible)
    means = sigmoid(sigmoid(fields) @ weights.T + model.visible_bias)
    fields = means @ weights + model.hidden_bias
    hidden = sigmoid(fields)
    own = hidden * (model.hidden_bias - fields) + _softplus(fields)
    summed = _softplus(hidden @ weights.T + model.visible_bias)
    return own.sum(axis=1, dtype=float) + summed.sum(axis=1, dtype=float), hidden


def _softplus(x: np.ndarray) -> np.ndarray:
    """Several times as quick as logaddexp."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))
