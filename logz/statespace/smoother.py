"""The backward pass of the Rauch-Tung-Striebel smoother, for measurements that couple two steps.

The textbook gain would take the drift as the dynamics. This one comes from the joint of both steps
after those measurements.
"""

from collections.abc import Collection

import numpy as np

from logz.statespace.kalman import Pair
from logz.statespace.model import Belief


def step_back(later: Belief, pair: Pair, filtered: Belief, retired: Collection[str] = ()) -> Belief:
    """Return the smoothed belief of the step before `later`, at which some entries were retired."""
    kept = [i for i, name in enumerate(filtered.names) if name not in retired]
    size = len(later.names)  # the kept entries come first in it, then those that are new
    now, before = np.arange(size), size + np.arange(len(kept))
    mean, covariance = _corrected(*pair, before, now, later.mean, later.covariance)
    if retired:  # later steps bear on them only through the entries that were kept
        every = np.arange(len(filtered.names))
        mean, covariance = _corrected(
            filtered.mean, filtered.covariance, every, np.array(kept), mean, covariance
        )
    return Belief(filtered.names, mean, 0.5 * (covariance + covariance.T))


def _corrected(
    mean: np.ndarray,
    covariance: np.ndarray,
    wanted: np.ndarray,
    known: np.ndarray,
    new_mean: np.ndarray,
    new_covariance: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return some entries of a Gaussian, after the marginal of the `known` ones is replaced."""
    old = covariance[known[:, None], known]
    # Scaling to correlations lets diffuse, tight and exactly known entries share one matrix.
    scale = np.sqrt(np.maximum(old.diagonal(), 0))
    scale[scale == 0] = 1
    correlation = old / np.outer(scale, scale) + np.diag(old.diagonal() <= 0)
    cross = covariance[known[:, None], wanted] / scale[:, None]
    try:
        solved = np.linalg.solve(correlation, cross)
    except np.linalg.LinAlgError:  # two entries that are known to be equal
        solved = np.linalg.lstsq(correlation, cross)[0]
    gain = solved.T / scale
    return (
        mean[wanted] + gain @ (new_mean - mean[known]),
        covariance[wanted[:, None], wanted] + gain @ (new_covariance - old) @ gain.T,
    )
