"""Near-duplicates in an alignment: the weights that discount them, and a split that joins them."""

import math
from typing import Any

import numpy as np

from logz.checks import number, whole
from logz.diagnostics import InputError, option
from logz.numerics.jit import jit
from logz.numerics.progress import counting
from logz.rows.units import categories

IDENTITY = 0.8  # the field's usual threshold
_MOST_WORK = 5e12  # rows² × sites: a few minutes
_CALL_WORK = 1e9  # between two chances to see a Ctrl-C
_LANES = 32  # rows are padded to whole vectors of bytes


def sequence_weights(rows: Any, identity: float = IDENTITY) -> np.ndarray:
    """Return each row's usual weight: one over the number of rows near it, itself included.

    Parameters
    ----------
    rows : array_like of shape (rows, sites)
        The numbers or the labels of states, as `load_data` gives them for an alignment.
    identity : float
        Two rows are near if they agree in at least this share of the sites. A gap is a state.

    Returns
    -------
    numpy.ndarray of shape (rows,)
    """
    return 1 / _neighbours(rows, identity)[0]


def split_sequences(
    rows: Any, share: float = 0.1, identity: float = IDENTITY, seed: int = 0
) -> np.ndarray:
    """Choose rows to hold out, so that none is near a row that stays.

    Rows that are joined by a chain of near ones stay together.

    Parameters
    ----------
    rows : array_like of shape (rows, sites)
    share : float
        The most of the rows to hold out.
    identity : float
        As for `sequence_weights`.
    seed : int

    Returns
    -------
    numpy.ndarray of bool, of shape (rows,)
        Whether each row is held out.

    Raises
    ------
    InputError
        If every cluster of near rows is larger than that share.
    """
    share, rng = number(share, "share", below=1), np.random.default_rng(whole(seed, "seed", 0))
    clusters = clusters_of(rows, identity)
    if not (held := whole_clusters(clusters, int(share * len(clusters)), rng)).any():
        raise InputError(
            f"No cluster of rows with an identity of {identity:g} is small enough to hold out. "
            "Raise the share or the identity."
        )
    return held


def can_compare(rows: np.ndarray) -> bool:
    """Say whether comparing every pair of these rows takes a few minutes at most."""
    return len(rows) * rows.size <= _MOST_WORK


def clusters_of(rows: Any, identity: float = IDENTITY) -> np.ndarray:
    """Return the number of each row's cluster, by single linkage."""
    return np.unique(_neighbours(rows, identity)[1], return_inverse=True)[1]


def whole_clusters(clusters: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Mark clusters in a random order, passing over any that would make more than `most` rows."""
    sizes = np.bincount(clusters)
    taken = np.zeros(len(sizes), bool)
    for cluster in rng.permutation(len(sizes)):
        if sizes[cluster] <= most:
            taken[cluster], most = True, most - sizes[cluster]
    return taken[clusters]


def _neighbours(rows: Any, identity: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of rows near each, and the first row of its cluster."""
    codes = np.asarray(categories(rows, "rows")[0])
    (count, sites), identity = codes.shape, number(identity, "identity", positive=True)
    if identity > 1:
        raise InputError(
            f"{option('identity')} is a share of the sites, such as 0.8, not {identity:g}."
        )
    if not can_compare(codes):
        raise InputError(
            f"Comparing every pair of {count:,} rows would take too long; at {sites:,} sites the "
            f"limit is {math.isqrt(int(_MOST_WORK / sites)):,}. Cluster them with a tool such as "
            f"MMseqs2, and give the validation rows and the weights yourself, or turn off "
            f"{option('sequence_weights')}."
        )
    padded = np.pad(codes, [(0, 0), (0, -sites % _LANES)])
    apart = int(sites * (1 - identity) + 1e-9)
    counts, roots, size = np.ones(count), np.arange(count), math.ceil(_CALL_WORK / padded.size)
    with counting("comparing rows", range(0, count, size)) as starts:
        for first in starts:
            _link(padded, apart, first, min(first + size, count), counts, roots)
    while (roots[roots] != roots).any():
        roots = roots[roots]
    return counts, roots


@jit
def _link(
    codes: np.ndarray, apart: int, start: int, stop: int, counts: np.ndarray, roots: np.ndarray
) -> None:
    """Count and join each of these rows with the earlier ones that differ in few enough sites."""
    for row in range(start, stop):
        for other in range(row):
            differing = np.int32(0)
            for site in range(codes.shape[1]):
                differing = np.int32(differing + (codes[row, site] != codes[other, site]))
            if differing <= apart:
                counts[row] += 1
                counts[other] += 1
                one, two = row, other
                while roots[one] != one or roots[two] != two:
                    one, two = roots[one], roots[two]
                roots[row] = roots[other] = roots[one] = roots[two] = min(one, two)
