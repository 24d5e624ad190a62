"""Finds heavy modes that the chains lack, so that training can unlearn them.

The data raise a sharp mode whenever one of its rows comes by, but a chain hardly ever falls into
it, even on a ladder. It can so come to hold all of Z. A chain that is put there lowers it again.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Model

_WATCHED = 32  # modes; one that has been unlearned soon grows again
_CHAINS = 32  # that stand for what the chains have
_SHARE = 16  # one chain in so many may be moved at a time


class Unlearning:
    """Screens so many data rows at a time, and the modes that have been too heavy before.

    `weigh` gives about the log mass of the mode around each state, up to `slack` nats too low. The
    states `always` are screened too.
    """

    def __init__(
        self,
        rows: np.ndarray,
        count: int,
        weigh: Callable[[Any, np.ndarray], np.ndarray],
        slack: float,
        rng: np.random.Generator,
        always: np.ndarray | None = None,
    ) -> None:
        self.rows, self.count, self.weigh, self.slack, self.rng = rows, count, weigh, slack, rng
        self.watched, self.always = rows[:0], rows[:0] if always is None else always

    def lacking(
        self, model: Model, chains: np.ndarray, log_z: float, found: np.ndarray
    ) -> np.ndarray:
        """Return states of modes that hold much of Z, and outweigh any that a chain is in.

        `log_z` is a rough estimate from the known modes. `found` are more states to screen.
        """
        some = self.rows[self.rng.integers(len(self.rows), size=self.count)]
        ends = model.move(np.concatenate([self.watched, found, some, self.always]), self.rng)
        masses, least = self.weigh(model, ends), log_z - self.slack
        if masses.max() < least:
            return ends[:0]
        least = max(least, self.weigh(model, chains[:_CHAINS]).max() + 1)
        heaviest = np.argsort(-masses)[: math.ceil(len(chains) / _SHARE)]
        heavy = heaviest[masses[heaviest] > least]
        others = self.watched[np.setdiff1d(np.arange(len(self.watched)), heavy)]
        self.watched = np.concatenate([ends[heavy], others])[:_WATCHED]
        return ends[heavy]

    def state(self) -> dict[str, Any]:
        """Return the watched states."""
        return {"watched": self.watched}

    def restore(self, state: dict[str, Any]) -> None:
        (self.watched,) = unpack(state, "the unlearning", "watched")
