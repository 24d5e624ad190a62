"""Exact log Z, by enumerating the smaller layer in float64.

The enumerated units fall into a low, a middle and a high group, and ``exp`` of each group's share
of the fields is tabulated. A summed-out unit then contributes ``1 + low * (middle * high)``: a
multiply-add, with no logarithm. Units whose exponentials could overflow take a direct softplus.
"""

import math

import numpy as np

from logz.diagnostics import InputError

MAX_UNITS = 32

_MIDDLE_UNITS = 6
_SAFE = 690.0  # exp of this fits a float64, with room to spare
_FACTOR_SECONDS, _STATE_FACTORS, _CALL_SECONDS = 5e-11, 30, 3e-4


def seconds(n_visible: int, n_hidden: int) -> float:
    """Return a rough cost of enumeration on one core; it depends on the shape alone."""
    factors = 2.0 ** min(n_visible, n_hidden, 900) * (max(n_visible, n_hidden) + _STATE_FACTORS)
    return _CALL_SECONDS + factors * _FACTOR_SECONDS


def exact_log_z(weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> float:
    """Return log Z."""
    if min(weights.shape) > MAX_UNITS:
        raise InputError(
            f"Exact log Z needs a layer of at most {MAX_UNITS} units, but this model is "
            f"{weights.shape[0]} × {weights.shape[1]}."
        )
    from logz.models.rbm.kernels.enumeration import LOW_UNITS, enumerate_states
    from logz.models.rbm.kernels.sharing import share

    if weights.shape[0] < weights.shape[1]:
        weights, visible_bias, hidden_bias = weights.T, hidden_bias, visible_bias
    # The kernel's smallest block is 2**7 states; each idle unit added for it doubles Z.
    idle = max(LOW_UNITS + 2 - weights.shape[1], 0)
    slopes, offsets, cuts = _columns(weights, visible_bias, hidden_bias, idle)
    low, middle, high = np.split(slopes, [LOW_UNITS, LOW_UNITS + _MIDDLE_UNITS])
    tame, zero = cuts[-1], np.zeros_like(offsets)
    low = np.ascontiguousarray(_table(low, zero, tame).T)
    middle = _table(middle, zero, tame)

    # Calls of a fraction of a second, so that memory stays small and Ctrl-C is seen.
    cost = len(middle) * 2**LOW_UNITS * (len(offsets) + _STATE_FACTORS) * _FACTOR_SECONDS
    inner, outer = np.split(high, [max(int(math.log2(0.02 / cost)), 3)])
    total = -np.inf
    for state in range(2 ** len(outer)):
        chosen = state >> np.arange(len(outer)) & 1 == 1
        table = _table(inner, offsets + outer[chosen].sum(axis=0), tame)
        peaks = np.full((len(table), 2**LOW_UNITS), -np.inf)
        sums = np.zeros_like(peaks)
        arguments = low, middle, table, cuts, peaks, sums
        share(enumerate_states, arguments, len(table), cost * 1e9)
        peak = peaks.max()
        total = np.logaddexp(total, peak + np.log((sums * np.exp(peaks - peak)).sum()))
    return float(total - idle * math.log(2))


def _columns(
    weights: np.ndarray, summed_bias: np.ndarray, own_bias: np.ndarray, idle: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write log q as softplus of each column of ``states @ slopes + offsets``, but for the last.

    The last column is added as it is. Columns that are safe to exponentiate come first, and
    `cuts` divides them into runs whose product cannot overflow.
    """
    slopes, offsets = np.array(weights.T, np.float64), np.array(summed_bias, np.float64)
    # softplus(x) = x + softplus(-x) keeps the factors small, and so the runs long.
    flip = offsets + slopes.sum(axis=0) / 2 > 0
    linear, constant = own_bias + slopes[:, flip].sum(axis=1), offsets[flip].sum()
    sign = np.where(flip, -1.0, 1.0)
    slopes, offsets = slopes * sign, offsets * sign

    wild = np.abs(offsets) + np.abs(slopes).sum(axis=0) > _SAFE
    largest = np.logaddexp(0, offsets + np.maximum(slopes, 0).sum(axis=0))[~wild]
    growth, cuts = np.concatenate([[0], np.cumsum(largest)]), [0]
    while cuts[-1] < len(largest):
        cuts.append(int(np.searchsorted(growth, growth[cuts[-1]] + _SAFE + 1)) - 1)

    order = np.argsort(wild, kind="stable")
    columns = np.zeros((len(slopes) + idle, len(offsets) + 1))
    columns[: len(slopes), :-1], columns[: len(slopes), -1] = slopes[:, order], linear
    return columns, np.append(offsets[order], constant), np.array(cuts, np.int64)


def _table(slopes: np.ndarray, offsets: np.ndarray, tame: int) -> np.ndarray:
    """Tabulate the columns for every state of these units, the first `tame` as exponentials."""
    table = np.empty((2 ** len(slopes), len(offsets)))
    table[0] = offsets
    for unit, slope in enumerate(slopes):
        np.add(table[: 2**unit], slope, out=table[2**unit : 2 ** (unit + 1)])
    np.exp(table[:, :tame], out=table[:, :tame])
    return table
