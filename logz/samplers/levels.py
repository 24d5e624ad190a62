"""The sampler of levels: independent estimates of both models' log Z, at each refinement."""

from typing import Any

from logz.models.backend import Backend
from logz.samplers import plan
from logz.samplers.base import Context, Sampler
from logz.samplers.record import SUFFIXES, of_both
from logz.samplers.trajectory import Gap, Trajectory
from logz.sampling.pooling import mean_of
from logz.sampling.replica import Replica, replicate
from logz.sampling.unvisited import shortfall

_HINTS = 256  # samples that the other samplers lend


class Levels(Sampler):
    """Anneals to both models from a reference, and renews the trajectory's particles.

    A second call at one step goes on with that refinement, and records the pooled estimates.

    Attributes
    ----------
    found : dict of Replica
        The estimates of the latest refinement, by their model.
    """

    kind = "level"
    fields = {
        **of_both("log_z", "", "a fresh estimate of the {} model's log Z"),
        **of_both("variance", "", "variance of the fresh estimate of the {} model"),
        **of_both("missed", "", "share of the {} model's Z that only the search for modes found"),
        **of_both("floor", "", "sure lower bound on the log Z of the {} model"),
        **of_both("sweeps", "", "sweeps of the fresh estimate of the {} model"),
        **of_both("unseen", "", "nats of the {} model's log Z in modes that its particles lacked"),
        "renewed": ("", "share of the trajectory's weight that went to the fresh particles"),
        "ruggedness": ("", "share of Z that has lately been in modes that are hard to find"),
    }

    def __init__(self, backend: Backend, trajectory: Trajectory | None, gap: Gap | None) -> None:
        self.backend, self.trajectory, self.gap = backend, trajectory, gap

    def start(self, context: Context) -> None:
        self.search, self._step = self.backend.search(context.rows, context.rng), -1

    def refine(self, context: Context) -> dict[str, Any]:
        if self._step != context.step:
            self._step, self._renewed, self._unseen = (
                context.step,
                0.0,
                dict.fromkeys(SUFFIXES, 0.0),
            )
            self.found: dict[str, Replica] = {}
        for model in (each for each in SUFFIXES if each in context.sweeps):
            new = self._replica(model, context)
            self.found[model] = mean_of([self.found[model], new]) if model in self.found else new
        record = {"renewed": self._renewed, "ruggedness": self.search.ruggedness}
        for model, (particles, *figures) in self.found.items():
            names = "log_z", "variance", "missed", "floor", "sweeps", "unseen"
            values = particles.log_z, *figures, self._unseen[model]
            record |= {n + SUFFIXES[model]: value for n, value in zip(names, values, strict=True)}
        return record

    def _replica(self, model: str, context: Context) -> Replica:
        live, rng = model == plan.LIVE, context.rng
        lender, target = (self.gap, context.live) if live else (self.trajectory, context.averaged)
        hints = lender.particles.resampled(_HINTS, rng).states if lender else context.rows[:0]
        replica = replicate(target, self.search, context.sweeps[model], hints)
        lacking = shortfall(lender.particles, replica.particles, rng) if lender else 0.0
        self._unseen[model] = max(self._unseen[model], lacking)
        if not live and self.trajectory:
            self._renewed += (1 - self._renewed) * self.trajectory.renew(replica, lacking, rng)
        return replica

    def state(self) -> dict[str, Any]:
        return {"search": self.search.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.search.restore(state["search"])
