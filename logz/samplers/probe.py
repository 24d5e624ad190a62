"""The probe: from the averaged model to the live one, by one cheap reweighting at every step."""

from typing import Any

import numpy as np

from logz.samplers.base import Context, Stateless
from logz.samplers.levels import Levels
from logz.samplers.trajectory import Trajectory


class Probe(Stateless):
    """Reweights a few of the trajectory's particles, and weighs the search's cached modes again."""

    kind = "probe"
    fields = {
        "log_ratio": ("", "log Z of the live model less the averaged, by one reweighting"),
        "constant": ("", "the part of log_ratio that is known exactly"),
        "spread": ("", "sd of the log weights"),
        "usual_spread": ("", "its root mean square over the last updates"),
        "particles": ("", "particles reweighted"),
        "floor": ("", "lower bound on the live model's log Z, from the search's best states"),
        "peak_spread": ("", "sd of the change in log q of those states"),
    }

    def __init__(self, trajectory: Trajectory, levels: Levels | None) -> None:
        self.trajectory, self.levels = trajectory, levels

    def step(self, context: Context) -> dict[str, Any]:
        trajectory, live, constant = self.trajectory, context.live, self.trajectory.backend.constant
        record = trajectory.probe(live)
        record["usual_spread"] = trajectory.note_spread(record["spread"])
        record["constant"] = constant(live) - constant(trajectory.model)
        cached = self.levels.search.reweigh_cached(live) if self.levels else (-np.inf, 0.0)
        record["floor"], record["peak_spread"] = cached
        return record

    refine = step  # the particles may just have moved
