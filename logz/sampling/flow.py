"""How particles travel along a ladder, and where its rungs should therefore stand.

A particle is labelled up on reaching the coldest rung, and down on reaching the hottest while
labelled up. Round trips are quickest when the share of up labels, ``f_up``, falls linearly with the
rung index (Katzgraber et al. 2006; Desjardins, Courville and Bengio 2010).
"""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.numerics.jit import jit

_UP, _DOWN = 1, -1
_SWAP_MEMORY = 200  # steps


class Flow:
    """The labels and ages of the particles, and moving averages of what each rung has seen."""

    def __init__(self, rungs: int, chains: int) -> None:
        self.labels = np.zeros((rungs, chains), np.int8)
        self.ages = np.zeros((rungs, chains))
        line = np.linspace(1, 0, rungs)
        self.counts = 1e-3 * np.stack([line, 1 - line])  # up and down; a faint linear prior
        self.swap_rates = np.ones(rungs - 1)
        self.trips = np.zeros(2)  # round trips completed, and their total length
        self.steps = 0

    def follow(self, order: np.ndarray, log_swap: np.ndarray, memory: float | None) -> None:
        """Move the labels with the swapped particles, and count.

        `log_swap` holds the log acceptance ratios of all neighbours. The counts forget over
        `memory` steps; the default is the return time.
        """
        self.steps += 1
        order = order.reshape(self.labels.shape)
        self.labels, self.ages = self.labels.take(order), self.ages.take(order)
        _count(self.labels, self.ages, self.counts, self.trips, memory or 0.0)
        _average_swaps(self.swap_rates, log_swap, 1 / min(memory or _SWAP_MEMORY, self.steps))

    @property
    def return_time(self) -> float:
        """The mean age of the particles, which estimates the length of a round trip."""
        return float(self.ages.mean())

    @property
    def f_up(self) -> np.ndarray:
        """The share of up labels among the labelled particles at each rung."""
        return self.counts[0] / (self.counts[0] + self.counts[1])

    def best_betas(self, betas: np.ndarray) -> np.ndarray:
        """Return the βs at which ``f_up`` would be linear in the rung index."""
        _invert(self.counts, betas, best := betas.copy())
        return best

    def insert(self, rung: int) -> None:
        """Make room for a new rung, which copies the one now in its place."""
        self.labels = np.insert(self.labels, rung, self.labels[rung], 0)
        self.ages = np.insert(self.ages, rung, self.ages[rung], 0)
        between = self.counts[:, rung - 1 : rung + 1].mean(axis=1)
        self.counts = np.insert(self.counts, rung, between, axis=1)
        self.swap_rates = np.insert(self.swap_rates, rung - 1, self.swap_rates[rung - 1])

    def state(self) -> dict[str, Any]:
        """Return the labels, the ages and the counts."""
        return {
            "labels": self.labels,
            "ages": self.ages,
            "counts": self.counts,
            "swap_rates": self.swap_rates,
            "trips": self.trips,
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        saved = unpack(state, "the ladder's flow", *self.state())
        self.labels, self.ages, self.counts, self.swap_rates, self.trips, self.steps = saved


@jit
def _count(
    labels: np.ndarray,
    ages: np.ndarray,
    counts: np.ndarray,
    trips: np.ndarray,
    memory: float,
) -> None:
    rungs, chains = labels.shape
    total_age = 0.0
    for chain in range(chains):
        if labels[0, chain] == _DOWN:
            trips[0] += 1
            trips[1] += ages[0, chain]
            ages[0, chain] = 0
        labels[0, chain] = _UP
        if labels[rungs - 1, chain] == _UP:
            labels[rungs - 1, chain] = _DOWN
        for rung in range(rungs):
            ages[rung, chain] += 1
            total_age += ages[rung, chain]
    rate = 1 / (memory if memory > 0 else max(total_age / (rungs * chains), 2.0))
    for rung in range(rungs):
        up = down = 0
        for chain in range(chains):
            up += labels[rung, chain] == _UP
            down += labels[rung, chain] == _DOWN
        # A rung that no label has reached keeps its counts, so that f_up is never 0/0.
        if up + down:
            counts[0, rung] += rate * (up / chains - counts[0, rung])
            counts[1, rung] += rate * (down / chains - counts[1, rung])


@jit
def _average_swaps(rates: np.ndarray, log_swap: np.ndarray, rate: float) -> None:
    gaps, chains = log_swap.shape
    for gap in range(gaps):
        accepted = 0.0
        for chain in range(chains):
            accepted += np.exp(min(log_swap[gap, chain], 0.0))
        rates[gap] += rate * (accepted / chains - rates[gap])


@jit
def _invert(counts: np.ndarray, betas: np.ndarray, best: np.ndarray) -> None:
    """Walk down the interpolated curve of f_up, made monotone, to each evenly spaced level."""
    last = len(betas) - 1
    gap, above, below = -1, 1.0, 1.0
    for rung in range(1, last):
        level = 1 - rung / last
        while below > level:
            gap += 1
            up, down = counts[0, gap + 1], counts[1, gap + 1]
            above, below = below, min(below, up / (up + down))
        share = (above - level) / (above - below)
        best[rung] = betas[gap] + share * (betas[gap + 1] - betas[gap])
