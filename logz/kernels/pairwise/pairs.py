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
def field_sums(fields: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return ``Σ h_i(s_i)`` in float64, for states that are given as (chain, site)."""
    totals = np.zeros(len(states))
    for chain in range(len(states)):
        total = 0.0
        for site in range(len(fields)):
            total += fields[site, states[chain, site]]
        totals[chain] = total
    return totals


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


@jit
def add_counts(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Add each chain's weight at ``(left_i, right_j)`` in the block of each pair."""
    for pair in range(len(pairs)):
        first, second, block = left[pairs[pair, 0]], right[pairs[pair, 1]], out[pair]
        for chain in range(len(weights)):
            block[first[chain], second[chain]] += weights[chain]


@jit
def centre(pairs: np.ndarray, slopes: np.ndarray, means: np.ndarray, singles: np.ndarray) -> None:
    """Turn the slopes along ``x_i x_j`` into those along ``(x_i − m_i)(x_j − m_j)``."""
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        other_means, other_singles = means[second], singles[second]
        for state in range(means.shape[1]):
            mean, single, row = means[first, state], singles[first, state], slopes[pair, state]
            for other in range(len(row)):
                row[other] -= mean * other_singles[other] + single * other_means[other]


@jit
def scale(
    pairs: np.ndarray, steps: np.ndarray, scales: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Multiply each step by ``scales_i scales_j``; return ``Σ_j step_ij means_j`` for each i."""
    gains = np.zeros_like(means)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        other_scales, other_means, other_gains = scales[second], means[second], gains[second]
        for state in range(means.shape[1]):
            own, mean, row = scales[first, state], means[first, state], steps[pair, state]
            gain = np.float32(0)
            for other in range(len(row)):
                row[other] = step = row[other] * own * other_scales[other]
                other_gains[other] += step * mean
                gain += step * other_means[other]
            gains[first, state] += gain
    return gains


@jit
def gram_matrix(
    states: np.ndarray, tables: np.ndarray, pairs: np.ndarray, complete: bool
) -> np.ndarray:
    """Return ``Σ_ij k_i k_j`` for each two rows s and s′, with ``k_i = tables[i, s_i, s′_i]``."""
    gram, factors = np.empty((len(states), len(states))), np.empty(len(tables))
    for one in range(len(states)):
        for other in range(one + 1):
            total = before = 0.0
            for site in range(len(tables)):
                factors[site] = factor = tables[site, states[one, site], states[other, site]]
                total, before = total + factor * before, before + factor
            if not complete:
                total = 0.0
                for pair in range(len(pairs)):
                    total += factors[pairs[pair, 0]] * factors[pairs[pair, 1]]
            gram[one, other] = gram[other, one] = total
    return gram
