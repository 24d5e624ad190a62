"""A model at any temperature: the densities ``q(x)^β``, and the paths between them.

The defaults need only log q, so they serve any model. A family may have a faster move, or may be
closed under powers, as pairwise models are.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from logz.models.backend import Backend
from logz.models.base import Model, Reference
from logz.models.checked import Checked
from logz.models.paths import Chains, Geometric, TemperedPath
from logz.models.search import ModeSearch


class Powers:
    """The powers of one compiled model. Their states are those of its back end."""

    breadth, narrow, threaded = 1, False, False

    def __init__(self, backend: Backend, model: Any) -> None:
        self.backend, self.model = backend, model

    @property
    def sweep_seconds(self) -> float:
        """A rough cost of one of the model's own moves."""
        return self.backend.sweep_seconds

    def anchor(self, beta: float) -> float:
        """Return the nearest β at which the family's own search and paths apply."""
        return 1.0

    def slowdown(self, beta: float) -> float:
        """Return about how many of the model's own moves one move at this β costs."""
        return 1 + self.model.trial_states().shape[1] / 4

    def at(self, beta: float) -> Model:
        """Return the model whose density is ``q^β``."""
        return Power(self, beta)

    def search(
        self, beta: float, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[ModeSearch, Model]:
        """Return the best search that there is for ``q^β``, and the model as that takes it."""
        if beta == 1:
            return self.backend.search(rows, rng), self.model
        own = self.anchor(beta) == beta
        return self.backend.search(rows, rng) if own else ModeSearch(self, rows, rng), self.at(beta)

    def path(self, start: Any, end: Any) -> TemperedPath:
        """Return the geometric path to a power, from another or from a reference's density."""
        start = start if isinstance(start, Power) else Checked(start.model, zeros=True)
        return Geometric(start, end, self.backend.metropolis)

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the public model's log q, which is −inf outside its support."""
        return self._with_zeros.log_q(states)

    @cached_property
    def _with_zeros(self) -> Checked:
        return Checked(self.model.model, zeros=True)

    # What the default search needs of a back end.

    def tempering(self, reference: Reference, model: "Power") -> TemperedPath:
        return self.path(reference.model, model)

    def sweep(self, model: Model, states: np.ndarray, rng: np.random.Generator, sweeps: int) -> Any:
        for _ in range(sweeps):
            states = model.move(states, rng)
        return states

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        return self.backend.coordinates(states)


class ClosedPowers(Powers):
    """Those of a family in which every power is a model too, with its own search and moves."""

    def anchor(self, beta: float) -> float:
        return beta

    def slowdown(self, beta: float) -> float:
        return 1.0


class Power(Model):
    """``q^β``. A state that q forbids is forbidden at every β, even at 0."""

    def __init__(self, powers: Powers, beta: float) -> None:
        self.powers, self.beta, self.levels = powers, beta, powers.model.levels

    def parameters(self) -> Mapping[str, Any]:
        return self.powers.model.parameters()

    def log_q(self, states: np.ndarray) -> np.ndarray:
        return scaled(self.powers.log_q(states), self.beta) + self.powers.backend.log_jacobian

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.powers.path(self, self).move(Chains(states), 1.0, rng).states

    def reference(self, rows: np.ndarray | None) -> Reference:
        return self.powers.model.reference(rows)


def scaled(logs: np.ndarray, beta: float) -> np.ndarray:
    """Return β times some logarithms, in which −inf stays −inf."""
    return np.multiply(logs, beta, out=logs.copy(), where=logs > -np.inf)
