"""The routes to one model's log Z."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from logz.checks import within
from logz.models.backend import Backend
from logz.models.base import Model
from logz.models.paths import SCHEDULES
from logz.numerics.weights import log_mean_exp, relative_variance
from logz.sampling.pooling import Result, mean_of, with_scatter
from logz.sampling.replica import Replica, replicate
from logz.sampling.smc import Particles

_SAMPLES = 1000  # of the model, that one route leaves for the next
_PILOT, _PILOT_STEPS = 32, 12  # particles and sweeps that measure each leg of a trajectory


class Routes:
    """Several ways to weigh one model. Each may use the samples of the one before."""

    def __init__(
        self,
        backend: Backend,
        model: Model,
        rows: np.ndarray,
        schedule: str,
        rng: np.random.Generator,
    ) -> None:
        self.backend, self.model, self.rows = backend, model, rows
        self.schedule, self.rng = schedule, rng
        self.search, self.samples = backend.search(rows, rng), rows[:0]
        self._replicas: list[Replica] = []

    def replica(self, sweeps: int) -> Result:
        """Make an independent estimate: by a sum over a narrow layer, or SMC on a fitted path."""
        found = replicate(self.model, self.search, max(sweeps, 500), self.samples)
        self.samples, log_z = self._shuffled(found.particles), found.particles.log_z
        # Pooling needs none of the particles.
        self._replicas.append(found._replace(particles=Particles(self.samples[:1], log_z)))
        return Result("search", log_z, found.variance, found.sweeps, found.lower_bound)

    @property
    def missed(self) -> float:
        """The share of Z that the replicas so far owe to their searches alone."""
        return mean_of(self._replicas).missed

    def replicas(self) -> Result:
        """Return all the replicas so far as one."""
        return with_scatter("search", self._replicas)

    def trajectory(self, checkpoints: Sequence[Model], sweeps: int) -> Result:
        """Run SMC from the reference through these models, with steps by the length of each leg."""
        rng, reference = self.rng, self.model.reference(self.rows if len(self.rows) else None)
        legs = list(pairwise([reference.model, *checkpoints, self.model]))
        pilot, lengths = Particles(reference.draw(_PILOT, rng), reference.log_z), []
        for start, end in legs:
            states = pilot.states
            lengths.append(0.1 + (end.log_q(states) - start.log_q(states)).std())
            pilot = Particles(
                self.backend.path(start, end).ais(states, np.linspace(0, 1, _PILOT_STEPS), rng)[0],
                0,
            )
        count = within(math.sqrt(sweeps * self.backend.breadth), 32, 1024 * self.backend.breadth)
        particles = Particles(reference.draw(count, rng), reference.log_z)
        for (start, end), length in zip(legs, lengths, strict=True):
            particles.anneal(
                self.backend.path(start, end),
                math.ceil(sweeps / count * length / sum(lengths)),
                rng,
            )
        self.samples = self._shuffled(particles)
        return Result("trajectory's", particles.log_z, particles.variance, sweeps)

    def ais(self, sweeps: int, reverse: bool = False) -> Result:
        """Run plain AIS from the reference, or from samples of the model back to it."""
        reference = self.model.reference(self.rows if len(self.rows) else self.samples)
        breadth = self.backend.breadth
        chains = min(max(round((sweeps * breadth) ** 0.5 / 5), 32), 400 * breadth)
        chains = 100 if self.schedule == "thesis" else chains
        steps = max(sweeps // chains, 2)
        if reverse:
            states = self.backend.sweep(self.model, self.samples[:chains], self.rng, steps // 10)
            betas = SCHEDULES[self.schedule](steps - steps // 10)[::-1]
        else:
            states = reference.draw(chains, self.rng)
            betas = SCHEDULES[self.schedule](steps)
        log_weights = self.backend.tempering(reference, self.model).ais(states, betas, self.rng)[1]
        log_z = reference.log_z + float(log_mean_exp(log_weights)) * (-1 if reverse else 1)
        variance = float(relative_variance(log_weights))
        return Result("reverse AIS" if reverse else "AIS", log_z, variance, sweeps)

    def _shuffled(self, particles: Particles) -> np.ndarray:
        return particles.resampled(_SAMPLES, self.rng).states[self.rng.permutation(_SAMPLES)]
