"""What the samplers that follow the averaged model share: when they move, and their probes."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.target import Target
from logz.samplers.average import Average
from logz.samplers.base import Context, Sampler

_MOVE_EVERY = 50  # updates


class Follower(Sampler):
    """Samples of `model`, which starts as the reference and then moves with the average."""

    def __init__(self, average: Average) -> None:
        self.average = average

    def start(self, context: Context[Target]) -> None:
        """Stand at the reference."""
        self.model: Target = context.reference.model
        self.moves, self.moved = 0, -1  # how many, and the step of the last

    def step(self, context: Context[Target]) -> dict[str, Any] | None:
        """Move if it is time to. The first moves come sooner: a young model changes quickly."""
        wait = min(10 * (1 + self.moves // 5), _MOVE_EVERY)
        return self._move(context) if self.moved < 0 or context.step - self.moved >= wait else None

    def refine(self, context: Context[Target]) -> dict[str, Any] | None:
        """Move, unless it just has."""
        return self._move(context) if self.moved < context.step else None

    def _move(self, context: Context[Target]) -> dict[str, Any]:
        self.average.follow(context.live, context.step, now=True)
        target = self.average.model
        spread = self.probe(target)["spread"]
        record = self.carry(target, spread, context)
        self.model, self.moves, self.moved = target, self.moves + 1, context.step
        self.draw_probes(context.rng)
        return record | {"spread": spread, "reference_log_z": context.reference.log_z}

    @abstractmethod
    def carry(self, target: Target, spread: float, context: Context[Target]) -> dict[str, Any]:
        """Anneal the particles from `model` to the target; return the fields that are its own."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return unweighted particles."""

    def draw_probes(self, rng: np.random.Generator) -> None:
        """Choose the probes. They are reweighted at every update, so large models get few."""
        self.probes = self.sample(within(5e5 / self.model.size, 32, 128), rng)
        self.probe_log_q = self.model.log_q(self.probes)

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

    def usual(self, spread: float) -> float:
        """Take in the spread of a probe of the live model; return the usual one, or NaN if none."""
        return math.nan

    def state(self) -> dict[str, Any]:
        """Return the model, the probes and the count of the moves."""
        return {
            "model": self.model.parameters(),
            "probes": {"states": self.probes, "log_q": self.probe_log_q},
            "moves": self.moves,
            "moved": self.moved,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.model = self.model.restored(state["model"])
        self.probes, self.probe_log_q = unpack(state["probes"], "the probes", "states", "log_q")
        self.moves, self.moved = state["moves"], state["moved"]


def within(value: float, least: int, most: int) -> int:
    """Round up, to a whole number within bounds."""
    return math.ceil(min(max(value, least), most))
