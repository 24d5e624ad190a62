"""The link: from the population to the live model, by annealing."""

from typing import Any

import numpy as np

from logz.models.target import Target
from logz.numerics.weights import resample, shares
from logz.samplers.base import Context, Memoryless
from logz.samplers.follower import within
from logz.samplers.islands.effort import effort_for
from logz.samplers.islands.population import ISLANDS, Population
from logz.samplers.islands.smc import carry

_SAMPLES = 256  # of the live model, kept for the scout


class Link(Memoryless):
    """Anneals a copy of the particles across, in more steps the further apart the models are."""

    kind = "link"
    fields = {
        "log_ratio": ("island", "log Z of the live model less the averaged, by annealing"),
        "variance": ("", "variance of log_ratio's mean, were the particles independent"),
        "steps": ("", "annealing steps"),
    }

    def __init__(self, population: Population) -> None:
        self.population = population

    def refine(self, context: Context[Target]) -> dict[str, Any]:
        """Anneal, and leave unweighted samples of the live model in `samples`."""
        population, live, rng = self.population, context.live, context.rng
        sweeps, spread = effort_for(live).link, population.probe(live)["spread"]
        steps = within(4 + max(4, sweeps / 6000) * spread**2, 4, sweeps // (24 * ISLANDS))
        size = min(population.island, sweeps // (ISLANDS * steps))  # a long path takes fewer
        states, log_weights = population.states, population.log_weights
        if size < population.island:
            chosen = [resample(island, size, rng) for island in log_weights]
            states = states[(population.island * np.arange(ISLANDS)[:, None] + chosen).ravel()]
            log_weights = np.zeros((ISLANDS, size))
        carried = carry(states, log_weights, population.model.line_to(live), steps, rng)
        overall = shares(carried.log_weights.ravel())
        self.samples = carried.states[rng.choice(len(overall), _SAMPLES, p=overall)]
        return {"log_ratio": carried.log_ratio, "variance": carried.variance, "steps": steps}
