"""The filter and its smoother: all the Gaussian algebra, as functions from belief to belief.

Every entry follows a random walk, ``now = before + change``. A step has three parts:

1. `declare` adds the entries that are new.
2. `advance` forms the joint of ``before`` and ``change``, conditions it on the measurements that
   couple the two steps, and keeps ``now``.
3. `condition` takes in the measurements of ``now`` alone, one at a time.

The joint is kept in terms of the change, not of ``now``, so that a diffuse drift is never added to
a small variance and then subtracted again.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

import numpy as np
from filterpy.kalman import predict, update
from scipy.linalg.lapack import dpotrf

from logz.diagnostics import InputError
from logz.statespace.model import Belief, Entry, Measurement, selector

_COLLINEAR = 1e-4  # the least share of a row's variance that the rows before it leave unexplained


class Pair(NamedTuple):
    """The joint Gaussian of two consecutive steps, ``(now, before)``; the smoother's input."""

    mean: np.ndarray
    covariance: np.ndarray


def empty() -> Belief:
    """Return the belief over no entries."""
    return Belief((), np.zeros(0), np.zeros((0, 0)))


def grow(belief: Belief, entries: Iterable[Entry]) -> Belief:
    """Append the entries that the belief lacks, keeping all that it knows of the others."""
    for entry in entries:
        if entry.name in belief.names:
            continue
        size = len(belief.names)
        transition = np.eye(size + 1, size)
        if entry.between:
            transition[size] = selector(belief.names, entry.between).mean(axis=0)
        noise = np.zeros((size + 1, size + 1))
        noise[size, size] = entry.variance
        mean, covariance = predict(belief.mean, belief.covariance, transition, noise)
        mean[size] += entry.mean
        belief = Belief((*belief.names, entry.name), mean, covariance)
    return belief


def declare(belief: Belief, entries: Sequence[Entry]) -> tuple[Belief, np.ndarray]:
    """Grow the belief, and return each entry's drift: the least declared, or else none."""
    drifts: dict[str, float] = {}
    for name, mean, variance, drift, _ in entries:
        if not (abs(mean) < inf and 0 <= variance < inf and 0 <= drift < inf):
            raise InputError(
                f"the state entry {name!r} needs a finite mean, and a finite variance and drift "
                "that are not negative"
            )
        drifts[name] = min(drift, drifts.get(name, drift))
    if not drifts.keys() <= set(belief.names):
        belief = grow(belief, entries)
    return belief, np.array([drifts.get(name, 0.0) for name in belief.names])


def diffuse(belief: Belief, drift: np.ndarray) -> Belief:
    """Predict the next step without measurements: ``P + diag(drift)``."""
    covariance = belief.covariance.copy()
    covariance.flat[:: len(drift) + 1] += drift
    return Belief(belief.names, belief.mean, covariance)


def advance(
    belief: Belief, drift: np.ndarray, measurements: Sequence[Measurement]
) -> tuple[Belief, Pair]:
    """Predict the next step, given measurements that may read both it and this one."""
    size = len(drift)
    mean, covariance = np.zeros(2 * size), np.zeros((2 * size, 2 * size))
    mean[:size], covariance[:size, :size] = belief.mean, belief.covariance
    covariance.ravel()[size * (2 * size + 1) :: 2 * size + 1] = drift
    for measured in measurements:
        pick = selector(belief.names, measured.entries)
        now = measured.matrix.dot(pick)
        both = now if measured.previous is None else now + measured.previous.dot(pick)
        design = np.concatenate([both, now], axis=1)
        mean, covariance = _update(mean, covariance, measured, design)
    mean, covariance = predict(mean, covariance, _to_pair(size), np.zeros(covariance.shape))
    now_belief = Belief(belief.names, mean[:size], _symmetric(covariance[:size, :size]))
    return now_belief, Pair(mean, covariance)


def innovation(belief: Belief, measured: Measurement) -> tuple[float, float, float]:
    """Return the innovation summed over the rows, its predicted variance, and that of the noise."""
    design = measured.matrix.sum(axis=0).dot(selector(belief.names, measured.entries))
    gap = sum(measured.value.tolist()) - design.dot(belief.mean)
    expected = max(design.dot(belief.covariance).dot(design), 0.0)
    return float(gap), float(expected), float(measured.variance.sum())


def condition(belief: Belief, measured: Measurement) -> Belief:
    """Take in a measurement of the current step."""
    design = measured.matrix.dot(selector(belief.names, measured.entries))
    mean, covariance = _update(belief.mean, belief.covariance, measured, design)
    return Belief(belief.names, mean, _symmetric(covariance))


def step_back(later: Belief, pair: Pair, filtered: Belief) -> Belief:
    """Return the smoothed belief of a step, from that of the next (Rauch, Tung and Striebel).

    The textbook gain would take the drift as the dynamics. This one comes from `pair`, after the
    measurements that couple the two steps: ``G = Cov(before, now) Cov(now)⁺``. The mean gains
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
    return Belief(filtered.names, mean, _symmetric(covariance))


def _update(
    mean: np.ndarray, covariance: np.ndarray, measured: Measurement, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Condition on ``value = design @ state + noise``, by filterpy's update in Joseph's form.

    filterpy inverts the innovation covariance. That is nearly singular if rows share a diffuse
    entry, as both gaps of a new rung do, so such rows are whitened and go in one at a time.
    """
    blocks = [(measured.value, measured.variance, design)]
    if len(design) > 1 and _collinear(design.dot(covariance).dot(design.T) + measured.variance):
        whiten = np.linalg.inv(np.linalg.cholesky(measured.variance))
        rows = zip(whiten @ measured.value, whiten @ design, strict=True)
        blocks = [(value[None], np.eye(1), row[None]) for value, row in rows]
    for value, noise, matrix in blocks:
        mean, covariance = update(mean, covariance, value, noise, matrix)
    return mean, covariance


def _collinear(covariance: np.ndarray) -> bool:
    """Say whether some variable is all but determined by those before it."""
    root, failed = dpotrf(covariance)
    return failed or min((root.diagonal() ** 2 / covariance.diagonal()).tolist()) < _COLLINEAR


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return 0.5 * (matrix + matrix.T)


@lru_cache(maxsize=4)
def _to_pair(size: int) -> np.ndarray:
    """Map ``(before, change)`` to ``(now, before)``."""
    return np.kron([[1.0, 1.0], [1.0, 0.0]], np.eye(size))
