"""The binary RBM as a target: its kernels, behind the contract that the samplers know."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from logz.models.base import Reference
from logz.models.paths import Line, Path
from logz.models.rbm import census
from logz.models.rbm.kernels import Machine
from logz.models.rbm.model import AXES, RBM, surely_binary
from logz.models.rbm.paths import Between, Tempering
from logz.models.rbm.reference import independent
from logz.models.rbm.search import CensusSearch, MixtureSearch
from logz.models.target import Search, Target


class RBMTarget(Machine, Target):
    """A float32 RBM whose states are those of the visible layer."""

    levels = 2

    def __init__(self, weights: np.ndarray, visible_bias: np.ndarray, hidden_bias: np.ndarray):
        super().__init__(weights, visible_bias, hidden_bias)
        self.narrow = min(self.n_visible, self.n_hidden) <= census.MAX_UNITS

    def public(self) -> RBM:
        """Return a copy for users."""
        return surely_binary(RBM(self.weights, self.visible_bias, self.hidden_bias))

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.weights.size

    def axes(self) -> dict[str, str]:
        """Return the names of each parameter's dimensions."""
        return AXES

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the weights and both biases, without copying."""
        return {name: getattr(self, name) for name in AXES}

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a target with other parameters."""
        return type(self)(**parameters)

    def interpolate(self, other: Self, fraction: float) -> Self:
        """Return the RBM this fraction of the way to another."""
        between = self.copy()
        between.move_towards(other, fraction)
        return between

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return log q of visible states, with the hidden layer summed out."""
        return self.log_q_visible(states)

    def sweep(self, states: np.ndarray, rng: np.random.Generator, sweeps: int) -> np.ndarray:
        """Take several sweeps in one kernel."""
        return self.gibbs(states, rng, sweeps)

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take one sweep of block Gibbs sampling."""
        return self.gibbs(states, rng)

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return independent visible units, at the rows' means or else uniform."""
        return independent(type(self), self.weights.shape, rows)

    def line_to(self, end: Self) -> Path:
        """Return the straight line to another RBM."""
        return Between(self, end)

    def tempering(self, reference: Reference) -> Line:
        """Return the path from the reference, at β = 0, to this RBM."""
        return Tempering(reference.model, self)

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> Search:
        """Return the search that suits RBMs of this shape."""
        return (CensusSearch if self.narrow else MixtureSearch)(rows, rng)
