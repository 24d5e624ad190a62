"""The contract of a model: an unnormalised density, a way to sample it, and a reference."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np


class Reference(NamedTuple):
    """A model whose log Z is known, and which can be sampled exactly. Annealing starts from it.

    Parameters
    ----------
    model : Model
        Of the same class and shape as the model that it serves.
    log_z : float
        Its exact log Z.
    draw : callable
        ``draw(count, rng)`` returns independent samples of it, of shape (count, units). The model
        is always given states of the dtype that this returns.
    """

    model: Any
    log_z: float
    draw: Callable[[int, np.random.Generator], np.ndarray]


class Model(ABC):
    """A density ``p(x) = q(x) / Z`` whose log Z is wanted. Subclass it to track your own.

    States are the rows of an array of shape (states, units). logz copies a model through
    `parameters` and `rebuild`, so yours may go on changing in place.

    Attributes
    ----------
    levels : int or None
        How many values each unit takes; None if they are real. With a number, logz checks each
        estimate against the total probability of the states that it has seen.
    """

    levels: int | None = None

    @abstractmethod
    def parameters(self) -> Mapping[str, np.ndarray]:
        """Return every array that decides the density, by name."""

    @abstractmethod
    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the unnormalised log probability of each row. It must be finite."""

    @abstractmethod
    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each row after one step of a Markov chain that leaves the density unchanged."""

    @abstractmethod
    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return where annealing starts. The nearer to `rows`, if there are any, the better."""

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a model like this one with other parameters, which go to the class by name."""
        return type(self)(**parameters)

    def interpolate(self, other: Self, fraction: float) -> Self:
        """Return the model this fraction of the way to another, by default in a straight line."""
        goal = other.parameters()
        return self.rebuild(
            {
                name: (1 - fraction) * value + fraction * goal[name]
                for name, value in self.parameters().items()
            }
        )
