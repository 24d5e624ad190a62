"""Importance weights, kept in logs."""

import numpy as np


def log_mean_exp(log_weights: np.ndarray) -> np.ndarray:
    """Return the log of the mean weight, along the last axis."""
    top = log_weights.max(axis=-1)
    total = np.exp(log_weights - top[..., None]).sum(axis=-1)
    return top + np.log(total / log_weights.shape[-1])


def log_sum_exp(log_weights: np.ndarray) -> np.ndarray:
    """Return the log of the total weight, along the last axis; quicker than SciPy's."""
    return log_mean_exp(log_weights) + np.log(log_weights.shape[-1])


def shares(log_weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled to sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def relative_variance(log_weights: np.ndarray) -> np.ndarray:
    """Return the variance of `log_mean_exp` for independent samples, by the delta method.

    It is at most 1, however bad the estimate: 1 means that a single weight holds everything.
    """
    count = log_weights.shape[-1]
    excess = count * np.square(shares(log_weights)).sum(axis=-1) - 1
    return np.maximum(excess, 0) / max(count - 1, 1)


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` indices by systematic resampling."""
    points = (np.arange(count) + rng.random()) / count
    return np.searchsorted(shares(log_weights).cumsum()[:-1], points, side="right")


def resample_groups(
    log_weights: np.ndarray, count: int, groups: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `count` indices, as equal runs that are drawn from separate shares of the samples."""
    size = len(log_weights)
    parts = np.array_split(np.resize(rng.permutation(size), max(size, groups)), groups)
    return np.concatenate(
        [rng.permutation(p[resample(log_weights[p], count // groups, rng)]) for p in parts]
    )


def distinct_rows(rows: np.ndarray) -> np.ndarray:
    """Return the index of one copy of each row of states, so that none is weighed twice."""
    rows = np.ascontiguousarray(np.asarray(rows) + 0)  # −0.0 and 0.0 are one state
    return np.unique(rows.view(f"V{rows.shape[1] * rows.itemsize}"), return_index=True)[1]


def squared_distances(states: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared distance of each pair."""
    states, others = states.astype(np.float32), others.astype(np.float32)
    squares = np.square(states).sum(axis=1)[:, None] + np.square(others).sum(axis=1)
    return np.asarray(squares - 2 * (states @ others.T))


def far_apart(states: np.ndarray, first: int, count: int) -> tuple[list[int], np.ndarray]:
    """Choose states, each the farthest from those before; return their squared distances too."""
    states = np.asarray(states, np.float32)
    squares, chosen = np.square(states).sum(axis=1), [first]
    distances, nearest = np.empty((count, len(states)), np.float32), np.full(len(states), np.inf)
    for row in distances:
        row[:] = squares + squares[chosen[-1]] - 2 * (states @ states[chosen[-1]])
        nearest = np.minimum(nearest, row)
        chosen.append(int(nearest.argmax()))
    return chosen[:-1], distances
