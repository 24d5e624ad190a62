"""Runs some samplers beside the moving average, and fills in the records."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np

from logz.checks import unpack
from logz.models.base import Model, Reference
from logz.models.target import Target
from logz.samplers.average import Average
from logz.samplers.base import Context, Memoryless, Sampler
from logz.samplers.built_in import built_in, plan_for
from logz.samplers.data import Scores
from logz.samplers.levels import Levels
from logz.samplers.own import Own
from logz.samplers.record import Record
from logz.samplers.trajectory import Trajectory


class Recorder:
    """Makes the built-in kinds of record that are named, and those of the users' own samplers.

    The rows are encoded. The `weights` are those of the training rows and of the validation rows.
    """

    def __init__(
        self,
        kinds: Collection[str],
        own: Sequence[Sampler],
        model: Target,
        reference: Reference,
        rows: np.ndarray,
        valid: np.ndarray | None,
        *,
        averaging: int,
        seed: int,
        tolerance: float | None = None,
        budget: int | None = None,
        weights: Sequence[Any] = (None, None),
    ) -> None:
        self.average = Average(model, averaging)
        wrapped, shared = [Own(each, seed) for each in own], np.random.default_rng([seed, 1])
        self.generators = {"built-in": shared} | {each.kind: each.rng for each in wrapped}
        self.plan = plan_for(kinds, model, tolerance, budget)
        samplers = [*built_in(kinds, self.average, Scores(valid, weights), self.plan), *wrapped]
        self.samplers = {sampler.kind: sampler for sampler in samplers}
        self._context = Context(0, model, self.average.model, reference, rows, shared)
        for sampler in samplers:
            sampler.start(self._context)

    def step(self, record: Record, live: Target) -> None:
        """Add the cheap kinds to this step's record."""
        self.average.follow(live, record.step)
        for kind, sampler in self.samplers.items():
            if fields := sampler.step(self._at(record.step, live)):
                record[kind] = fields

    def refine(self, record: Record, live: Target) -> None:
        """Add the costly kinds, after `step`."""
        self.average.follow(live, record.step, now=True)
        for kind, sampler in self.samplers.items():
            if fields := sampler.refine(self._at(record.step, live)):
                record[kind] = fields
        record.refined = True

    @property
    def checkpoints(self) -> dict[int, Model]:
        """Some earlier averaged models, by their step."""
        follower = self.samplers.get(Trajectory.kind)
        kept = follower.checkpoints if isinstance(follower, Trajectory) else {}
        return {step: model.public() for step, model in kept.items()}

    def checkpoint(self, count: int, rng: np.random.Generator) -> tuple[Target, np.ndarray]:
        """Return the latest model of the trajectory, and so many samples of it."""
        return self._trajectory.model, self._trajectory.sample(count, rng)

    def particles(self, record: Record, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return samples of the live model if a level has just searched it, or else of the last."""
        levels = self.samplers.get(Levels.kind)
        if isinstance(levels, Levels) and Levels.kind in record:
            return levels.live.drawn(count, rng).states
        return self._trajectory.sample(count, rng)

    def rough_log_z(self, live: Target) -> float:
        """Return the trajectory's estimate, reweighted to the live model. It tends to be low."""
        return self._trajectory.swarm.log_z + self._trajectory.probe(live)["log_ratio"]

    @property
    def _trajectory(self) -> Trajectory:
        return cast(Trajectory, self.samplers[Trajectory.kind])

    def extend(self, record: Record, sds: Mapping[str, float]) -> bool:
        """Go on with the refinement just made, or else end it and return False.

        This is the only way from the filter to the samplers, and only each model's sd takes it.
        """
        levels = self.samplers.get(Levels.kind)
        if isinstance(levels, Levels) and (fields := levels.extend(self._context, sds)):
            record[Levels.kind] = fields
            return True
        if self.plan:
            self.plan.revise()
        return False

    def _at(self, step: int, live: Target) -> Context[Target]:
        context = self._context
        context.step, context.live, context.averaged = step, live, self.average.model
        return context

    def state(self) -> dict[str, Any]:
        """Return the average, each sampler's state with its version, and the generators."""
        return {
            "average": self.average.state(),
            "samplers": {
                kind: {"version": sampler.version, "state": sampler.state()}
                for kind, sampler in self.samplers.items()
                if not isinstance(sampler, Memoryless)
            },
            **({"plan": self.plan.state()} if self.plan else {}),
            "generators": {name: rng.bit_generator.state for name, rng in self.generators.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave, into a recorder that has only been started."""
        fresh = self.state()
        average, samplers, *_, generators = unpack(state, "the recorder", *fresh)
        if self.plan:
            self.plan.restore(state["plan"])
        self.average.restore(average)
        unpack(samplers, "the samplers", *fresh["samplers"])
        for kind, each in samplers.items():
            sampler, what = self.samplers[kind], f"the {kind} sampler"
            version, saved = unpack(each, what, "version", "state")
            if version != sampler.version:
                saved = sampler.migrate(saved, version)
            unpack(saved, what, *fresh["samplers"][kind]["state"])
            sampler.restore(saved)
        unpack(generators, "the generators", *self.generators)
        for name, rng in self.generators.items():  # last, since restoring a sampler may draw
            rng.bit_generator.state = generators[name]
