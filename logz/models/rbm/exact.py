"""Exact log Z, by enumerating the smaller layer in float64.

For two binary layers, the enumerated units fall into a low, a middle and a high group, and ``exp``
of each group's share of the fields is tabulated. A summed-out unit then contributes
``1 + low * (middle * high)``: a multiply-add, with no logarithm. Units whose exponentials could
overflow take a direct softplus.
"""

import math

import numpy as np

from logz.diagnostics import NotEnumerableError
from logz.models.layers import BINARY, Potts
from logz.models.rbm.coding import Parts
from logz.numerics.progress import counting
from logz.numerics.weights import log_sum_exp

MAX_UNITS = 32

_MIDDLE_UNITS = 6
_SAFE = 690.0  # exp of this fits a float64, with room to spare
_FACTOR_SECONDS, _STATE_FACTORS, _CALL_SECONDS = 5e-11, 30, 3e-4
_TINY = 2**15  # fields in all; NumPy sums so few in about a millisecond, with no compiler to load
_MOST_BITS = 24  # of the enumerated layer, if the two are not both binary
_LAYER_SECONDS, _CELLS = 4e-8, 2**21  # of one summed-out unit in one state; and fields at a time


def seconds(parts: Parts) -> float:
    """Return a rough cost of enumeration on one core; infinite if it would be refused."""
    if parts.visible is parts.hidden is BINARY:
        small, large = sorted(parts.weights.shape)
        factors = 2.0**small * (large + _STATE_FACTORS) if small <= MAX_UNITS else math.inf
        return _CALL_SECONDS + factors * _FACTOR_SECONDS
    parts = min(parts, parts.flipped(), key=_bits)
    units = len(parts.hidden_bias) / (
        4 * parts.hidden.levels if isinstance(parts.hidden, Potts) else 1
    )
    return 2.0 ** _bits(parts) * units * _LAYER_SECONDS if _bits(parts) <= _MOST_BITS else math.inf


def log_z_of(parts: Parts) -> float:
    """Return log Z of any two layers."""
    small, large = sorted(parts.weights.shape)
    if parts.visible is parts.hidden is BINARY and large << small > _TINY:
        return exact_log_z(*parts[:3])
    parts = min(parts, parts.flipped(), key=_bits)
    if (bits := _bits(parts)) > _MOST_BITS:
        raise NotEnumerableError(
            f"Exact log Z needs a discrete layer of at most 2**{_MOST_BITS} states, but the "
            f"smallest of this model has 2**{bits:.4g}."
        )
    if isinstance(parts.hidden, Potts) and (log_z := _under_potts(parts)) is not None:
        return log_z
    count, size = round(2**bits), max(_CELLS // len(parts.hidden_bias), 1)
    with counting("enumerating", range(0, count, size)) as starts:
        numbers = (np.arange(start, min(start + size, count)) for start in starts)
        sums = [log_sum_exp(parts.log_q(_states(parts, each))) for each in numbers]
    return float(log_sum_exp(np.array(sums)))


def _bits(parts: Parts) -> float:
    """Return the logarithm to base 2 of the number of visible states."""
    if isinstance(layer := parts.visible, Potts):
        return len(parts.weights) / layer.levels * math.log2(layer.levels)
    return len(parts.weights) if layer.levels else math.inf


def _states(parts: Parts, numbers: np.ndarray) -> np.ndarray:
    """Return the visible states that have these numbers."""
    if not isinstance(layer := parts.visible, Potts):
        return (numbers[:, None] >> np.arange(len(parts.weights)) & 1).astype(np.float64)
    places = layer.levels ** np.arange(len(parts.weights) // layer.levels)
    return layer.one_hot(numbers[:, None] // places % layer.levels).astype(np.float64)


def _under_potts(parts: Parts) -> float | None:
    """Sum over binary units in two halves, whose exponentials multiply; None if they underflow."""
    slopes, half = np.column_stack([parts.weights, parts.visible_bias]), len(parts.weights) // 2
    offsets, halves, reach = np.append(parts.hidden_bias, 0), [], 0.0
    for table in _table(slopes[:half], offsets, 0), _table(slopes[half:], 0 * offsets, 0):
        fields = table[:, :-1].reshape(len(table), parts.hidden.levels or 1, -1)
        top = fields.max(axis=1, keepdims=True)
        reach += (top - fields).max()
        halves.append((np.exp(fields - top).T.copy(), table[:, -1] + top.sum(axis=(1, 2))))
    if reach > _SAFE:
        return None
    (low, low_logs), (high, high_logs) = halves
    logs = low_logs[:, None] + high_logs
    for one, other in zip(low, high, strict=True):
        logs += np.log(one.T @ other)
    return float(log_sum_exp(logs.ravel()))


def exact_log_z(weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> float:
    """Return log Z of two binary layers."""
    if min(weights.shape) > MAX_UNITS:
        raise NotEnumerableError(
            f"Exact log Z needs a layer of at most {MAX_UNITS} units, but this model is "
            f"{weights.shape[0]} × {weights.shape[1]}."
        )
    from logz.kernels.enumeration import LOW_UNITS, enumerate_states
    from logz.kernels.sharing import share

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
    with counting("enumerating", range(2 ** len(outer))) as states:
        for state in states:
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
