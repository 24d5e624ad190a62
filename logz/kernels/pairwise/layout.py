"""A pairwise model as the sweeps read it: each site with its neighbours, and their couplings."""

import math
from typing import NamedTuple

import numpy as np

from logz.numerics.jit import jit

WIDTH = 8  # float32 values; a site's states are padded to a multiple of it
MOST_TWINNED = 5  # states; with more, the rows of a site would outgrow the cache
TWIN_ROWS = MOST_TWINNED**2  # of a slot that holds twins; with fewer states, the last are unused
NEVER = -1e30  # stands for the field −inf, which would make NaN


class Layout(NamedTuple):
    """A pairwise model in float32, or several that differ only in their fields.

    Attributes
    ----------
    fields : ndarray
        As (model, site, padded state); for spins, as (model, site, 1).
    bounds : ndarray
        The slots of site i run from ``bounds[2 i]`` to ``bounds[2 i + 2]``. Those of the neighbours
        that come after it start at ``bounds[2 i + 1]``.
    neighbours : ndarray
        The site in each slot. On a complete graph of few states, a slot holds the twins 2k and
        2k + 1 instead, under the number ``sites + k``, with a row for each joint state.
    couplings : ndarray
        As (slot, the neighbour's state, the site's padded state); for spins, as (slot, 1, 1).
    constants : ndarray
        What each model's log q has besides.
    """

    fields: np.ndarray
    bounds: np.ndarray
    neighbours: np.ndarray
    couplings: np.ndarray
    constants: np.ndarray


def potts_layout(pairs: np.ndarray, blocks: np.ndarray, fields: np.ndarray) -> Layout:
    """Lay out a finite block for each sorted pair, and fields as (model, site, state)."""
    models, sites, states = fields.shape
    padded = np.zeros((models, sites, states + -states % WIDTH), np.float32)
    padded[..., :states] = np.maximum(fields, NEVER)
    if states <= MOST_TWINNED and len(pairs) == sites * (sites - 1) // 2 > 0:
        return Layout(padded, *_twinned(blocks, sites), np.zeros(models))
    bounds, neighbours, slots = _slots(pairs, sites)
    _fill(blocks, slots, couplings := _aligned(len(neighbours), states, padded.shape[2]))
    return Layout(padded, bounds, neighbours, couplings, np.zeros(models))


def spin_layout(pairs: np.ndarray, blocks: np.ndarray, fields: np.ndarray) -> Layout:
    """Do the same for sites that all have two states, as ``c + Σ h_i s_i + Σ J_ij s_i s_j``."""
    sites, signs = fields.shape[1], np.array([[1, -1, -1, 1], [-1, -1, 1, 1], [-1, 1, -1, 1]])
    both, first, second = signs / 4 @ blocks.reshape(-1, 4).T
    own = (fields[..., 1].astype(float) - fields[..., 0]) / 2
    own += np.bincount(pairs[:, 0], first, sites) + np.bincount(pairs[:, 1], second, sites)
    bounds, neighbours, slots = _slots(pairs, sites)
    couplings = np.empty((len(neighbours), 1, 1), np.float32)
    couplings[slots, 0, 0] = both[:, None]
    constants = fields.sum(axis=(1, 2), dtype=float) / 2 + blocks.sum(dtype=float) / 4
    return Layout(own[..., None].astype(np.float32), bounds, neighbours, couplings, constants)


def _twinned(blocks: np.ndarray, sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bounds, neighbours and couplings of a complete graph, in half of the slots."""
    twins, own = (sites + 1) // 2, np.arange(sites)
    bounds = np.append(np.stack([own * twins, own * twins + (own + 1) // 2], 1), sites * twins)
    _fill_twins(blocks, sites, couplings := _aligned(sites * twins, TWIN_ROWS, WIDTH))
    return bounds, np.tile(sites + np.arange(twins), sites), couplings


def _aligned(*shape: int) -> np.ndarray:
    """Return uninitialised float32 memory that starts on a cache line."""
    memory = np.empty((size := math.prod(shape)) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


@jit
def _fill_twins(blocks: np.ndarray, sites: int, out: np.ndarray) -> None:
    states, twins = blocks.shape[1], (sites + 1) // 2
    rows, flat = np.zeros((2, states, WIDTH), np.float32), out.reshape(-1)
    for slot in range(len(out)):
        site = slot // twins
        for twin in range(2):
            other = 2 * (slot % twins) + twin
            low, high = min(site, other), max(site, other)
            pair = low * (2 * sites - low - 3) // 2 + high - 1
            for theirs in range(states):
                for own in range(states):
                    value = np.float32(0)
                    if site != other < sites:
                        value = (
                            blocks[pair, own, theirs] if low == site else blocks[pair, theirs, own]
                        )
                    rows[twin, theirs, own] = value
        for first in range(states):
            for second in range(states):
                at = np.uint64((slot * TWIN_ROWS + first * states + second) * WIDTH)
                for own in range(WIDTH):
                    flat[at + np.uint64(own)] = rows[0, first, own] + rows[1, second, own]


@jit
def _slots(pairs: np.ndarray, sites: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bounds, the neighbours, and each pair's slot at its first and its second site."""
    bounds = np.zeros(2 * sites + 1, np.int64)
    for pair in range(len(pairs)):
        bounds[2 * pairs[pair, 0] + 2] += 1
        bounds[2 * pairs[pair, 1] + 1] += 1
    for index in range(2 * sites):
        bounds[index + 1] += bounds[index]
    free, neighbours = bounds.copy(), np.empty(2 * len(pairs), np.int64)
    slots = np.empty((len(pairs), 2), np.int64)
    for pair in range(len(pairs)):
        for end in range(2):
            part = 2 * pairs[pair, end] + 1 - end
            slots[pair, end], neighbours[free[part]] = free[part], pairs[pair, 1 - end]
            free[part] += 1
    return bounds, neighbours, slots


@jit
def _fill(blocks: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    states, width = out.shape[1:]
    for pair in range(len(blocks)):
        block, first, second = blocks[pair], out[slots[pair, 0]], out[slots[pair, 1]]
        for row in range(states):
            for column in range(states):
                first[row, column], second[row, column] = block[column, row], block[row, column]
            for column in range(states, width):
                first[row, column] = second[row, column] = 0
