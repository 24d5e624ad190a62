"""Finds heavy modes that the chains lack, so that training can unlearn them.

The data raise a sharp mode whenever one of its rows comes by, but a chain hardly ever falls into
it, even on a ladder. It can so come to hold all of Z. A chain that is put there lowers it again.
"""

import math
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.mean_field import Modes, slack_of

_ROWS = 96  # of the data, that are screened at a time
_WATCHED = 32  # modes; one that has been unlearned soon grows again
_CHAINS = 32  # that stand for what the chains have
_SHARE = 16  # one chain in so many may be moved at a time


class Unlearning:
    """Screens data rows, and the modes that have been too heavy before."""

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rows, self.rng, self.watched = rows, rng, rows[:0]

    def lacking(
        self, model: CompiledRBM, chains: np.ndarray, log_z: float, found: np.ndarray
    ) -> np.ndarray:
        some = self.rows[self.rng.integers(len(self.rows), size=_ROWS)]
        starts = np.concatenate([self.watched, found, some])
        bounds = Modes.of(model, ends := model.gibbs(starts, self.rng)).bounds
        least = log_z - slack_of(model)
        if bounds.max() < least:
            return ends[:0]
        least = max(least, Modes.of(model, chains[:_CHAINS]).bounds.max() + 1)
        heaviest = np.argsort(-bounds)[: math.ceil(len(chains) / _SHARE)]
        heavy = heaviest[bounds[heaviest] > least]
        others = self.watched[np.setdiff1d(np.arange(len(self.watched)), heavy)]
        self.watched = np.concatenate([ends[heavy], others])[:_WATCHED]
        return ends[heavy]

    def state(self) -> dict[str, Any]:
        """Return the watched states."""
        return {"watched": self.watched}

    def restore(self, state: dict[str, Any]) -> None:
        (self.watched,) = unpack(state, "the unlearning", "watched")
