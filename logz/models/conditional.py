"""The conditional distribution of some units of any model, given the others."""

import copy
from collections.abc import Mapping
from typing import Self

import numpy as np

from logz.models.base import IMPOSSIBLE, Model, Reference
from logz.models.checked import Checked
from logz.models.moves import Metropolis


class Conditional(Model):
    """A model of the units of a row that are not `known`. It moves by Metropolis steps.

    Its reference is independent units: uniform if they are discrete, and otherwise normal, twice as
    wide as the model's own reference.
    """

    def __init__(
        self, model: Checked, move: Metropolis, row: np.ndarray, known: np.ndarray
    ) -> None:
        trial, self.levels = model.trial_states()[:, ~known], model.levels
        self._model, self._row, self._free = Checked(model.model, zeros=True), row, ~known
        self._move = Metropolis(move.values, move.scale[~known])
        self._start = _Independent(move.values, trial.mean(axis=0), 2 * trial.std(axis=0))

    def parameters(self) -> dict[str, np.ndarray]:
        return self._model.parameters()

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        (other := copy.copy(self))._model = Checked(self._model.rebuild(parameters).model, True)
        return other

    def log_q(self, states: np.ndarray) -> np.ndarray:
        rows = np.tile(self._row, (len(states), 1))
        rows[:, self._free] = states
        return np.maximum(self._model.log_q(rows), IMPOSSIBLE)

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._move(self.log_q, states, rng)

    def reference(self, rows: np.ndarray | None) -> Reference:
        return Reference(self._start, 0.0, self._start.draw)


class _Independent:
    def __init__(self, values: np.ndarray | None, mean: np.ndarray, sd: np.ndarray) -> None:
        self.values, self.mean, self.sd = values, mean, sd

    def log_q(self, states: np.ndarray) -> np.ndarray:
        if self.values is not None:
            return np.full(len(states), -len(self.mean) * np.log(len(self.values)))
        terms = np.square((states - self.mean) / self.sd) + np.log(2 * np.pi * self.sd**2)
        return -0.5 * terms.sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.values is not None:
            return rng.choice(self.values, (count, len(self.mean)))
        return rng.normal(self.mean, self.sd, (count, len(self.mean)))
