"""Bennett's (1976) acceptance ratio between a cold and a hot distribution.

A sample's work is ``log q_own − log q_other``. With ``s = log(Z_cold / Z_hot) − log(n_cold /
n_hot)``, its acceptance is ``m = sigmoid(±s − work)``, with plus for a cold sample. That is the
probability of mistaking it for a sample of the other distribution. The estimate is the shift ``s``
at which both have the same sum of ``m``.

Samples lie along the last axis. Any other axes hold separate problems.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

TINY = 1e-200
# Gives the work and the weights of some samples in blocks, since they may not all fit in memory.
Blocks = Callable[[], Iterable[tuple[np.ndarray, Any]]]


def acceptance(work: np.ndarray, shift: Any) -> np.ndarray:
    """Return ``sigmoid(shift − work)``, several times faster than `scipy.special.expit`."""
    return 1 / (1 + np.exp(np.minimum(work - np.asarray(shift)[..., None], 700)))


def solve(cold: Blocks, hot: Blocks, shift: Any, tolerance: float = 1e-5) -> Any:
    """Improve a guess of the shift by Newton's method on the log of the sums, within a bracket.

    The last step is below the `tolerance`, so the error is about the square of that.
    """
    low, high, stride = np.multiply.outer([-np.inf, np.inf, 4.0], np.ones_like(shift))
    for _ in range(200):
        hot_sum, hot_slope = _sum_and_slope(hot, -shift)
        cold_sum, cold_slope = _sum_and_slope(cold, shift)
        excess = np.log(hot_sum / cold_sum)
        low, high = np.where(excess > 0, (shift, high), (low, shift))
        step = excess / np.maximum(hot_slope + cold_slope, 1e-12)
        if not (unsolved := (abs(step) >= tolerance) & (high - low >= 1e-9)).any():
            return shift + step.clip(-tolerance, tolerance)
        newton = shift + step.clip(-stride, stride)
        stride = np.where(abs(step) > stride, 2 * stride, stride)
        bracketed = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        shift = np.where(unsolved, bracketed, shift)
    return shift


def _sum_and_slope(blocks: Blocks, shift: Any) -> tuple[Any, Any]:
    """Return the sum of m, and the derivative of its log."""
    first, second = TINY, 0.0
    for work, weights in blocks():
        accepted = acceptance(work, shift)
        weighted = weights * accepted
        first += weighted.sum(axis=-1)
        second += np.einsum("...i,...i", weighted, accepted)
    return first, 1 - second / first
