"""Sequential Monte Carlo along a path, on islands that never exchange particles."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logz.models.paths import Path, even_schedule
from logz.numerics.weights import log_mean_exp, resample


class Carried(NamedTuple):
    """Particles at the end of a path, and each island's estimate of the log ratio of its ends."""

    states: np.ndarray
    log_weights: np.ndarray  # (island, particle); each island's mean weight is 1
    log_ratio: np.ndarray
    variance: float  # of the mean of log_ratio, were the particles independent


def carry(
    states: np.ndarray, log_weights: np.ndarray, path: Path, steps: int, rng: np.random.Generator
) -> Carried:
    """Anneal weighted samples of a path's start to its end, in even steps, with resampling."""
    islands, size = log_weights.shape
    log_ratio, variance = np.zeros(islands), np.zeros(islands)
    particles = path.place(states)
    for before, after in pairwise(even_schedule(steps)):
        change, particles = path.reweight(particles, before, after)
        log_weights = log_weights + np.reshape(change, (islands, size))
        gain = log_mean_exp(log_weights)
        log_ratio += gain
        log_weights -= gain[:, None]

        unevenness = np.exp(2 * log_weights).mean(axis=1) - 1
        if len(uneven := np.flatnonzero(unevenness > 1)):  # the effective sample size has halved
            order = np.arange(islands * size).reshape(islands, size)
            for island in uneven:
                order[island] = order[island, resample(log_weights[island], size, rng)]
            particles = particles.take(order.ravel())
            variance[uneven] += unevenness[uneven]
            log_weights[uneven] = unevenness[uneven] = 0
        particles = path.move(particles, after, rng)
    variance = (variance + unevenness).mean() / len(states)
    return Carried(particles.states, log_weights, log_ratio, variance)
