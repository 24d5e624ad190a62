"""Means over weighted particles, with errors that allow for their common descent."""

import math

import numpy as np

from logz.numerics.weights import normalised
from logz.sampling.smc import Particles

_STUDENT = 1.3  # 1 + this over the degrees of freedom widens a normal 95% interval to about t's


def mean_over(
    particles: Particles, values: np.ndarray, replicas: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the weighted mean of a value of each particle, and its sd.

    Particles that share an ancestor, or a replica, are not independent, but such groups are. With
    w the weights, W a group's total and f̄ the mean, the variance is (Chan and Lai 2013)

        Σ_groups (Σ w (f − f̄))² / (1 − Σ W²)

    The sd is the largest that any grouping gives, and is wider where few groups hold the weight.
    Skewed values look least varied when their tail is unseen, so it also grows by the skewness of
    their mean, which is the first-order error of a normal interval.
    """
    weights = normalised(particles.log_weights)
    values = np.where(weights > 0, values, 0.0)  # a forbidden state may have any value
    mean = float(weights @ values)
    errors, sd = weights * (values - mean), 0.0
    for groups in np.arange(len(values)), particles.ancestors, replicas:
        if groups is None:
            continue
        shared = float(np.square(np.bincount(groups, weights)).sum())
        if shared > 1 - 1e-9:
            return mean, math.inf
        variance = np.square(np.bincount(groups, errors)).sum() / (1 - shared)
        sd = max(sd, math.sqrt(variance) * (1 + _STUDENT * shared / (1 - shared)))
    errors = np.bincount(particles.ancestors, errors)
    skewness = abs((errors**3).sum()) / max(float(errors @ errors), 1e-200) ** 1.5
    return mean, float(sd * (1 + skewness))
