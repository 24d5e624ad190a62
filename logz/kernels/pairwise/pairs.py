"""Loops over the pairs of a model. States are given as (site, chain), so that a block stays put."""

import numpy as np

from logz.numerics.jit import jit


@jit
def add_couplings(
    states: np.ndarray, pairs: np.ndarray, blocks: np.ndarray, totals: np.ndarray
) -> None:
    """Add ``Σ J_ij(s_i, s_j)`` to each chain's total."""
    for pair in range(len(pairs)):
        first, second, block = states[pairs[pair, 0]], states[pairs[pair, 1]], blocks[pair]
        for chain in range(len(totals)):
            totals[chain] += block[first[chain], second[chain]]


@jit
def coupled(blocks: np.ndarray) -> np.ndarray:
    """Say which rows of flattened blocks are not all 0."""
    found = np.zeros(len(blocks), np.bool_)
    for pair in range(len(blocks)):
        for value in blocks[pair]:
            if value != 0:
                found[pair] = True
                break
    return found
