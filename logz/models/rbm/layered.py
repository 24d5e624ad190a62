"""An RBM of any two layers, whose sweeps go a layer at a time."""

from itertools import pairwise
from typing import Any, Self

import numpy as np

from logz.kernels import Machine
from logz.kernels.machine import Walked
from logz.models.algebra import add_outer, dot_rows, tempered
from logz.models.rbm.coding import PLAIN, Coding, Parts
from logz.models.rbm.compiled import CompiledRBM
from logz.numerics.progress import swept


class Layered(CompiledRBM):
    """The methods of `Machine`, through the layers.

    On the host, products with discrete states are compiled kernels. Real visible units make all of
    it float64, since the constant of their coding can be a small difference of large terms.
    """

    def __init__(
        self, parts: Parts, coding: Coding, given: float | None, compiled: bool = True
    ) -> None:
        self.coding, self.given = coding, given
        self.visible, self.hidden, self.levels = parts.visible, parts.hidden, parts.visible.levels
        self.n_visible, self.n_hidden = parts.weights.shape
        self._machine = Machine(*parts[:3]) if self.levels and compiled else None
        if self._machine:
            self.weights, self.biases = self._machine.weights, self._machine.biases
        else:
            dtype = np.float32 if self.levels else np.float64
            self.weights = self.placed(parts.weights.astype(dtype))
            self.biases = self.placed(np.concatenate(parts[1:3]).astype(dtype))
        self.visible_bias = self.biases[: self.n_visible]
        self.hidden_bias = self.biases[self.n_visible :]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.coding, self.given)

    def made(self, parts: Parts, coding: Coding = PLAIN, given: float | None = None) -> Self:
        return type(self)(parts, coding, given)

    def changed(self) -> None:
        if self._machine:
            self._machine.changed()

    def hidden_fields(self, visible: np.ndarray) -> np.ndarray:
        if self._machine:
            return self._machine.hidden_fields(visible)
        return visible @ self.weights + self.hidden_bias

    def visible_fields(self, hidden: np.ndarray) -> np.ndarray:
        if self._machine and self.hidden.levels:
            return self._machine.visible_fields(hidden)
        return hidden.astype(self.weights.dtype, copy=False) @ self.weights.T + self.visible_bias

    def log_q_visible(self, visible: np.ndarray) -> np.ndarray:
        return np.asarray(self.placed_log_q(visible))

    def placed_log_q(self, visible: np.ndarray) -> np.ndarray:
        visible = self.placed(visible)
        own = dot_rows(visible, self.visible_bias) + self.visible.log_base(visible)
        return own + self.hidden.log_partition(self.hidden_fields(visible))

    def log_q_hidden(self, hidden: np.ndarray) -> np.ndarray:
        hidden = self.placed(hidden)
        own = dot_rows(hidden, self.hidden_bias) + self.hidden.log_base(hidden)
        return np.asarray(own + self.visible.log_partition(self.visible_fields(hidden)))

    def sample_visible(
        self,
        hidden: np.ndarray,
        rng: np.random.Generator,
        beta: Any = 1.0,
        base: Any = None,
        component: Any = None,
    ) -> np.ndarray:
        return self.visible.draw(self.visible_fields(hidden), rng, beta, base, component)

    def gibbs(self, visible: np.ndarray, rng: np.random.Generator, sweeps: int = 1) -> np.ndarray:
        for _ in range(sweeps):
            visible = self.sample_visible(self.hidden.draw(self.hidden_fields(visible), rng), rng)
            swept(len(visible))
        return visible if sweeps else visible.copy()

    def walk(
        self, visible: np.ndarray, visible_base: Any, hidden_base: Any, betas: Any, rng: Any
    ) -> tuple[np.ndarray, Walked]:
        """Run AIS along `betas`, from these fields at β = 0. The layers keep their shapes."""
        bases = [base.astype(self.weights.dtype) for base in (visible_base, hidden_base)]
        gap, betas = self.visible_bias.astype(np.float64) - bases[0], np.asarray(betas).tolist()

        def summed(beta: float) -> np.ndarray:
            return self.hidden.log_partition(tempered(fields, beta, bases[1]))

        def height(beta: float) -> np.ndarray:
            return beta * dot_rows(visible, gap) + self.visible.log_base(visible) + summed(beta)

        fields = self.hidden_fields(visible)
        log_weights = np.zeros_like(first := height(betas[0]))
        for before, beta in pairwise(betas):
            if beta != before:
                linear = (beta - before) * dot_rows(visible, gap)
                log_weights = log_weights + linear + (summed(beta) - summed(before))
            hidden = self.hidden.draw(fields, rng, beta, bases[1])
            fields = self.hidden_fields(visible := self.sample_visible(hidden, rng, beta, bases[0]))
            swept(len(visible))
        return visible, Walked(first, log_weights, height(betas[-1]))

    def rounded(self) -> Self:
        """Return a copy with no constant. Only the fused kernels gain by rounding."""
        return self.made(self.parts)

    def set_biases(self, visible_bias: np.ndarray, hidden_bias: np.ndarray) -> None:
        """Replace both biases."""
        if self._machine:
            self._machine.set_biases(visible_bias, hidden_bias)
        else:
            self.visible_bias[:], self.hidden_bias[:] = visible_bias, hidden_bias

    def add_outer(self, visible: np.ndarray, hidden_values: np.ndarray) -> None:
        add_outer(visible, hidden_values, self.weights, self.hidden_bias)
        self.changed()

    def move_towards(self, other: Self, fraction: float) -> None:
        self.weights += float(fraction) * (other.weights - self.weights)
        self.biases += float(fraction) * (other.biases - self.biases)
        self._move_rest(other, fraction)
        self.changed()
