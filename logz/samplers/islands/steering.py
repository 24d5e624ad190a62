"""Steering: the one place where an estimate of log Z changes what the samplers do.

It compares the scout with the population, may give the scout a long outing (a rescue), and may draw
the population anew from the scout's samples (reseeding). The scout's record says what it did. It
never reads the filter, so the records are the same whichever observers weigh them.
"""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.target import Finding, Target
from logz.samplers.base import Context
from logz.samplers.islands.population import ISLANDS, Population

_PRECISE = 0.1**2  # a variance of the scout's at which its samples are as good as the particles
_USABLE = 0.05  # one that stands for 20 effective samples
_MISSED = 1.0  # nats; a gap this large is a missed mode, and not noise
_LOST = 0.7  # nats; islands whose gains have this sd have lost track
_RESCUE_EVERY, _RESCUE_SWEEPS = 2000, 300_000  # seldom, since one costs several refinements
_DECORRELATING_SWEEPS = 2  # the scout's samples come with repeats


class Steering:
    """Rescues and reseeds a population."""

    fields = {
        "surplus": ("", "the scout's log Z of the averaged model, less the population's own"),
        "rescued": ("", "1 if the scout had a long outing, since the islands had drifted apart"),
        "reseeded": ("", "1 if the population was drawn anew from the scout's samples"),
    }

    def __init__(self, population: Population) -> None:
        self.population = population
        self.correction = 0.0  # what reseeding has added to the population's own log Z
        self.agreed = np.zeros(ISLANDS)  # the islands' gains at the last good outing
        self.rescued = 0  # the step of the last rescue

    @property
    def lost(self) -> bool:
        """Whether the islands have drifted apart, where the usual outing cannot settle log Z."""
        population = self.population
        return not population.model.narrow and (population.gains - self.agreed).std() > _LOST

    def sweeps(self, step: int, usual: int) -> int:
        """Return the sweeps of the scout's outing on the averaged model."""
        if self.lost and step - self.rescued >= _RESCUE_EVERY:
            self.rescued = step
            return _RESCUE_SWEEPS
        return usual

    def steer(self, found: Finding, context: Context[Target]) -> dict[str, Any]:
        """Act on what that outing found; return the fields that say so."""
        population, model, rng = self.population, self.population.model, context.rng
        surplus = found.log_z - context.reference.log_z - population.gains.mean() - self.correction
        precise = found.variance < _PRECISE
        # Particles that have missed a mode would go on measuring the wrong one.
        missed = surplus > _MISSED + 2 * found.variance**0.5
        if reseeded := missed or (model.narrow and precise and surplus > -_MISSED):
            population.adopt(model.sweep(found.states, rng, _DECORRELATING_SWEEPS), rng)
            self.correction += surplus
        if precise or (self.lost and found.variance < _USABLE):
            self.agreed = population.gains
        rescued = 0 < self.rescued == context.step
        return {"surplus": surplus, "rescued": int(rescued), "reseeded": int(reseeded)}

    def state(self) -> dict[str, Any]:
        """Return what it remembers."""
        return {"correction": self.correction, "agreed": self.agreed, "rescued": self.rescued}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        names = "correction", "agreed", "rescued"
        self.correction, self.agreed, self.rescued = unpack(state, "the steering", *names)
