"""The routes to one model's log Z. Each gives a reading."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logz.models.paths import SCHEDULES
from logz.models.target import Target
from logz.numerics.weights import log_mean_exp, relative_variance, shares
from logz.samplers.follower import within
from logz.samplers.level import Level, measure, pooled
from logz.samplers.swarm import Swarm

_SAMPLES = 1000  # of the model, that one route leaves for the next
_PILOT, _PILOT_STEPS = 32, 12  # particles and sweeps that measure each leg of a trajectory


class Reading(NamedTuple):
    """One route's answer, with the variance that its weights suggest."""

    name: str
    log_z: float
    variance: float
    sweeps: int
    floor: float = -math.inf


class Routes:
    """Several ways to weigh one model. Each may use the samples of the one before."""

    def __init__(
        self, model: Target, rows: np.ndarray, schedule: str, rng: np.random.Generator
    ) -> None:
        self.model, self.rows, self.schedule, self.rng = model, rows, schedule, rng
        self.search, self.samples = model.search(rows, rng), rows[:0]
        self._levels: list[Level] = []

    def level(self, sweeps: int) -> Reading:
        """Take a fresh level: a census of a narrow layer, or else SMC along a fitted path."""
        found = measure(self.model, self.search, max(sweeps, 500), self.samples)
        self.samples = self._shuffled(found.swarm)
        # Pooling needs none of the particles.
        self._levels.append(found._replace(swarm=Swarm(self.samples[:1], found.swarm.log_z)))
        return Reading("search", found.swarm.log_z, found.variance, found.sweeps, found.floor)

    @property
    def missed(self) -> float:
        """The share of Z that the levels so far owe to their searches alone."""
        return pooled(self._levels).missed

    def levels(self) -> Reading:
        """Return all the levels so far as one. Scatter between them widens its variance."""
        whole = pooled(self._levels)
        log_z, sweeps = np.array([(each.swarm.log_z, each.sweeps) for each in self._levels]).T
        planned = sweeps / sweeps.sum()
        moved = np.square(shares(log_z + np.log(planned)) - planned).sum()
        scatter = moved / max(1 - planned @ planned, 1e-9)
        variance = max(whole.variance, (whole.variance + scatter) / 2)
        return Reading("search", whole.swarm.log_z, variance, whole.sweeps, whole.floor)

    def trajectory(self, checkpoints: Sequence[Target], sweeps: int) -> Reading:
        """Run SMC from the reference through these models, with steps by the length of each leg."""
        rng, reference = self.rng, self.model.reference(self.rows if len(self.rows) else None)
        legs = list(pairwise([reference.model, *checkpoints, self.model]))
        pilot, lengths = Swarm(reference.draw(_PILOT, rng), reference.log_z), []
        for start, end in legs:
            states = pilot.states
            lengths.append(0.1 + (end.log_q(states) - start.log_q(states)).std())
            pilot = Swarm(
                start.line_to(end).anneal(states, np.linspace(0, 1, _PILOT_STEPS), rng)[0], 0
            )
        count = within(math.sqrt(sweeps * self.model.breadth), 32, 1024 * self.model.breadth)
        swarm = Swarm(reference.draw(count, rng), reference.log_z)
        for (start, end), length in zip(legs, lengths, strict=True):
            swarm.anneal(start.line_to(end), math.ceil(sweeps / count * length / sum(lengths)), rng)
        self.samples = self._shuffled(swarm)
        return Reading("trajectory's", swarm.log_z, swarm.variance, sweeps)

    def ais(self, sweeps: int, reverse: bool = False) -> Reading:
        """Run plain AIS from the reference, or from samples of the model back to it."""
        reference = self.model.reference(self.rows if len(self.rows) else self.samples)
        breadth = self.model.breadth
        chains = min(max(round((sweeps * breadth) ** 0.5 / 5), 32), 400 * breadth)
        chains = 100 if self.schedule == "thesis" else chains
        steps = max(sweeps // chains, 2)
        if reverse:
            states = self.model.sweep(self.samples[:chains], self.rng, steps // 10)
            betas = SCHEDULES[self.schedule](steps - steps // 10)[::-1]
        else:
            states = reference.draw(chains, self.rng)
            betas = SCHEDULES[self.schedule](steps)
        log_weights = self.model.tempering(reference).anneal(states, betas, self.rng)[1]
        log_z = reference.log_z + float(log_mean_exp(log_weights)) * (-1 if reverse else 1)
        variance = float(relative_variance(log_weights))
        return Reading("reverse AIS" if reverse else "AIS", log_z, variance, sweeps)

    def _shuffled(self, swarm: Swarm) -> np.ndarray:
        return swarm.drawn(_SAMPLES, self.rng).states[self.rng.permutation(_SAMPLES)]
