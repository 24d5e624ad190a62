"""The probe: from the averaged model to the live one, by one cheap reweighting at every step."""

from typing import Any

import numpy as np

from logz.models.target import Target
from logz.samplers.base import Context, Memoryless
from logz.samplers.follower import Follower
from logz.samplers.islands.scout import Scout
from logz.samplers.levels import Levels


class Probe(Memoryless):
    """Reweights a few particles, and looks how the search's best states have moved."""

    kind = "probe"
    fields = {
        "log_ratio": ("", "log Z of the live model less the averaged, by one reweighting"),
        "constant": ("", "the part of log_ratio that is known exactly"),
        "spread": ("", "sd of the log weights"),
        "usual_spread": ("", "its root mean square over the last updates; NaN on islands"),
        "particles": ("", "particles reweighted"),
        "floor": ("", "lower bound on the live model's log Z, from the search's best states"),
        "peak_spread": ("", "sd of the change in log q of those states"),
    }

    def __init__(self, follower: Follower, searcher: Levels | Scout | None) -> None:
        self.follower, self.searcher = follower, searcher

    def step(self, context: Context[Target]) -> dict[str, Any]:
        """Reweight to the live model."""
        record = self.follower.probe(context.live)
        record["usual_spread"] = self.follower.usual(record["spread"])
        record["constant"] = context.live.constant - self.follower.model.constant
        glance = self.searcher.search.glance(context.live) if self.searcher else (-np.inf, 0.0)
        record["floor"], record["peak_spread"] = glance
        return record

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Reweight again, since the particles may just have moved."""
        return self.step(context)
