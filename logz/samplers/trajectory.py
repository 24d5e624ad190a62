"""SMC along the averaged model's trajectory, and from there across the gap to the live model."""

import math
from typing import Any

import numpy as np

from logz.models.target import Target
from logz.samplers import plan
from logz.samplers.average import Average
from logz.samplers.base import Context, Memoryless
from logz.samplers.follower import Follower, within
from logz.samplers.level import Level
from logz.samplers.swarm import Swarm

_PARTICLES, _NARROW_PARTICLES = 1024, 256
_STEPS_PER_SPREAD = 6  # the fewest sweeps for a move whose log weights would have an sd of 1
_MOST_STEPS = 60  # for that reason alone; after a longer jump, a fresh level is the better buy
_FIRST_CHECKPOINT = 64  # updates; the next ones come each time that their number has doubled
_MEMORY = 0.98  # per probe, so that the usual spread outlasts one set of probes
_BLIND = 1.7  # the spread at which the gap's particles show only half of its variance
_BORROWED = 3.0**2  # a variance; training that learns from the particles leaves the gap nats low
_FEWEST = 64  # particles that cross the gap


class Trajectory(Follower):
    """Particles that follow the averaged model. Each fresh level brings new families to them."""

    kind = "trajectory"
    fields = {
        "log_ratio": ("", "change in the averaged model's log Z since the last move"),
        "variance": ("", "what the move added to the variance of all changes since the last level"),
        "spread": ("", "sd of the log weights, had the move been made in one step"),
        "sweeps": ("", "sweeps of the move, over all particles"),
        "borrowed": ("", "updates of the move that learnt from copies of the particles"),
        "reference_log_z": ("", "exact log Z of the reference"),
    }

    def __init__(self, average: Average, planned: plan.Plan) -> None:
        super().__init__(average)
        self.plan = planned

    def start(self, context: Context[Target]) -> None:
        """Draw the particles from the reference."""
        super().start(context)
        self.count = _NARROW_PARTICLES if context.live.narrow else _PARTICLES * context.live.breadth
        reference = context.reference
        self.swarm = Swarm(reference.draw(self.count, context.rng), reference.log_z)
        # Since the swarm's mark: the variance reported, the sweeps, and the updates.
        self.totals = np.zeros(3)
        self.checkpoints: dict[int, Target] = {}
        self.usual_spread = 0.0
        self.draw_probes(context.rng)

    def refine(self, context: Context[Target]) -> dict[str, Any] | None:
        """Move, and tell the plan what the way since the last refinement has cost."""
        record = super().refine(context)
        variance, sweeps, updates = self.totals
        if updates:
            self.plan.learn(plan.TRAJECTORY, variance, sweeps * (plan.PERIOD / updates) ** 2)
        self.swarm.mark()
        self.totals = np.zeros(3)
        return record

    def carry(self, target: Target, spread: float, context: Context[Target]) -> dict[str, Any]:
        """Anneal the particles to the target."""
        updates = context.step - self.moved if self.moves else 0
        planned = self.plan.sweeps[plan.TRAJECTORY] * min(updates / plan.PERIOD, 1) / self.count
        steps = max(round(planned), within(_STEPS_PER_SPREAD * spread, 1, _MOST_STEPS))
        log_ratio = self.swarm.anneal(self.model.line_to(target), steps, context.rng)
        if context.step >= 2 * max(self.checkpoints, default=_FIRST_CHECKPOINT // 2):
            self.checkpoints[context.step] = target.copy()  # without its packed weights
        # A family's errors last from move to move, so only their sum has a variance of its own.
        added = max(self.swarm.variance - self.totals[0], 0.0)
        self.totals = self.totals + np.array([added, steps * self.count, updates])
        effort = {"sweeps": steps * self.count, "borrowed": updates * self.plan.borrowed}
        return {"log_ratio": log_ratio, "variance": added} | effort

    def renew(self, level: Level, unseen: float, rng: np.random.Generator) -> float:
        """Join a fresh level's particles to these, as each side's families count; return its share.

        Both estimate Z without bias, so a side that has found more mass gets more of the weight.
        These count for less if `unseen` nats lie in modes that they lack.
        """
        own = 1 / (1 / self.swarm.size + unseen**2)
        fresh = 1 / max(level.variance, 1 / level.swarm.size)
        joined = self.swarm.joined(level.swarm, own / (own + fresh), fresh / (own + fresh))
        self.swarm = joined.drawn(self.count, rng)
        self.draw_probes(rng)
        return fresh / (own + fresh) * float(np.exp(level.swarm.log_z - joined.log_z))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return unweighted particles."""
        return self.swarm.drawn(count, rng).states

    def usual(self, spread: float) -> float:
        """Take in the spread of a probe of the live model; return its recent root mean square."""
        self.usual_spread = math.sqrt(_MEMORY * self.usual_spread**2 + (1 - _MEMORY) * spread**2)
        return self.usual_spread

    def state(self) -> dict[str, Any]:
        """Return the particles too."""
        kept = [(step, model.parameters()) for step, model in self.checkpoints.items()]
        own = {"swarm": self.swarm.state(), "totals": self.totals, "checkpoints": kept}
        return super().state() | own | {"usual_spread": self.usual_spread}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        super().restore(state)
        self.swarm.restore(state["swarm"])
        self.totals, self.usual_spread = state["totals"], state["usual_spread"]
        self.checkpoints = {step: self.model.restored(each) for step, each in state["checkpoints"]}


class Gap(Memoryless):
    """Anneals a copy of the trajectory's particles to the live model."""

    kind = "gap"
    fields = {
        "log_ratio": ("", "log Z of the live model less the averaged, by annealing"),
        "variance": ("", "variance of log_ratio"),
        "sweeps": ("", "sweeps, over all particles"),
    }

    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory = trajectory

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Anneal, and leave the samples of the live model in `swarm`."""
        trajectory = self.trajectory
        sweeps, spread = trajectory.plan.sweeps[plan.GAP], trajectory.probe(context.live)["spread"]
        count = within(sweeps / (_STEPS_PER_SPREAD * (0.5 + spread**2)), _FEWEST, trajectory.count)
        steps = max(sweeps // count, 1)
        self.swarm = trajectory.swarm.drawn(count, context.rng)
        log_ratio = self.swarm.anneal(trajectory.model.line_to(context.live), steps, context.rng)
        # The further apart the models, the more of the variance lies in modes with no particle.
        blind = 1 + (max(spread, trajectory.usual_spread) / _BLIND) ** 2
        trajectory.plan.learn(plan.GAP, self.swarm.variance, blind * sweeps)
        variance = blind * self.swarm.variance + _BORROWED * trajectory.plan.borrowed
        return {"log_ratio": log_ratio, "variance": variance, "sweeps": count * steps}
