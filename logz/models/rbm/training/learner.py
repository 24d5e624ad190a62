"""An RBM under training."""

from functools import partial
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option
from logz.models.base import restored
from logz.models.learner import (
    Learner,
    Negative,
    NegativeSampler,
    Task,
    pace_of,
    refuse_pairwise_settings,
)
from logz.models.rbm.backend import RBMBackend
from logz.models.rbm.coding import Parts
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.compiling import compile_rbm
from logz.models.rbm.mean_field import excess_of
from logz.models.rbm.training import shapes, start
from logz.models.rbm.training.curvature import drawn_rows
from logz.models.rbm.training.objectives import WITHOUT_SAMPLES, ascend, contrast
from logz.models.rbm.training.recipe import BY_SEQUENCE
from logz.models.rbm.training.updates import UpdateRule
from logz.models.unlearning import Unlearning

_FAST_DECAY = 0.95
_SCREENED = 96  # rows at a time


class RBMLearner(Learner):
    """Changes a compiled RBM in place."""

    def __init__(self, task: Task) -> None:
        refuse_pairwise_settings(task)
        visible, rows, _, settings, init, _, device, rng, _ = task
        if device and settings.objective != "likelihood":
            raise InputError(f"{option('device')} serves the likelihood, not {settings.objective}.")
        coding, n_hidden = start.coding_for(visible.units, settings.hidden, rows), settings.width
        self.states, self.weight_count = coding.encode(rows), visible.cells * n_hidden
        by_row = pace_of(self.weight_count, task.row_count)
        self.pace = BY_SEQUENCE if settings.sequence_weights else by_row
        parts = start.first_model(coding, self.states, n_hidden, init, rng)
        self.backend = RBMBackend(coding, (visible.width, n_hidden), device)
        self.model = compile_rbm(parts, coding, None, device)
        self.rule = UpdateRule(settings, self.model, self.states, partial(_drawn, task))
        self._objective, most = settings.objective, self.rule.most_precision
        if len(most) and (self.model.visible.shape["precision"] > most).any():
            # Even the first model may be recommended, so it must not fit the rounding either.
            shapes.scale_visible(self.model, np.zeros_like(most), 0.0, most)
            self.model.changed()

    def update(self, batch: np.ndarray, negative: Negative | None, rate: float, l1: float) -> None:
        if negative is None:
            gradient = WITHOUT_SAMPLES[self._objective](self.model, batch, self.rule.buffer)
            self.rule.follow(self.model, gradient, rate, l1)
        else:
            self.rule.apply(self.model, batch, negative, rate, l1)

    def state(self) -> dict[str, Any]:
        return self.rule.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.rule.restore(state)

    def with_fast_weights(self, chains: NegativeSampler, rate: float) -> NegativeSampler:
        return FastPersistent(chains, self.model, rate)

    def mode_screen(self, rng: np.random.Generator) -> Unlearning:
        return Unlearning(excess_of, self.states, _SCREENED, rng)


def _drawn(task: Task, model: CompiledRBM, count: int) -> np.ndarray:
    """Draw encoded rows. Under CD, half of them go on to be its negative phase."""
    states, settings = model.coding.encode(drawn_rows(task, count)), task.settings
    if settings.sampler == "cd" and settings.objective == "likelihood":
        half = count // 2
        states[half:] = model.gibbs(states[half:], task.rng, settings.sweeps)
    return states


class FastPersistent:
    """Fast PCD: quickly decaying extra weights push the chains on (Tieleman and Hinton 2009)."""

    def __init__(self, chains: NegativeSampler, model: CompiledRBM, rate: float) -> None:
        self.chains, self.rate = chains, rate
        zeros = map(np.zeros_like, model.parts[:3])
        self.fast = model.made(Parts._make([*zeros, *model.parts[3:]]))

    def negative(self, model: CompiledRBM, batch: np.ndarray) -> Negative:
        """Run the chains under the sum of both sets of weights, then update the fast set."""
        fast, own = self.fast, model.parts
        both = model.made(Parts._make([*map(np.add, own[:3], fast.parts[:3]), *own[3:]]))
        states = self.chains.negative(both, batch).states
        negative = Negative(states, (both.hidden_fields(states),), foreign=True)
        for parameter in (fast.weights, fast.visible_bias, fast.hidden_bias):
            parameter *= _FAST_DECAY
        fast.changed()
        ascend(fast, contrast(model, batch, negative), self.rate)
        return negative

    def state(self) -> dict[str, Any]:
        return {"chains": self.chains.state(), "fast": self.fast.parameters()}

    def restore(self, state: dict[str, Any]) -> None:
        chains, fast = unpack(state, "the chains", "chains", "fast")
        self.chains.restore(chains)
        self.fast = restored(self.fast, fast)
