"""The training of a pairwise model.

The gradient of the likelihood is the data's one- and two-site frequencies less the model's. It is
centred, so that the couplings do not repeat the work of the fields.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from logz.checks import unpack
from logz.models import algebra
from logz.models.base import Reference, copied
from logz.models.learner import (
    Learner,
    Negative,
    Pace,
    Task,
    refuse_rbm_settings,
    step_constants,
    unsupported,
)
from logz.models.pairwise.backend import PairwiseBackend
from logz.models.pairwise.features import Features, Moments
from logz.models.pairwise.natural import NaturalStep
from logz.models.pairwise.prior import Prior
from logz.models.pairwise.search import excess_of
from logz.models.pairwise.start import first_model
from logz.models.unlearning import Unlearning
from logz.rows.weights import effective_count
from logz.settings import L1_KNEE

_TURNS, _MANY = 5, 100_000  # with so many couplings, each is penalised at one update in five
_CACHED = 150_000  # couplings that are penalised at a time
_STAGE, _CHAINS, _SWEEPS = 300, 256, 2
_LARGE = 2_500_000  # couplings; with more, stages are shorter
_SCREENED = 256  # rows at a time; with few rows, any one may grow a mode of its own
_OF_LADDER = {"rungs", "max_rungs", "beta_rate", "swaps", "reference", "recycle"}
_FEWEST_STAGES = 8


class PairwiseLearner(Learner):
    """Changes a compiled pairwise model in place."""

    # The problem is convex but for the prior's tails, so the penalty eases as long as that gains.
    pace = Pace(
        first_penalty=8.0,
        most_first=1.0,
        least_penalty=0.4,
        factor=1.6,
        slack=np.inf,
        negligible=1e-3,
        halvings=3,
        confirming=True,
        gradual=False,
        haste=1.0,
    )

    def __init__(self, task: Task) -> None:
        self.settings, self._rng, self._steps = task.settings, task.rng, 0
        refuse_rbm_settings(task.settings, "pseudo-likelihood")
        if task.settings.taper:  # its penalty has tails of its own
            raise unsupported("taper", task.settings.taper)
        model, self.states, shares = first_model(task)
        self.backend = PairwiseBackend(model, task.device)
        self.weight_count = model.pair_couplings.size
        self.model = copied(self.backend.compile(model))
        features = Features(model.pairs, model.n_visible, task.visible.units.states)
        self._features = features
        self._row_share = 1 / effective_count(shares)
        self._data: Moments | None = None  # the positive phase, if that is the same at every update
        if task.shares is not None and task.settings.objective == "likelihood":
            self._data = features.add(features.zeros(), self.states, shares)

        allowed = self.model.allowed
        self._uniform = (allowed / allowed.sum(axis=1, keepdims=True))[:, -features.shape[1] :]
        self._frequencies = self._smoothed(features.singles(self.states, shares))
        self._offsets = self._frequencies * np.float32(task.settings.centered)
        self._prior = Prior(self._frequencies)
        self._turns = _TURNS if self.weight_count > _MANY else 1
        self._natural = NaturalStep(features, self._frequencies, self.states, shares)
        remembers = task.settings.optimizer in ("momentum", "adam")
        self._memory = {
            name: np.zeros((2, 1, size * remembers), np.float32)
            for name, size in (("couplings", self.weight_count), ("fields", self._frequencies.size))
        }

    def choices(self, given: set[str]) -> dict[str, Any]:
        third = 10 * round(_STAGE / 30 * min(_LARGE / max(self.weight_count, 1), 1) ** 0.25)
        if updates := self.settings.updates:  # the last stages are slow, so a short run needs more
            third = min(third, 10 * max(updates // (30 * _FEWEST_STAGES), 1))
        pace = {"stage": 3 * third, "averaging": third}
        pace |= {"eval_every": 3 * third, "checkpoint_every": 12 * third}
        if self.settings.sampler != "pcd" and not given.isdisjoint({"sampler", *_OF_LADDER}):
            return pace
        return pace | {"sampler": "pcd", "chains": _CHAINS, "sweeps": _SWEEPS}

    def reference(self, rows: np.ndarray | None) -> Reference:
        return self.model.plain_reference(rows)

    def update(self, batch: np.ndarray, negative: Negative | None, rate: float, l1: float) -> None:
        model, features, self._steps = self.model, self._features, self._steps + 1
        singles, slopes = gradient = self._gradient(batch, negative)
        features.centre(gradient, self._offsets)
        # A spin is 2 x − 1, so a coupling of spins is a quarter of that of their features.
        unit = 2 if model.units == "spin" else 1
        couplings = model.couplings.reshape(slopes.shape)
        self._penalise(slopes, couplings, l1, unit)
        # One more row of uniform states keeps the field of a state that no row has finite.
        singles += self._row_share * (self._uniform - self._frequencies).astype(np.float32)

        if self.settings.optimizer == "natural":
            stiffness = l1 / L1_KNEE * self._prior.curvature + self.settings.weight_decay
            stiffness *= self._turns
            singles, steps, gains = self._natural.steps(singles, slopes, rate, stiffness)
        else:
            singles = self._steps_along(singles, "fields", rate)
            steps = self._steps_along(slopes, "couplings", rate)
            gains = features.scale(steps, np.ones_like(singles), self._offsets)
        fields = (singles - gains) / unit
        if unit > 1:
            steps /= unit**2
            np.add.at(fields, features.pairs, steps)
        couplings += steps
        model.fields += fields.reshape(model.fields.shape)
        model.changed()

    def mode_screen(self, rng: np.random.Generator) -> Unlearning:
        return Unlearning(excess_of, self.states, _SCREENED, rng, self.model.runs())

    def _gradient(self, batch: np.ndarray, negative: Negative | None) -> Moments:
        features, even = self._features, np.full(len(batch), 1 / len(batch))
        if negative is None:
            # Each site is drawn afresh given the rest of its row: an unbiased gradient.
            drawn = _drawn(softmax(self.model.local_fields(batch), axis=2), self._rng)
            left, right = np.vstack([batch, drawn, batch]), np.vstack([batch, batch, drawn])
            return features.add(features.zeros(), left, np.r_[2 * even, -even, -even], right)
        states, weights = negative.states, negative.weights
        weights = np.full(len(states), 1 / len(states)) if weights is None else weights
        data = self._data and Moments(*map(np.copy, self._data))
        return features.add(data or features.add(features.zeros(), batch, even), states, -weights)

    def _penalise(self, slopes: np.ndarray, couplings: np.ndarray, l1: float, unit: int) -> None:
        """Take the penalties' gradient from the slopes of the pairs whose turn it is."""
        decay, turns = self.settings.weight_decay, self._turns
        if not (l1 or decay):
            return
        stride = turns * (1 + slopes.size // (turns * _CACHED))
        for first in range(self._steps % turns, min(stride, len(slopes)), turns):
            some, pairs = couplings[first::stride].copy(), self._features.pairs[first::stride]
            if self.model.forbids:
                some[np.isinf(some)] = 0
            pulls = self._prior.slopes(pairs, unit**2 * some) if l1 else 0
            slopes[first::stride] -= turns * (l1 / L1_KNEE * pulls + decay / unit**2 * some)

    def _steps_along(self, slopes: np.ndarray, name: str, rate: float) -> np.ndarray:
        if not (memory := self._memory[name]).size:
            return np.multiply(slopes, rate, out=slopes)
        steps, zero = np.zeros((1, slopes.size), np.float32), np.zeros((1, 1), np.float32)
        uncentred = np.zeros(slopes.size + 1, np.float32), (np.zeros_like(steps), zero)
        constants = step_constants(self.settings, self._steps, rate, 0)[1]
        arrays = steps, slopes.reshape(1, -1), *memory
        algebra.step(self.settings.optimizer, arrays, *uncentred, constants)
        return steps.reshape(slopes.shape)

    def _smoothed(self, frequencies: np.ndarray) -> np.ndarray:
        smoothed = (frequencies + self._row_share * self._uniform) / (1 + self._row_share)
        return smoothed.astype(np.float32)

    def state(self) -> dict[str, Any]:
        return {"memory": self._memory, "steps": self._steps}

    def restore(self, state: dict[str, Any]) -> None:
        self._memory, self._steps = unpack(state, "the update rule", "memory", "steps")
        self.model = copied(self.model)  # it is changed in place


def _drawn(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    running = probabilities.cumsum(axis=2)
    points = (1 - rng.random((*running.shape[:2], 1))) * running[..., -1:]
    return (running < points).sum(axis=2, dtype=np.uint8)
