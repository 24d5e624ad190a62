"""The paths of a binary RBM, on its kernels. A move uses the hidden fields of the last ratio."""

from typing import Any

import numpy as np

from logz.models.paths import Line, Particles, Path
from logz.models.rbm.kernels import Machine, bernoulli, dot_rows, softplus_sums
from logz.models.rbm.mixture import Mixture


class Tempering(Line):
    """From independent visible units with logits `a` to the model.

        log q_β(v) = a·v + β (b − a)·v + Σ_j softplus(β (c + vW))_j

    The fields scale with β, so one product serves every position.
    """

    def __init__(self, start: Any, end: Any) -> None:
        super().__init__(start, end)
        self.model: Machine = end
        self.logits = start.visible_bias
        self._shift = end.visible_bias - self.logits.astype(np.float64)

    def place(self, states: np.ndarray) -> Particles:
        """Return particles with their hidden fields under the model."""
        return Particles(states, (self.model.hidden_fields(states),))

    def log_q(self, particles: Particles, positions: np.ndarray) -> np.ndarray:
        """Return log q less ``a·v``, at a β or a row of them for each particle."""
        linear = dot_rows(particles.states, self._shift)
        linear = linear if positions.ndim == 1 else linear[:, None]
        return positions * linear + softplus_sums(particles.work[0], positions)

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Sweep every particle at one β, or each at its own."""
        hidden = bernoulli(particles.work[0], rng, position)
        return self.place(self.model.sample_visible(hidden, rng, position, self.logits))

    def anneal(
        self, states: np.ndarray, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS in fused kernels with rounded weights, and reweight to them and back."""
        first = self.log_q(self.place(states), positions[:1])
        bases = self.logits, np.zeros(self.model.n_hidden)
        states, found = self.model.rounded().walk(states, *bases, positions, rng)
        last = self.log_q(self.place(states), positions[-1:])
        return states, found.first - first + found.log_weights + last - found.last

    def energies(self, states: np.ndarray, betas: Any, rng: np.random.Generator) -> np.ndarray:
        """Draw the hidden layer too; return energies of both, with density ``exp(−β energy)``."""
        fields = self.model.hidden_fields(states)
        coupling = (bernoulli(fields, rng, betas) * fields).sum(axis=1, dtype=np.float64)
        return -(dot_rows(states, self._shift) + coupling)


class Between(Path):
    """The straight line between two RBMs, walked once from its start."""

    stride = 5  # each new model costs about two sweeps, and adds little after fewer

    def __init__(self, start: Machine, end: Machine) -> None:
        self.here, self.position, self.end = start, 0.0, end

    def advance(
        self, particles: Particles, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        """Step on once for every `stride` moves. The particles carry their log q."""
        assert positions[0] == self.position
        states, log_weights = particles.states, np.zeros(len(particles.states))
        (log_q,) = particles.work or (self.here.log_q_visible(states),)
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
            log_weights, log_q = log_weights + found.first - log_q, found.last
        return Particles(states, (log_q,)), log_weights

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Step on to `after`; return the change in log q, and the particles with their fields."""
        assert before == self.position
        here, there, visible = self.here, self.end, particles.states
        if after < 1:
            there = here.copy()
            there.move_towards(self.end, (after - before) / (1 - before))
        fields = there.hidden_fields(visible)
        change = dot_rows(visible, there.visible_bias.astype(np.float64) - here.visible_bias)
        change += softplus_sums(fields) - softplus_sums(here.hidden_fields(visible))
        self.here, self.position = there, after
        return change, Particles(visible, (fields,))

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Sweep at the position just reached."""
        assert position == self.position
        return Particles(self.here.sample_visible(bernoulli(particles.work[0], rng), rng))


class FromMixture(Path):
    """From a mixture over both layers: ``q(x)^β Σ_k w_k m_k(x)^(1−β)``, for ``x = (v, h)``.

    A chain stays in the mode of its component, so it needs no passage between modes, and no mode is
    counted twice. Its states are those of both layers.
    """

    def __init__(self, mixture: Mixture, model: Machine) -> None:
        self.mixture, self.model = mixture, model
        self._visible_base, self._hidden_base = self._layers(mixture.logits)
        self._log_prior = np.log(mixture.weights)[:, None]

    def reweight(
        self, particles: Particles, before: float, after: float
    ) -> tuple[np.ndarray, Particles]:
        """Return the change in log q, and the particles with their fields and components' odds."""
        visible, hidden = self._layers(particles.states)
        fields = self.model.hidden_fields(visible)
        log_q = dot_rows(visible, self.model.visible_bias)
        log_q += (hidden * fields).sum(1, dtype=np.float64)
        log_m = self.mixture.log_components(particles.states)
        both = self._log_prior + np.array([1 - before, 1 - after])[:, None, None] * log_m
        top = both.max(axis=1)
        running = np.exp(both - top[:, None]).cumsum(axis=1)
        old, new = top + np.log(running[:, -1])
        change = (after - before) * log_q + new - old
        return change, Particles(particles.states, (fields, running[1].T))

    def move(self, particles: Particles, position: Any, rng: np.random.Generator) -> Particles:
        """Draw each particle's component, and then sweep."""
        fields, running = particles.work
        component = (running.T[:-1] < rng.random(len(fields)) * running[:, -1]).sum(axis=0)
        hidden = bernoulli(fields, rng, position, self._hidden_base, component)
        visible = self.model.sample_visible(hidden, rng, position, self._visible_base, component)
        return Particles(np.concatenate([visible, hidden], 1))

    def _layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        split = self.model.n_visible
        return np.ascontiguousarray(joint[:, :split]), np.ascontiguousarray(joint[:, split:])
