"""Importance weights, kept in logs."""

import math

import numpy as np


def log_mean_exp(log_weights: np.ndarray) -> np.ndarray:
    """Return the log of the mean weight, along the last axis."""
    top = log_weights.max(axis=-1)
    total = np.exp(log_weights - top[..., None]).sum(axis=-1)
    return top + np.log(total / log_weights.shape[-1])


def log_sum_exp(log_weights: np.ndarray) -> np.ndarray:
    """Return the log of the total weight, along the last axis; quicker than SciPy's."""
    return log_mean_exp(log_weights) + np.log(log_weights.shape[-1])


def normalised(log_weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled to sum to 1 along the last axis."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def relative_variance(log_weights: np.ndarray) -> np.ndarray:
    """Return the variance of `log_mean_exp` for independent samples, by the delta method.

    It is at most 1, however bad the estimate: 1 means that a single weight holds everything.
    """
    count = log_weights.shape[-1]
    excess = count * np.square(normalised(log_weights)).sum(axis=-1) - 1
    return np.maximum(excess, 0) / max(count - 1, 1)


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` indices along the last axis, by systematic resampling of each row."""
    *systems, size = log_weights.shape
    # Each row gets an interval of its own, so that one search serves them all.
    offsets = np.arange(math.prod(systems)).reshape(*systems, 1)
    points = (np.arange(count) + rng.random((*systems, 1))) / count + offsets
    edges = np.minimum(normalised(log_weights).cumsum(axis=-1), 1) + offsets
    return (edges.ravel().searchsorted(points, side="right") - offsets * size).clip(0, size - 1)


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
