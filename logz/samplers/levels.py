"""The sampler of fresh levels: estimates of both models that owe nothing to earlier ones."""

from collections.abc import Mapping
from typing import Any

from logz.models.target import Target
from logz.samplers import plan
from logz.samplers.base import Context, Sampler
from logz.samplers.level import Level, measure, pooled, unseen
from logz.samplers.record import SUFFIXES, of_both
from logz.samplers.swarm import Swarm
from logz.samplers.trajectory import Gap, Trajectory

_HINTS = 256  # samples that the other samplers lend
_ROUND = 2_000_000  # the most sweeps between two looks at the sd


class Levels(Sampler):
    """Anneals to both models from independent units, and renews the trajectory's particles."""

    kind = "level"
    fields = {
        **of_both("log_z", "", "a fresh estimate of the {} model's log Z"),
        **of_both("variance", "", "variance of the fresh estimate of the {} model"),
        **of_both("missed", "", "share of the {} model's Z that only the search for modes found"),
        **of_both("floor", "", "sure lower bound on the log Z of the {} model"),
        **of_both("sweeps", "", "sweeps of the fresh estimate of the {} model"),
        **of_both("unseen", "", "nats of the {} model's log Z in modes that its particles lacked"),
        "renewed": ("", "share of the trajectory's weight that went to the fresh particles"),
    }

    def __init__(self, planned: plan.Plan, trajectory: Trajectory | None, gap: Gap | None) -> None:
        self.plan, self.trajectory, self.gap = planned, trajectory, gap

    def start(self, context: Context[Target]) -> None:
        """Ask the model for its search."""
        self.search = context.live.search(context.rows, context.rng)

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Spend the sweeps that were planned."""
        self._found: dict[str, Level] = {}
        self._renewed, self._unseen = 0.0, dict.fromkeys(SUFFIXES, 0.0)
        return self._measured(context, {model: self.plan.sweeps[model] for model in SUFFIXES})

    @property
    def live(self) -> Swarm:
        """The particles of the live model's level, at a refinement."""
        return self._found[plan.LIVE].swarm

    def extend(self, context: Context[Target], sds: Mapping[str, float]) -> dict[str, Any] | None:
        """Go on with the models whose sd is above the tolerance; None if there is no more to do."""
        planned, found = self.plan, self._found
        spent = sum((planned.sweeps | {m: level.sweeps for m, level in found.items()}).values())
        goal, left = planned.goal(spent)
        left = min(left, _ROUND * context.live.breadth)
        # Precisions add up, and a level's grows in proportion to its sweeps.
        wanted = {
            model: 1 + min(level.variance, 1) * level.sweeps * (goal**-2 - sds[model] ** -2)
            for model, level in found.items()
            if sds.get(model, 0) > goal
        }
        if not wanted or left < plan.LEAST:
            for model, level in found.items():
                planned.learn(model, level.variance, level.sweeps)
            return None
        # Where not all can be had, equal shares lower the variances by the largest factor.
        most = max(left - min(wanted.values()), left / 2) if len(wanted) > 1 else left
        sweeps = {model: max(round(min(each, most)), plan.LEAST) for model, each in wanted.items()}
        return self._measured(context, sweeps)

    def _measured(self, context: Context[Target], sweeps: dict[str, int]) -> dict[str, Any]:
        for model, count in sweeps.items():
            level = self._measure(model, count, context)
            self._found[model] = (
                pooled([self._found[model], level]) if model in self._found else level
            )
        self.plan.rugged = self.search.rugged
        record = {"renewed": self._renewed}
        for model, (swarm, *figures) in self._found.items():
            names = "log_z", "variance", "missed", "floor", "sweeps", "unseen"
            values = swarm.log_z, *figures, self._unseen[model]
            for name, value in zip(names, values, strict=True):
                record[name + SUFFIXES[model]] = value
        return record

    def _measure(self, model: str, sweeps: int, context: Context[Target]) -> Level:
        lender = self.gap if model == plan.LIVE else self.trajectory
        hints = lender.swarm.drawn(_HINTS, context.rng).states if lender else context.rows[:0]
        target = context.live if model == plan.LIVE else context.averaged
        level = measure(target, self.search, sweeps, hints)
        lacking = unseen(level, lender.swarm, context.rng) if lender else 0.0
        self._unseen[model] = max(self._unseen[model], lacking)
        if model == plan.AVERAGED and self.trajectory:
            share = self.trajectory.renew(level, lacking, context.rng)
            self._renewed += (1 - self._renewed) * share
        return level

    def state(self) -> dict[str, Any]:
        """Return the memory of the search."""
        return {"search": self.search.state()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.search.restore(state["search"])
