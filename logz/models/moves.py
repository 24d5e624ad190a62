"""Moves: Markov steps that leave a given density unchanged.

A model's own `Model.move` keeps that model only. The densities between two models of different
classes need a move that works from log q alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logz.numerics.progress import swept

LogDensity = Callable[[np.ndarray], np.ndarray]
_SMALLEST_STEP, _LARGEST_STEP = 0.01, 3.0  # times the scale of a real unit


class Move(ABC):
    """A Markov step for any density."""

    @abstractmethod
    def __call__(
        self, log_q: LogDensity, states: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the states after one step. `log_q` takes all the rows at once, in their order."""


@dataclass(frozen=True)
class Metropolis(Move):
    """One sweep of single-site Metropolis updates, each accepted with ``min(1, q(x′) / q(x))``.

    A discrete unit is offered one of its `values`, uniformly. A real unit is offered a normal step,
    whose sd is its `scale` times a log-uniform factor. Both proposals are symmetric and need no
    tuning.
    """

    values: np.ndarray | None
    scale: np.ndarray

    def __call__(
        self, log_q: LogDensity, states: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        states, current = states.copy(), log_q(states)
        for unit in range(states.shape[1]):
            old = states[:, unit].copy()
            states[:, unit] = self._proposed(old, unit, rng)
            offered = log_q(states)
            accepted = offered > current - rng.standard_exponential(len(old))
            states[~accepted, unit] = old[~accepted]
            current = np.where(accepted, offered, current)
        swept(len(states))
        return states

    def _proposed(self, old: np.ndarray, unit: int, rng: np.random.Generator) -> np.ndarray:
        if self.values is not None:
            return rng.choice(self.values, len(old))
        factors = np.exp(rng.uniform(np.log(_SMALLEST_STEP), np.log(_LARGEST_STEP), len(old)))
        return old + self.scale[unit] * factors * rng.standard_normal(len(old))
