"""What the ladder's observers share: the rungs' entries, and variances pooled over time."""

from functools import lru_cache
from typing import Any

import numpy as np

from logz.numerics.jit import jit
from logz.observers.entries import LIVE
from logz.statespace.model import DIFFUSE, Entry

_NEW_RUNG_VARIANCE = 1e4
_POOLING = 50  # steps
_FLOOR = 1e-8
_NO_HISTORY = np.zeros((2, 0))


def rung_names(ladder: dict[str, Any]) -> tuple[str, ...]:
    """Return the names of the rungs' entries, coldest first."""
    return _names(ladder["id"].tobytes())


def is_rung(entry: str) -> bool:
    """Say whether an entry is the log Z of a rung below the coldest."""
    return entry.startswith("rung_") and entry[5:].isdigit()


def rung_entries(ladder: dict[str, Any], drift: float) -> tuple[Entry, ...]:
    """Return an entry for each rung, in the order in which the rungs were made."""
    return _entries(ladder["id"].tobytes(), float(ladder["reference_log_z"]), drift)


def pooled(
    history: dict[str, Any], key: str, ladder: dict[str, Any], new: np.ndarray
) -> np.ndarray:
    """Return the moving average of a value per rung or gap, over about the last 50 steps."""
    table = history.get(key, _NO_HISTORY)
    if table.shape[1] < len(ladder["id"]):
        table = history[key] = np.pad(table, [(0, 0), (0, len(ladder["id"]) - table.shape[1])])
    return _pool(table, ladder["id"], new)


# These run at every update on a few dozen numbers, where NumPy's calls would cost the most.
@jit
def _pool(table: np.ndarray, ids: np.ndarray, new: np.ndarray) -> np.ndarray:
    means = np.empty(len(new))
    for i in range(len(new)):
        own = int(ids[i])
        table[1, own] = min(table[1, own] + 1, _POOLING)
        table[0, own] += (new[i] - table[0, own]) / table[1, own]
        means[i] = table[0, own] + _FLOOR
    return means


@jit
def mean_and_variance(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean weight, and the variance of its log by the delta method."""
    rows, count = weights.shape
    mean, variance = np.empty(rows), np.empty(rows)
    for row in range(rows):
        total = squares = 0.0
        for weight in weights[row]:
            total += weight
        for weight in weights[row]:
            squares += (weight / total) ** 2
        mean[row] = total / count
        # One sample cannot show its spread; take the worst.
        variance[row] = abs(count * squares - 1) / (count - 1) if count > 1 else 1.0
    return mean, variance


@lru_cache(maxsize=8)
def _names(ids: bytes) -> tuple[str, ...]:
    return (LIVE, *(f"rung_{number:.0f}" for number in np.frombuffer(ids, np.float32)[1:]))


@lru_cache(maxsize=8)
def _entries(ids: bytes, reference_log_z: float, drift: float) -> tuple[Entry, ...]:
    names, numbers = _names(ids), np.frombuffer(ids, np.float32)
    entries = []
    for i in np.argsort(numbers):
        if i == len(names) - 1:
            entries.append(Entry(names[i], reference_log_z, variance=0.0, drift=0.0))
        elif numbers[i] < numbers[-1]:
            entries.append(Entry(names[i], reference_log_z, DIFFUSE, drift))
        else:  # added later, between two older rungs
            older = np.flatnonzero(numbers < numbers[i])
            between = names[older[older < i][-1]], names[older[older > i][0]]
            entries.append(Entry(names[i], 0.0, _NEW_RUNG_VARIANCE, drift, between))
    return tuple(entries)
