"""Weighted particles that follow the averaged model, by SMC.

They live on islands that never exchange particles, so that the islands' errors are independent.
"""

from typing import Any

import numpy as np

from logz.models.target import Target
from logz.numerics.weights import resample
from logz.samplers.base import Context
from logz.samplers.follower import Follower, within
from logz.samplers.islands.effort import effort_for
from logz.samplers.islands.smc import carry

ISLANDS = 8


class Population(Follower):
    """Samples of the averaged model."""

    kind = "population"
    fields = {
        "log_ratio": ("island", "change in the averaged model's log Z since the last move"),
        "spread": ("", "sd of the log weights, had the move been made in one step"),
        "steps": ("", "annealing steps of the move"),
        "reference_log_z": ("", "exact log Z of the reference"),
    }

    states: np.ndarray
    log_weights: np.ndarray

    def start(self, context: Context[Target]) -> None:
        """Draw the particles from the reference."""
        super().start(context)
        self.gains = np.zeros(ISLANDS)  # the sum of each island's log ratios
        count = ISLANDS * effort_for(context.live).island
        self.adopt(context.reference.draw(count, context.rng), context.rng)

    def carry(self, target: Target, spread: float, context: Context[Target]) -> dict[str, Any]:
        """Anneal the particles to the target."""
        if self.moves:
            steps = within(2 * spread + spread**2 / 2, 2, 60)
        else:
            steps = within(10 * spread, 2, 300)
        path = self.model.line_to(target)
        carried = carry(self.states, self.log_weights, path, steps, context.rng)
        self.states, self.log_weights = carried.states, carried.log_weights
        self.gains = self.gains + carried.log_ratio
        return {"log_ratio": carried.log_ratio, "steps": steps}

    @property
    def island(self) -> int:
        """The number of particles on each island."""
        return len(self.states) // ISLANDS

    def adopt(self, states: np.ndarray, rng: np.random.Generator) -> None:
        """Take these samples of the model as the particles."""
        self.states = states
        self.log_weights = np.zeros((ISLANDS, self.island))
        self.draw_probes(rng)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return unweighted particles."""
        return self.states[resample(self.log_weights.ravel(), count, rng)]

    def state(self) -> dict[str, Any]:
        """Return the particles too."""
        own = {"states": self.states, "log_weights": self.log_weights, "gains": self.gains}
        return super().state() | own

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        super().restore(state)
        self.states, self.log_weights = state["states"], state["log_weights"]
        self.gains = state["gains"]
