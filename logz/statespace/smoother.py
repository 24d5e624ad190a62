"""The backward pass of the Rauch-Tung-Striebel smoother, for measurements that couple two steps.

The textbook gain would take the drift as the dynamics. This one comes from the joint of both steps
after those measurements.
"""

import numpy as np

from logz.statespace.kalman import Pair
from logz.statespace.model import Belief


def step_back(later: Belief, pair: Pair, filtered: Belief) -> Belief:
    """Return the smoothed belief of a step, from that of the next.

    With the moments of `pair`, the gain is ``G = Cov(before, now) Cov(now)⁺``. The mean gains
    ``G (later.mean − E[now])``, and the covariance ``G (later.covariance − Cov(now)) Gᵀ``.
    """
    size = len(later.names)  # the earlier step's entries come first in it, then those that are new
    now, before = slice(size), slice(size, size + len(filtered.names))
    old = pair.covariance[now, now]
    # Scaling to correlations lets diffuse, tight and exactly known entries share one matrix.
    scale = np.sqrt(np.maximum(old.diagonal(), 0))
    scale[scale == 0] = 1
    correlation = old / np.outer(scale, scale) + np.diag(old.diagonal() <= 0)
    cross = pair.covariance[now, before] / scale[:, None]
    try:
        solved = np.linalg.solve(correlation, cross)
    except np.linalg.LinAlgError:  # two entries that are known to be equal
        solved = np.linalg.lstsq(correlation, cross)[0]
    gain = solved.T / scale
    mean = pair.mean[before] + gain @ (later.mean - pair.mean[now])
    covariance = pair.covariance[before, before] + gain @ (later.covariance - old) @ gain.T
    return Belief(filtered.names, mean, 0.5 * (covariance + covariance.T))
