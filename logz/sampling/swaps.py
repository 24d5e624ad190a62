"""Swap schedules: each gives every rung its partner for one step, or itself to sit out."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

Schedule = Callable[[int, int, np.random.Generator], np.ndarray]


def deterministic_even_odd(rungs: int, step: int, rng: np.random.Generator) -> np.ndarray:
    """Alternate between the even and the odd pairs, so that particles keep their direction."""
    return _neighbours(rungs, step % 2)


def stochastic_even_odd(rungs: int, step: int, rng: np.random.Generator) -> np.ndarray:
    """Take the even or the odd pairs, at random."""
    return _neighbours(rungs, int(rng.integers(2)))


def random_next_neighbour(rungs: int, step: int, rng: np.random.Generator) -> np.ndarray:
    """Take one pair of neighbours, at random."""
    return _pair_up(rungs, rng.integers(rungs - 1) + np.arange(2))


def all_pairs(rungs: int, step: int, rng: np.random.Generator) -> np.ndarray:
    """Pair all the rungs at random, whether or not they are neighbours."""
    return _pair_up(rungs, rng.permutation(rungs))


SCHEDULES: dict[str, Schedule] = {
    "deo": deterministic_even_odd,
    "seo": stochastic_even_odd,
    "rnn": random_next_neighbour,
    "ape": all_pairs,
}


@lru_cache(maxsize=8)
def _neighbours(rungs: int, first: int) -> np.ndarray:
    return _pair_up(rungs, np.arange(first, rungs))


def _pair_up(rungs: int, order: np.ndarray) -> np.ndarray:
    """Pair the listed rungs two by two."""
    left, right = order[: len(order) // 2 * 2].reshape(-1, 2).T
    partner = np.arange(rungs)
    partner[left], partner[right] = right, left
    return partner
