"""SMC along the averaged model's trajectory, and from there across the gap to the live model."""

import math
from typing import Any

import numpy as np

from logz.checks import unpack, within
from logz.models.backend import Backend
from logz.models.base import Model, copied, restored, size_of
from logz.models.paths import Path, even_schedule
from logz.samplers import plan
from logz.samplers.base import Context, Sampler, Stateless
from logz.sampling.routes import Run
from logz.sampling.smc import Particles

_PARTICLES, _NARROW_PARTICLES = 1024, 256
MOVE_EVERY = 50  # updates
_STEPS_PER_SPREAD = 6  # the fewest sweeps for a move whose log weights would have an sd of 1
_MOST_STEPS = 60  # for that reason alone; after a longer jump, a fresh level is the better buy
_FIRST_CHECKPOINT = 64  # updates; the next ones come each time that their number has doubled
_MEMORY = 0.98  # per probe, so that the usual spread outlasts one set of probes
_BLIND = 1.7  # the spread at which the gap's particles show only half of its variance
_BORROWED = 3.0**2  # a variance; training that learns from the particles leaves the gap nats low
_FEWEST = 64  # particles that cross the gap


class Trajectory(Sampler):
    """Particles that start at the reference, and follow the averaged model by SMC.

    They are `borrowed` if the training chains are copies of them.

    Attributes
    ----------
    model : Model
        Of which the particles are samples.
    particles : Particles
    checkpoints : dict
        Some earlier models of the trajectory, by their step.
    usual_spread : float
        The recent root mean square of the spread of the live model's probes.
    """

    kind = "trajectory"
    fields = {
        "log_ratio": ("", "change in the averaged model's log Z since the last move"),
        "variance": ("", "what the move added to the variance of all changes since the last level"),
        "spread": ("", "sd of the log weights, had the move been made in one step"),
        "sweeps": ("", "sweeps of the move, over all particles"),
        "updates": ("", "updates since the last move"),
        "borrowed": ("", "updates of the move that learnt from copies of the particles"),
        "reference_log_z": ("", "exact log Z of the reference"),
    }

    def __init__(self, backend: Backend, borrowed: bool = False) -> None:
        self.backend, self.borrowed = backend, borrowed
        usual = round(_PARTICLES * backend.breadth * backend.effort)
        self.count = _NARROW_PARTICLES if backend.narrow else usual

    def start(self, context: Context) -> None:
        self.model, log_z, draw = context.reference
        self._like, self._moves, self._moved = context.averaged, 0, -1
        self.particles = Particles(draw(self.count, context.rng), log_z)
        self._reported = 0.0  # the variance of the moves since the particles' mark
        self.checkpoints: dict[int, Model] = {}
        self.usual_spread = 0.0
        self._draw_probes(context.rng)

    def step(self, context: Context) -> dict[str, Any] | None:
        """Move if it is time to. The first moves come sooner: a young model changes quickly."""
        wait = min(10 * (1 + self._moves // 5), MOVE_EVERY)
        due = not self._moves or context.averaged_step - self._moved >= wait
        return self._move(context) if due else None

    def refine(self, context: Context) -> dict[str, Any] | None:
        """Catch up with the averaged model, and count the variance afresh from there."""
        record = self._move(context) if self._moved < context.step else None
        self.particles.mark()
        self._reported = 0.0
        return record

    def _move(self, context: Context) -> dict[str, Any]:
        target, updates = context.averaged, context.step - self._moved if self._moves else 0
        spread = self.probe(target)["spread"]
        planned = context.sweeps[plan.TRAJECTORY] * min(updates / plan.PERIOD, 1) / self.count
        steps = max(round(planned), within(_STEPS_PER_SPREAD * spread, 1, _MOST_STEPS))
        log_ratio = _carry(
            self.particles, self.backend.path(self.model, target), steps, context.rng
        )
        last = max(self.checkpoints, default=_FIRST_CHECKPOINT // 2)
        if self.backend.curved and context.step >= 2 * last:
            self.checkpoints[context.step] = copied(target)  # without its packed weights
        # An ancestor's errors last from move to move, so only their sum has a variance of its own.
        added = max(self.particles.variance - self._reported, 0.0)
        self._reported += added
        self.model, self._moves, self._moved = target, self._moves + 1, context.step
        self._draw_probes(context.rng)
        return {
            "log_ratio": log_ratio,
            "variance": added,
            "spread": spread,
            "sweeps": steps * self.count,
            "updates": updates,
            "borrowed": updates * self.borrowed,
            "reference_log_z": context.reference.log_z,
        }

    def renew(self, fresh: Run, shortfall: float, rng: np.random.Generator) -> float:
        """Join a fresh estimate's particles to these; return the share of the weight that it gets.

        The two estimates of Z are averaged by their precisions, so a side that has found more mass
        gets more of the weight. These particles count for less if they lack `shortfall` nats.
        """
        own = 1 / (1 / self.particles.effective_ancestors + shortfall**2)
        new = 1 / max(fresh.variance, 1 / fresh.particles.effective_ancestors)
        joined = Particles.joined(
            [self.particles, fresh.particles], np.array([own, new]) / (own + new)
        )
        self.particles = joined.resampled(self.count, rng)
        self._draw_probes(rng)
        return new / (own + new) * float(np.exp(fresh.particles.log_z - joined.log_z))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return unweighted particles."""
        return self.particles.resampled(count, rng).states

    def probe(self, other: Model) -> dict[str, Any]:
        """Reweight a few particles to another model in one step, by importance sampling."""
        change = other.log_q(self._probes) - self._probe_log_q
        count, top = len(change), change.max()
        change -= top
        mean = change.sum() / count
        return {
            "log_ratio": top + math.log(np.exp(change).sum() / count),
            "spread": math.sqrt(max(change @ change / count - mean * mean, 0)),
            "particles": count,
        }

    def note_spread(self, spread: float) -> float:
        """Take in the spread of a probe of the live model; return `usual_spread`."""
        self.usual_spread = math.sqrt(_MEMORY * self.usual_spread**2 + (1 - _MEMORY) * spread**2)
        return self.usual_spread

    def _draw_probes(self, rng: np.random.Generator) -> None:
        """Choose the probes. They are reweighted at every update, so large models get few."""
        self._probes = self.sample(within(5e5 / size_of(self._like), 32, 128), rng)
        self._probe_log_q = self.model.log_q(self._probes)

    def state(self) -> dict[str, Any]:
        return {
            "model": (self.model if self._moves else self._like).parameters(),
            "probes": {"states": self._probes, "log_q": self._probe_log_q},
            "moves": self._moves,
            "moved": self._moved,
            "particles": self.particles.state(),
            "reported": self._reported,
            "checkpoints": [(step, model.parameters()) for step, model in self.checkpoints.items()],
            "usual_spread": self.usual_spread,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.model = restored(self._like, state["model"])
        self._probes, self._probe_log_q = unpack(state["probes"], "the probes", "states", "log_q")
        self._moves, self._moved = state["moves"], state["moved"]
        self.particles.restore(state["particles"])
        self._reported, self.usual_spread = state["reported"], state["usual_spread"]
        self.checkpoints = {step: restored(self._like, each) for step, each in state["checkpoints"]}


class Gap(Stateless):
    """Anneals a copy of the trajectory's particles to the live model, and keeps the `particles`."""

    kind = "gap"
    fields = {
        "log_ratio": ("", "log Z of the live model less the averaged, by annealing"),
        "variance": ("", "variance of log_ratio"),
        "ancestry_variance": ("", "the variance that the particles' ancestry shows"),
        "inflation": ("", "the factor on that, for modes that no particle is in"),
        "sweeps": ("", "sweeps, over all particles"),
    }

    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory = trajectory

    def refine(self, context: Context) -> dict[str, Any]:
        trajectory, rng = self.trajectory, context.rng
        sweeps, spread = context.sweeps[plan.GAP], trajectory.probe(context.live)["spread"]
        count = within(sweeps / (_STEPS_PER_SPREAD * (0.5 + spread**2)), _FEWEST, trajectory.count)
        steps = max(sweeps // count, 1)
        self.particles = particles = trajectory.particles.resampled(count, rng)
        log_ratio = _carry(
            particles, trajectory.backend.path(trajectory.model, context.live), steps, rng
        )
        # The further apart the models, the more of the variance lies in modes with no particle.
        inflation = 1 + (max(spread, trajectory.usual_spread) / _BLIND) ** 2
        return {
            "log_ratio": log_ratio,
            "variance": inflation * particles.variance + _BORROWED * trajectory.borrowed,
            "ancestry_variance": particles.variance,
            "inflation": inflation,
            "sweeps": count * steps,
        }


def _carry(particles: Particles, path: Path, steps: int, rng: np.random.Generator) -> float:
    """Anneal in even steps; return the change in log Z."""
    before = particles.log_z
    particles.anneal(path, even_schedule(steps), rng)
    return particles.log_z - before
