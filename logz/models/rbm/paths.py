"""The paths of an RBM. Chains cache their hidden fields, which serve a weight and a move."""

from typing import Any, Self

import numpy as np

from logz.models.algebra import dot_rows, softplus_sums, tempered
from logz.models.layers import BINARY
from logz.models.mixture import Mixture, MixturePath
from logz.models.paths import Chains, Path, TemperedPath
from logz.models.rbm.compiled import CompiledRBM, Fused


class Tempering(TemperedPath):
    """From independent visible units with fields `a` to the model. For binary units:

        log q_β(v) = a·v + β (b − a)·v + Σ_j softplus(β (c + vW))_j

    The fields scale with β, so one product serves every position.
    """  # noqa: D400

    def __init__(self, start: CompiledRBM, end: CompiledRBM) -> None:
        self.start, self.end = start, end
        self._shift = end.visible_bias - start.visible_bias.astype(np.float64)
        self._rise = end.placed_constant() - start.placed_constant()

    def place(self, states: np.ndarray) -> Chains:
        """Return chains with their hidden fields under the model."""
        return Chains(states := self.end.placed(states), (self.end.hidden_fields(states),))

    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        """Return log q less the reference's visible terms, at a β or a row of them for each."""
        return np.asarray(self._placed_log_q(chains, positions))

    def _placed_log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        linear, (fields,) = self._linear(chains.states), chains.cache
        if self.end.hidden is BINARY:
            sums = softplus_sums(fields, positions)
        else:
            columns = positions.reshape(len(positions), -1).T
            each = [self._hidden(beta).log_partition(tempered(fields, beta)) for beta in columns]
            sums = np.stack(each, 1) if positions.ndim > 1 else each[0]
        return positions * (linear if positions.ndim == 1 else linear[:, None]) + sums

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        """Sweep every chain at one β, or each at its own."""
        start, end = self.start, self.end
        hidden = self._hidden(position).draw(chains.cache[0], rng, position)
        if not end.visible.shape:
            return self.place(end.sample_visible(hidden, rng, position, start.visible_bias))
        layer = start.visible.towards(end.visible, position)
        return self.place(layer.draw(end.visible_fields(hidden), rng, position, start.visible_bias))

    def temper(
        self, states: np.ndarray, around: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> tuple[Chains, np.ndarray, np.ndarray]:
        """Do all of a ladder's sweeps in one kernel, or else with one wait for the device."""
        if isinstance(self.end, Fused):
            line = self.start.visible_bias, (self._shift, self._rise)
            states, fields, log_q = self.end.temper(states, *line, around, rng, sweeps)
            return Chains(states, (fields,)), log_q[:, 3], log_q[:, :3]
        own, chains = around[:, 1].copy(), self.place(states)
        before = self._placed_log_q(chains, own)[:, None]
        for _ in range(sweeps):
            chains = self.move(chains, own, rng)
        log_q = np.asarray(np.hstack([self._placed_log_q(chains, around), before]))
        return chains, log_q[:, 3], log_q[:, :3]

    def ais(
        self, states: np.ndarray, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS in one walk with rounded weights, and reweight to them and back."""
        if self.end.visible.shape or self.end.hidden.shape:  # a walk keeps the layers' shapes
            return super().ais(states, positions, rng)
        first = self.log_q(self.place(states), positions[:1])
        bases = self.start.visible_bias, np.zeros(self.end.n_hidden)
        states, found = self.end.rounded().walk(states, *bases, positions, rng)
        last = self.log_q(self.place(states), positions[-1:])
        return states, found.first - first + found.log_weights + last - found.last

    def energies(self, states: np.ndarray, betas: Any, rng: np.random.Generator) -> np.ndarray:
        """Draw the hidden layer too; return energies of both, with density ``exp(−β energy)``."""
        fields = self.end.hidden_fields(states)
        hidden = self._hidden(betas).draw(fields, rng, betas)
        own = self.end.hidden.log_base(hidden) - self.start.hidden.log_base(hidden)
        return -(self._linear(states) + (hidden * fields).sum(axis=1, dtype=np.float64) + own)

    def _hidden(self, beta: Any) -> Any:
        return self.start.hidden.towards(self.end.hidden, beta)

    def _linear(self, states: np.ndarray) -> np.ndarray:
        """Return the slope in β of the terms that have no hidden unit."""
        slope = dot_rows(states, self._shift) + self._rise
        if self.end.visible.shape:
            return slope + self.end.visible.log_base(states) - self.start.visible.log_base(states)
        return slope


class Between(Path):
    """The straight line between the parameters of two RBMs. It is walked once, from its start."""

    stride = least_stride = 5  # each new model costs about two sweeps, and adds little after fewer

    def __init__(self, start: CompiledRBM, end: CompiledRBM) -> None:
        self.here, self.position, self.end = start, 0.0, end

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Take one step along the line for every `stride` moves. The chains cache their log q."""
        assert positions[0] == self.position
        states, log_weights = chains.states, np.zeros(len(chains.states))
        (log_q,) = chains.cache or (self.here.log_q(states),)
        zeros = np.zeros(self.end.n_visible), np.zeros(self.end.n_hidden)
        for first in range(1, len(positions), self.stride):
            taken = positions[first : first + self.stride]
            if taken[-1] == 1:
                self.here = self.end
            else:
                self.here = self.here if self.position else self.here.copy()
                self.here.move_towards(self.end, (taken[-1] - self.position) / (1 - self.position))
            self.position = taken[-1]
            states, found = self.here.walk(states, *zeros, np.ones(len(taken) + 1), rng)
            constant = self.here.constant
            log_weights, log_q = log_weights + found.first + constant - log_q, found.last + constant
        return Chains(states, (log_q,)), log_weights


class FromMixture(MixturePath):
    """From a mixture over both layers. Its states are ``x = (v, h)``."""

    def __init__(self, mixture: Mixture, model: CompiledRBM) -> None:
        self.mixture, self.model, self._constant = mixture, model, model.constant
        bases = np.split(mixture.logits, [model.n_visible], 1)
        self._visible_base, self._hidden_base = (model.placed(each.copy()) for each in bases)

    def with_mixture(self, mixture: Mixture) -> Self:
        return type(self)(mixture, self.model)

    def completed(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden = self.model.hidden.draw(self.model.hidden_fields(states), rng)
        return np.concatenate([states, hidden], 1)

    def visible(self, extended: np.ndarray) -> np.ndarray:
        return self.layers(extended)[0]

    def place(self, states: np.ndarray) -> Chains:
        """Return chains with these states, where the model lies."""
        return Chains(self.model.placed(states))

    def score(self, states: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        visible, hidden = self.layers(states)
        fields = self.model.hidden_fields(visible)
        log_q = dot_rows(visible, self.model.visible_bias) + self._constant
        return log_q + (hidden * fields).sum(1, dtype=np.float64), (fields,)

    def sweep(self, chains: Chains, position: float, component: np.ndarray, rng: Any) -> np.ndarray:
        fields = chains.cache[0]
        hidden = self.model.hidden.draw(fields, rng, position, self._hidden_base, component)
        visible = self.model.sample_visible(hidden, rng, position, self._visible_base, component)
        return np.concatenate([visible, hidden], 1)

    def layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the visible and the hidden part of its states."""
        model, split = self.model, self.model.n_visible
        return model.visible.typed(joint[:, :split]), model.hidden.typed(joint[:, split:])
