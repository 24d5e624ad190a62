"""A pairwise model as the sweeps read it: each site with its neighbours, and their couplings."""

from typing import NamedTuple

import numpy as np

from logz.numerics.jit import jit

WIDTH = 8  # float32 values; a site's states are padded to a multiple of it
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
        The site in each slot.
    couplings : ndarray
        Flat, as (slot, the neighbour's state, the site's padded state); for spins, one a slot.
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
    bounds, neighbours, slots = _slots(pairs, sites)
    couplings = _aligned(len(neighbours) * states * padded.shape[2])
    _fill(blocks, slots, couplings.reshape(len(neighbours), states, padded.shape[2]))
    return Layout(padded, bounds, neighbours, couplings, np.zeros(models))


def spin_layout(pairs: np.ndarray, blocks: np.ndarray, fields: np.ndarray) -> Layout:
    """Do the same for sites that all have two states, as ``c + Σ h_i s_i + Σ J_ij s_i s_j``."""
    sites, signs = fields.shape[1], np.array([[1, -1, -1, 1], [-1, -1, 1, 1], [-1, 1, -1, 1]])
    both, first, second = signs / 4 @ blocks.reshape(-1, 4).T
    own = (fields[..., 1].astype(float) - fields[..., 0]) / 2
    own += np.bincount(pairs[:, 0], first, sites) + np.bincount(pairs[:, 1], second, sites)
    bounds, neighbours, slots = _slots(pairs, sites)
    couplings = np.empty(len(neighbours), np.float32)
    couplings[slots] = both[:, None]
    constants = fields.sum(axis=(1, 2), dtype=float) / 2 + blocks.sum(dtype=float) / 4
    return Layout(own[..., None].astype(np.float32), bounds, neighbours, couplings, constants)


def _aligned(size: int) -> np.ndarray:
    """Return uninitialised float32 memory that starts on a cache line."""
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size]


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
