"""Runs some samplers beside the moving average, and fills in the records."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Reference
from logz.models.target import Target
from logz.samplers.average import Average
from logz.samplers.base import Context, Memoryless, Sampler
from logz.samplers.built_in import built_in
from logz.samplers.own import Own
from logz.samplers.record import Record


class Recorder:
    """Makes the built-in kinds of record that are named, and those of the users' own samplers."""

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
    ) -> None:
        self.average = Average(model, averaging)
        wrapped, shared = [Own(each, seed) for each in own], np.random.default_rng([seed, 1])
        self.generators = {"built-in": shared} | {each.kind: each.rng for each in wrapped}
        samplers = [*built_in(kinds, self.average, valid), *wrapped]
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
            "generators": {name: rng.bit_generator.state for name, rng in self.generators.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave, into a recorder that has only been started."""
        fresh = self.state()
        average, samplers, generators = unpack(state, "the recorder", *fresh)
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
