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
_SHARE = 16  # one chain in so many may be moved at a time


# From a model, some states, the chains and a rough log Z: the nats by which the mode around each
# state is too heavy for the chains that are in it.
Excess = Callable[[Any, np.ndarray, np.ndarray, float], np.ndarray]


class Unlearning:
    """Screens so many data rows at a time, the modes that were too heavy before, and `always`."""

    def __init__(
        self,
        excess: Excess,
        rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
        always: np.ndarray | None = None,
    ) -> None:
        self.excess, self.rows, self.count, self.rng = excess, rows, count, rng
        self.watched, self.always = rows[:0], rows[:0] if always is None else always

    def lacking(
        self, model: Model, chains: np.ndarray, log_z: float, found: np.ndarray
    ) -> np.ndarray:
        """Return states of modes that hold much of Z, and that the chains lack.

        `log_z` is a rough estimate from the known modes. `found` are more states to screen.
        """
        some = self.rows[self.rng.integers(len(self.rows), size=self.count)]
        ends = model.move(np.concatenate([self.watched, found, some, self.always]), self.rng)
        excess = self.excess(model, ends, chains, log_z)
        heaviest = np.argsort(-excess)[: math.ceil(len(chains) / _SHARE)]
        heavy = heaviest[excess[heaviest] > 0]
        others = self.watched[np.setdiff1d(np.arange(len(self.watched)), heavy)]
        self.watched = np.concatenate([ends[heavy], others])[:_WATCHED]
        return ends[heavy]

    def state(self) -> dict[str, Any]:
        """Return the watched states."""
        return {"watched": self.watched}

    def restore(self, state: dict[str, Any]) -> None:
        (self.watched,) = unpack(state, "the unlearning", "watched")
