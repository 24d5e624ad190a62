"""The probe: from the population to the live model, by one cheap reweighting at every step."""

from typing import Any

import numpy as np

from logz.models.target import Target
from logz.samplers.base import Context, Memoryless
from logz.samplers.follower import Follower
from logz.samplers.islands.scout import Scout
from logz.samplers.levels import Levels


class Probe(Memoryless):
    """Reweights a few particles, and looks how the scout's best states have moved."""

    kind = "probe"
    fields = {
        "log_ratio": ("", "log Z of the live model less the averaged, by one reweighting"),
        "spread": ("", "sd of the log weights"),
        "particles": ("", "particles reweighted"),
        "floor": ("", "lower bound on the live model's log Z, from the scout's best states"),
        "peak_spread": ("", "sd of the change in log q of those states"),
    }

    def __init__(self, population: Follower, scout: Levels | Scout | None) -> None:
        self.population, self.scout = population, scout

    def step(self, context: Context[Target]) -> dict[str, Any]:
        """Reweight to the live model."""
        record = self.population.probe(context.live)
        glance = self.scout.search.glance(context.live) if self.scout else (-np.inf, 0.0)
        record["floor"], record["peak_spread"] = glance
        return record

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Reweight again, since the population may just have moved."""
        return self.step(context)
