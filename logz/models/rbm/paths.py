"""The paths of an RBM. A move uses the hidden fields of the last ratio."""

from typing import Any

import numpy as np

from logz.models.algebra import dot_rows, softplus_sums, tempered
from logz.models.layers import BINARY
from logz.models.mixture import Mixture
from logz.models.paths import Line, Particles, Path


class Tempering(Line):
    """From independent visible units with fields `a` to the model. For binary units:

        log q_β(v) = a·v + β (b − a)·v + Σ_j softplus(β (c + vW))_j

    The fields scale with β, so one product serves every position.
    """  # noqa: D400

    start: Any
    end: Any

    def __init__(self, start: Any, end: Any) -> None:
        super().__init__(start, end)
        self._shift = end.visible_bias - start.visible_bias.astype(np.float64)
        self._rise = end.constant - start.constant

    def place(self, states: np.ndarray) -> Particles:
        """Return particles with their hidden fields under the model."""
        return Particles(states := self.end.placed(states), (self.end.hidden_fields(states),))

    def log_q(self, particles: Particles, positions: np.ndarray) -> np.ndarray:
        """Return log q less the reference's visible terms, at a β or a row of them for each."""
        linear, (fields,) = self._linear(particles.states), particles.work
        if self.end.hidden is BINARY:
            sums = softplus_sums(fields, positions)
        else:
            columns = positions.reshape(len(positions), -1).T
            each = [self._hidden(beta).log_partition(tempered(fields, beta)) for beta in columns]
            sums = np.stack(each, 1) if positions.ndim > 1 else each[0]
        return np.asarray(positions * (linear if positions.ndim == 1 else linear[:, None]) + sums)

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Return log q at `after` less at `before`, and the particles."""
        old, new = self.log_q(particles, np.array([[before, after]])).T
        return new - old, particles

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Sweep every particle at one β, or each at its own."""
        start, end = self.start, self.end
        hidden = self._hidden(position).draw(particles.work[0], rng, position)
        if not end.visible.shape:
            return self.place(end.sample_visible(hidden, rng, position, start.visible_bias))
        layer = start.visible.towards(end.visible, position)
        return self.place(layer.draw(end.visible_fields(hidden), rng, position, start.visible_bias))

    def temper(
        self, states: np.ndarray, around: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> tuple[Particles, np.ndarray, np.ndarray]:
        """Do all of a ladder's sweeps in one kernel, if the model has it."""
        if not hasattr(self.end, "temper"):
            return super().temper(states, around, rng, sweeps)
        line = self.start.visible_bias, (self._shift, self._rise)
        states, fields, log_q = self.end.temper(states, *line, around, rng, sweeps)
        return Particles(states, (fields,)), log_q[:, 3], log_q[:, :3]

    def anneal(
        self, states: np.ndarray, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS in one walk with rounded weights, and reweight to them and back."""
        if self.end.visible.shape or self.end.hidden.shape:  # a walk keeps the layers' shapes
            return super().anneal(states, positions, rng)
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
    """The straight line between two RBMs, walked once from its start."""

    stride = 5  # each new model costs about two sweeps, and adds little after fewer

    def __init__(self, start: Any, end: Any) -> None:
        self.here, self.position, self.end = start, 0.0, end

    def advance(
        self, particles: Particles, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        """Step on once for every `stride` moves. The particles carry their log q."""
        assert positions[0] == self.position
        states, log_weights = particles.states, np.zeros(len(particles.states))
        (log_q,) = particles.work or (self.here.log_q(states),)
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
        return Particles(states, (log_q,)), log_weights

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Step on to `after`; return the change in log q, and the particles with their fields."""
        assert before == self.position
        here, there, visible = self.here, self.end, self.end.placed(particles.states)
        if after < 1:
            there = here.copy()
            there.move_towards(self.end, (after - before) / (1 - before))
        fields = there.hidden_fields(visible)
        change = dot_rows(visible, there.visible_bias.astype(np.float64) - here.visible_bias)
        earlier = here.hidden.log_partition(here.hidden_fields(visible))
        change += there.hidden.log_partition(fields) - earlier
        change += there.visible.log_base(visible) - here.visible.log_base(visible)
        change += there.constant - here.constant
        self.here, self.position = there, after
        return change, Particles(visible, (fields,))

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Sweep at the position just reached."""
        assert position == self.position
        hidden = self.here.hidden.draw(particles.work[0], rng)
        return Particles(self.here.sample_visible(hidden, rng))


class FromMixture(Path):
    """From a mixture over both layers: ``q(x)^β Σ_k w_k m_k(x)^(1−β)``, for ``x = (v, h)``.

    A chain stays in the mode of its component, so it needs no passage between modes, and no mode is
    counted twice. Its states are those of both layers.
    """

    def __init__(self, mixture: Mixture, model: Any) -> None:
        self.mixture, self.model, self._constant = mixture, model, model.constant
        bases = np.split(mixture.logits, [model.n_visible], 1)
        self._visible_base, self._hidden_base = (model.placed(each.copy()) for each in bases)
        self._log_prior = np.log(mixture.weights)[:, None]

    def place(self, states: np.ndarray) -> Particles:
        """Return particles with these states, where the model lies."""
        return Particles(self.model.placed(states))

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Return the change in log q, and the particles with their fields and components' odds."""
        visible, hidden = self.layers(particles.states)
        fields = self.model.hidden_fields(visible)
        log_q = dot_rows(visible, self.model.visible_bias) + self._constant
        log_q += (hidden * fields).sum(1, dtype=np.float64)
        log_m = self.mixture.log_components(particles.states)
        both = self._log_prior + np.array([1 - before, 1 - after])[:, None, None] * log_m
        top = both.max(axis=1)
        running = np.exp(both - top[:, None]).cumsum(axis=1)
        totals = top + np.log(running[:, -1])
        change = (after - before) * log_q + totals[1] - totals[0]
        return change, Particles(particles.states, (fields, running[1].T))

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Draw each particle's component, and then sweep."""
        fields, running = particles.work
        component = (running.T[:-1] < rng.random(len(fields)) * running[:, -1]).sum(axis=0)
        hidden = self.model.hidden.draw(fields, rng, position, self._hidden_base, component)
        visible = self.model.sample_visible(hidden, rng, position, self._visible_base, component)
        return Particles(np.concatenate([visible, hidden], 1))

    def layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the visible and the hidden part of its states."""
        model, split = self.model, self.model.n_visible
        return model.visible.typed(joint[:, :split]), model.hidden.typed(joint[:, split:])
