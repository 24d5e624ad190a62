"""The sampler of levels: independent estimates of both models' log Z, at each refinement."""

import math
from typing import Any

import numpy as np

from logz.models.backend import Backend
from logz.numerics.weights import normalised
from logz.samplers import plan
from logz.samplers.base import Context, Sampler
from logz.samplers.record import SUFFIXES, of_both
from logz.samplers.trajectory import Gap, Trajectory
from logz.sampling.pooling import mean_of, with_long_tail
from logz.sampling.regions import Unvisited
from logz.sampling.rounds import Estimator, Round
from logz.sampling.routes import Run
from logz.sampling.smc import Particles

_HINTS = 256  # samples that the other samplers lend
_MOST_TAIL = 2.0  # times the variance; the filter gates an estimate that is further off


class Levels(Sampler):
    """Anneals to both models from a reference, and renews the trajectory's particles.

    A second call at one step goes on with that refinement, and records the pooled estimates.

    Attributes
    ----------
    search : ModeSearch
    found : dict of Run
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
        self._estimator = Estimator(self.search)

    def refine(self, context: Context) -> dict[str, Any]:
        if self._step != context.step:
            self._step, self._renewed = context.step, 0.0
            self._unseen, self._sweeps = dict.fromkeys(SUFFIXES, 0.0), dict.fromkeys(SUFFIXES, 0)
            self._rounds: dict[str, list[Round]] = {model: [] for model in SUFFIXES}
        for model in (each for each in SUFFIXES if each in context.sweeps):
            self._rounds[model].append(self._round(model, context))
        self.found: dict[str, Run] = {}
        record = {"renewed": self._renewed, "ruggedness": self.search.ruggedness}
        for model, rounds in self._rounds.items():
            runs = [each.replicas[0] for each in rounds]
            self.found[model] = whole = mean_of(runs)
            shares = normalised(np.array([run.log_z + math.log(run.sweeps) for run in runs]))
            # A share of Z as large as one particle's may lie where annealing has taken none.
            unmet = len(whole.particles.states) ** -2.0 * any(run.profile for run in runs)
            figures = {
                "log_z": whole.log_z,
                "variance": with_long_tail(whole.variance, _MOST_TAIL) + unmet,
                "missed": shares @ [each.missed for each in rounds],
                "floor": max(each.lower_bound for each in rounds),
                "sweeps": self._sweeps[model],
                "unseen": self._unseen[model],
            }
            record |= {name + SUFFIXES[model]: value for name, value in figures.items()}
        return record

    def _round(self, model: str, context: Context) -> Round:
        """Run a round of one replica, whose variance comes from its own ancestry."""
        live, rng = model == plan.LIVE, context.rng
        lender, target = (self.gap, context.live) if live else (self.trajectory, context.averaged)
        hints = lender.particles.resampled(_HINTS, rng).states if lender else context.rows[:0]
        found = self._estimator.round(target, context.sweeps[model], hints)
        (fresh,) = found.replicas
        lacking = self._lacking(lender.particles, fresh, rng) if lender else 0.0
        self._unseen[model] = max(self._unseen[model], lacking)
        self._sweeps[model] += context.sweeps[model]
        if not live and self.trajectory:
            self._renewed += (1 - self._renewed) * self.trajectory.renew(fresh, lacking, rng)
        return found

    def _lacking(self, particles: Particles, fresh: Run, rng: np.random.Generator) -> float:
        """Return ``−log(1 − s)``, where s is the share of Z in modes that the particles lack.

        The variance from their own ancestry cannot show it.
        """
        region = Unvisited.of(particles, self.backend.coordinates, rng)
        return -math.log1p(-region.share_of(fresh.particles, rng))

    def state(self) -> dict[str, Any]:
        return self._estimator.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._estimator.restore(state)
