"""Weighted particles that follow the averaged model, by SMC.

They live on islands that never exchange particles, so that the islands' errors are independent.
"""

import math
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.target import Target
from logz.numerics.weights import resample
from logz.samplers.average import Average
from logz.samplers.base import Context, Sampler
from logz.samplers.effort import effort_for
from logz.samplers.smc import carry

ISLANDS = 8
_MOVE_EVERY = 50  # updates


class Population(Sampler):
    """Samples of `model`, which starts as the reference and then moves with the average."""

    kind = "population"
    fields = {
        "log_ratio": ("island", "change in the averaged model's log Z since the last move"),
        "spread": ("", "sd of the log weights, had the move been made in one step"),
        "steps": ("", "annealing steps of the move"),
        "reference_log_z": ("", "exact log Z of the reference"),
    }

    def __init__(self, average: Average) -> None:
        self.average = average

    def start(self, context: Context[Target]) -> None:
        """Draw the particles from the reference."""
        self.model: Target = context.reference.model
        self.moves, self.moved = 0, -1  # how many, and the step of the last
        self.gains = np.zeros(ISLANDS)  # the sum of each island's log ratios
        count = ISLANDS * effort_for(context.live).island
        self.adopt(context.reference.draw(count, context.rng), context.rng)

    def step(self, context: Context[Target]) -> dict[str, Any] | None:
        """Move if it is time to. The first moves come sooner: a young model changes quickly."""
        wait = min(10 * (1 + self.moves // 5), _MOVE_EVERY)
        return self.move(context) if self.moved < 0 or context.step - self.moved >= wait else None

    def refine(self, context: Context[Target]) -> dict[str, Any] | None:
        """Move, unless it just has."""
        return self.move(context) if self.moved < context.step else None

    def move(self, context: Context[Target]) -> dict[str, Any]:
        """Bring the average up to this step, and carry the particles to it."""
        self.average.follow(context.live, context.step, now=True)
        target = self.average.model
        spread = self.probe(target)["spread"]
        if self.moves:
            steps = within(2 * spread + spread**2 / 2, 2, 60)
        else:
            steps = within(10 * spread, 2, 300)
        path = self.model.line_to(target)
        carried = carry(self.states, self.log_weights, path, steps, context.rng)
        self.model, self.moves, self.moved = target, self.moves + 1, context.step
        self.gains = self.gains + carried.log_ratio
        self.adopt(carried.states, context.rng, carried.log_weights)
        return {
            "log_ratio": carried.log_ratio,
            "spread": spread,
            "steps": steps,
            "reference_log_z": context.reference.log_z,
        }

    @property
    def island(self) -> int:
        """The number of particles on each island."""
        return len(self.states) // ISLANDS

    def adopt(
        self, states: np.ndarray, rng: np.random.Generator, log_weights: np.ndarray | None = None
    ) -> None:
        """Take these samples of the model as the particles."""
        self.states = states
        self.log_weights = np.zeros((ISLANDS, self.island)) if log_weights is None else log_weights
        # Probes are reweighted at every update, so large models get few.
        self.probes = self.sample(within(5e5 / self.model.size, 32, 128), rng)
        self.probe_log_q = self.model.log_q(self.probes)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return unweighted particles."""
        return self.states[resample(self.log_weights.ravel(), count, rng)]

    def probe(self, other: Target) -> dict[str, Any]:
        """Reweight a few particles to another model in one step."""
        change = other.log_q(self.probes) - self.probe_log_q
        count, top = len(change), change.max()
        change -= top
        mean = change.sum() / count
        return {
            "log_ratio": top + math.log(np.exp(change).sum() / count),
            "spread": math.sqrt(max(change @ change / count - mean * mean, 0)),
            "particles": count,
        }

    def state(self) -> dict[str, Any]:
        """Return the particles, their model, and the count of their moves."""
        return {
            "model": self.model.parameters(),
            "states": self.states,
            "log_weights": self.log_weights,
            "probes": {"states": self.probes, "log_q": self.probe_log_q},
            "moves": self.moves,
            "moved": self.moved,
            "gains": self.gains,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.model = self.model.restored(state["model"])
        self.states, self.log_weights = state["states"], state["log_weights"]
        self.probes, self.probe_log_q = unpack(state["probes"], "the probes", "states", "log_q")
        self.moves, self.moved, self.gains = state["moves"], state["moved"], state["gains"]


def within(value: float, least: int, most: int) -> int:
    """Round up, to a whole number within bounds."""
    return math.ceil(min(max(value, least), most))
