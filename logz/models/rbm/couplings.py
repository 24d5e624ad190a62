"""An RBM's effective couplings: the second-order term of log q(v), about typical rows."""

from collections.abc import Iterator

import numpy as np

from logz.models.rbm.model import RBM, folded

_STEP = 1e-4  # of a field


def effective_couplings(rbm: RBM, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ``J_ij(a, b) = Σ_μ w_iμ(a) w_jμ(b) E[var(h_μ | v)]``, with the mean over the rows."""
    coding, parts = folded(rbm)
    fields = coding.encode(rows) @ parts.weights + parts.hidden_bias
    # In an exponential family, the variance is the slope of the mean.
    rise = parts.hidden.mean(fields + _STEP) - parts.hidden.mean(fields - _STEP)
    weights = parts.weights.reshape(-1, rbm.n_visible, rbm.n_hidden).swapaxes(0, 1)
    if rbm.visible != "potts":
        weights = np.concatenate([0 * weights, weights], axis=1)
    scaled = weights * (rise.mean(axis=0) / (2 * _STEP))
    for site in range(rbm.n_visible - 1):
        yield scaled[site] @ weights[site + 1 :].swapaxes(1, 2)
