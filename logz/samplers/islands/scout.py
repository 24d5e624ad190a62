"""The scout: fresh estimates of both models, from the model's own search for modes."""

from typing import Any

from logz.models.target import Finding, Target
from logz.samplers.base import Context, Sampler
from logz.samplers.islands.effort import effort_for
from logz.samplers.islands.link import Link
from logz.samplers.islands.population import ISLANDS, Population
from logz.samplers.islands.steering import Steering
from logz.samplers.record import SUFFIXES, of_both

_HINTS = 64  # samples that the other samplers lend to a search
_FEW_SAMPLES = 32


class Scout(Sampler):
    """Weighs the live model, and the averaged too if a population follows that."""

    kind = "scout"
    fields = {
        **of_both("log_z", "", "the scout's log Z of the {} model"),
        **of_both("variance", "", "variance of the scout's log Z of the {} model"),
        **of_both("floor", "", "sure lower bound on the log Z of the {} model"),
        **Steering.fields,
    }

    def __init__(self, population: Population | None, link: Link | None) -> None:
        self.link, self.steering = link, population and Steering(population)

    def start(self, context: Context[Target]) -> None:
        """Ask the model for its search."""
        self.search = context.live.search(context.rows, context.rng)

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Search and weigh."""
        sweeps = effort_for(context.live).scout
        hints = self.link.samples[:_HINTS] if self.link else context.rows[:0]
        record = _reported(self.search.weigh(context.live, sweeps, hints, _FEW_SAMPLES), "live")
        if steering := self.steering:
            population, sweeps = steering.population, steering.sweeps(context.step, sweeps)
            hints, count = population.sample(_HINTS, context.rng), len(population.states)
            found = self.search.weigh(population.model, sweeps, hints, count, ISLANDS)
            record |= _reported(found, "averaged") | steering.steer(found, context)
        return record

    def state(self) -> dict[str, Any]:
        """Return the memories of the search and of the steering."""
        steering = {"steering": self.steering.state()} if self.steering else {}
        return {"search": self.search.state(), **steering}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.search.restore(state["search"])
        if self.steering:
            self.steering.restore(state["steering"])


def _reported(found: Finding, model: str) -> dict[str, Any]:
    return {name + SUFFIXES[model]: getattr(found, name) for name in ("log_z", "variance", "floor")}
