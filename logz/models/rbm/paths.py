"""The paths of an RBM. Chains cache their hidden fields, which serve a weight and a move."""

from typing import Any, Self

import numpy as np

from logz.models.algebra import dot_rows, softplus_sums, tempered
from logz.models.base import Reference
from logz.models.layers import BINARY
from logz.models.mixture import Mixture
from logz.models.paths import Chains, Path, StepwisePath, TemperedPath
from logz.models.rbm.compiled import CompiledRBM, Fused
from logz.models.search import Modal, Proposal

_DEFENCE = 0.3  # of a mixture's weight stays as it was, since a short pilot misses modes


class Tempering(TemperedPath):
    """From independent visible units with fields `a` to the model. For binary units:

        log q_β(v) = a·v + β (b − a)·v + Σ_j softplus(β (c + vW))_j

    The fields scale with β, so one product serves every position.
    """  # noqa: D400

    def __init__(self, start: CompiledRBM, end: CompiledRBM) -> None:
        self.start, self.end = start, end
        self._shift = end.visible_bias - start.visible_bias.astype(np.float64)
        self._rise = end.constant - start.constant

    def place(self, states: np.ndarray) -> Chains:
        """Return chains with their hidden fields under the model."""
        return Chains(states := self.end.placed(states), (self.end.hidden_fields(states),))

    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        """Return log q less the reference's visible terms, at a β or a row of them for each."""
        linear, (fields,) = self._linear(chains.states), chains.cache
        if self.end.hidden is BINARY:
            sums = softplus_sums(fields, positions)
        else:
            columns = positions.reshape(len(positions), -1).T
            each = [self._hidden(beta).log_partition(tempered(fields, beta)) for beta in columns]
            sums = np.stack(each, 1) if positions.ndim > 1 else each[0]
        return np.asarray(positions * (linear if positions.ndim == 1 else linear[:, None]) + sums)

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
        """Do all of a ladder's sweeps in one kernel, if the model has it."""
        if not isinstance(self.end, Fused):
            return super().temper(states, around, rng, sweeps)
        line = self.start.visible_bias, (self._shift, self._rise)
        states, fields, log_q = self.end.temper(states, *line, around, rng, sweeps)
        return Chains(states, (fields,)), log_q[:, 3], log_q[:, :3]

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
        slope, rest = dot_rows(states, self._shift), self._rise
        if self.end.visible.shape:
            return (
                slope
                + rest
                + self.end.visible.log_base(states)
                - self.start.visible.log_base(states)
            )
        return slope + rest if rest else slope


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


class FromMixture(StepwisePath, Modal):
    """From a mixture over both layers: ``q(x)^β Σ_k w_k m_k(x)^(1−β)``, for ``x = (v, h)``.

    A chain stays in the mode of its component, so it needs no passage between modes, and no mode is
    counted twice. Its states are those of both layers.
    """

    def __init__(self, mixture: Mixture, model: CompiledRBM) -> None:
        self.mixture, self.model, self._constant = mixture, model, model.constant
        bases = np.split(mixture.logits, [model.n_visible], 1)
        self._visible_base, self._hidden_base = (model.placed(each.copy()) for each in bases)
        self._log_prior = np.log(mixture.weights)[:, None]

    @property
    def proposal(self) -> Proposal:
        return Proposal(Reference(None, 0.0, self._draw), self)

    def log_ratios(self, extended: np.ndarray) -> np.ndarray:
        return np.asarray(self.reweight(self.place(extended), 0.0, 1.0)[0])

    def completed(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hidden = self.model.hidden.draw(self.model.hidden_fields(states), rng)
        return np.concatenate([states, hidden], 1)

    def visible(self, extended: np.ndarray) -> np.ndarray:
        return self.layers(extended)[0]

    def reweighted(self, extended: np.ndarray, weights: np.ndarray) -> Self:
        mixture = self.mixture
        found = mixture.explain(np.asarray(extended))[1] @ weights
        shares = (1 - _DEFENCE) * found + _DEFENCE * mixture.weights
        return type(self)(Mixture(mixture.means, shares, 0.0, mixture.layer), self.model)

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.mixture.draw(count, rng)[0]

    def place(self, states: np.ndarray) -> Chains:
        """Return chains with these states, where the model lies."""
        return Chains(self.model.placed(states))

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        """Return the change in log q, and the chains with their fields and components' odds."""
        visible, hidden = self.layers(chains.states)
        fields = self.model.hidden_fields(visible)
        log_q = dot_rows(visible, self.model.visible_bias) + self._constant
        log_q += (hidden * fields).sum(1, dtype=np.float64)
        log_m = self.mixture.log_components(chains.states)
        both = self._log_prior + np.array([1 - before, 1 - after])[:, None, None] * log_m
        top = both.max(axis=1)
        running = np.exp(both - top[:, None]).cumsum(axis=1)
        totals = top + np.log(running[:, -1])
        change = (after - before) * log_q + totals[1] - totals[0]
        return change, Chains(chains.states, (fields, running[1].T))

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        """Draw each chain's component, and then sweep."""
        fields, running = chains.cache
        component = (running.T[:-1] < rng.random(len(fields)) * running[:, -1]).sum(axis=0)
        hidden = self.model.hidden.draw(fields, rng, position, self._hidden_base, component)
        visible = self.model.sample_visible(hidden, rng, position, self._visible_base, component)
        return Chains(np.concatenate([visible, hidden], 1))

    def layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the visible and the hidden part of its states."""
        model, split = self.model, self.model.n_visible
        return model.visible.typed(joint[:, :split]), model.hidden.typed(joint[:, split:])
