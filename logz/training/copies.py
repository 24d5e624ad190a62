"""Tell rows that were copied from rows that recur by chance, so that a hold-out does not leak.

Chance that repeats a row also gives rows that are nearly the same. So the number of copies to
expect is the nearest-neighbour estimate of the density (Loftsgaarden and Quesenberry 1965)::

    λ = m / V(d),    V(d) = Σ_{j ≤ d} C(w, j) a^j

Here d is the Hamming distance to the nearest different row, and m the number of rows at that
distance. V(d) counts the states within d, among w columns that each have a other values. A row
that recurs although λ is below 1/1000 was copied.
"""

import numpy as np
from scipy.special import gammaln, xlogy

from logz.numerics.jit import jit

_LEAST_EXPECTED = 1e-3
_MOST_NEIGHBOURS = 10_000  # distinct rows to compare with, so that the cost is linear in the rows
# A row with more than this share of the data, and more copies than this, is one of a few states.
_COMMON_SHARE, _COMMON_COUNT = 0.05, 10


def copied_together(rows: np.ndarray) -> np.ndarray:
    """Return a cluster's number for each row, which only the copies of a copied row share."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first, which, counts = np.unique(keys, True, True, True)
    copied = (counts > 1) & (counts <= max(_COMMON_SHARE * len(rows), _COMMON_COUNT))
    if copied.any():
        stride = -(-len(first) // _MOST_NEIGHBOURS)
        others = rows[first[::stride]]
        distance, near = _nearest(rows[first[copied]], others, stride * counts[::stride])
        expected = near * np.exp(-_log_volumes(others)[distance])
        copied[copied] = expected < _LEAST_EXPECTED
    leaders = np.where(copied[which], first[which], np.arange(len(rows)))
    return np.unique(leaders, return_inverse=True)[1]


def _log_volumes(distinct: np.ndarray) -> np.ndarray:
    """Return log V(d) for each distance d, from 0 to the width.

    A column's number of other values is the odds that two distinct rows differ in it. That is 0
    for a constant, at most about 1 for a bit, and large for a real number.
    """
    count, width = distinct.shape
    repeats = (np.unique(column, return_counts=True)[1] for column in distinct.T)
    agreeing = np.array([each @ (each - 1) / 2 for each in repeats])
    odds = np.mean((count * (count - 1) / 2 - agreeing) / (agreeing + 1))
    changed = np.arange(width + 1)
    log_choices = gammaln(width + 1) - gammaln(changed + 1) - gammaln(width - changed + 1)
    return np.logaddexp.accumulate(log_choices + xlogy(changed, odds))


@jit
def _nearest(
    rows: np.ndarray, others: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's Hamming distance to the nearest different rows, and their total count."""
    distance, near = np.full(len(rows), rows.shape[1]), np.zeros(len(rows))
    for row in range(len(rows)):
        for other in range(len(others)):
            differing = np.int32(0)
            for site in range(rows.shape[1]):
                differing = np.int32(differing + (rows[row, site] != others[other, site]))
            if 0 < differing < distance[row]:
                distance[row], near[row] = differing, 0
            if differing == distance[row]:
                near[row] += counts[other]
    return distance, near
