"""A deep Boltzmann machine under training, with all its layers at once.

It climbs the likelihood with the update rules of the RBM between its even and its odd layers. Those
are centred, so the upper layers learn with no pre-training.
"""

import math
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option
from logz.models.algebra import add_outer, bernoulli, column_sums, sigmoid
from logz.models.dbm.backend import CompiledDBM, DBMBackend
from logz.models.dbm.coding import DeepCoding
from logz.models.dbm.model import DBM, coding_of, form_of, lists_of
from logz.models.learner import (
    Learner,
    Negative,
    Task,
    pace_of,
    refuse_pairwise_settings,
    unsupported,
)
from logz.models.rbm.coding import Parts
from logz.models.rbm.training.curvature import drawn_rows
from logz.models.rbm.training.objectives import Gradient, Phases, contrast
from logz.models.rbm.training.start import INITIAL_SD
from logz.models.rbm.training.updates import OFFSET_RATE, UpdateRule

_FIRST_ROWS = 3000  # whose hidden layers give the update rule its first moments
_CLAMPED_SWEEPS = 4  # a row all but fixes the first hidden layer, so the others soon settle
_DISTANCE = 6.0  # the states of the upper layers add to it
_UPPER_MEAN = 0.1  # of a unit above the first hidden layer; sweeps are quicker where few are on


class DBMLearner(Learner):
    """Changes a compiled machine in place."""

    def __init__(self, task: Task) -> None:
        _check(task)
        visible, rows, _, settings, init, _, _, rng, count = task
        coding = DeepCoding(sizes=(visible.width, *settings.layers))
        if init is not None and coding_of(init).sizes != coding.sizes:
            raise InputError(
                f"{option('init')} has the layers {form_of(init)}, but the data and "
                f"{option('n_hidden')} call for {'-'.join(map(str, coding.sizes))}."
            )
        self.backend, self._rng = DBMBackend(coding), rng
        self.model = model = self.backend.compile(init or _first_model(coding.sizes, rows, rng))
        self.states, self.weight_count = coding.encode(rows), model.weights.size
        self.pace = pace_of(math.prod(coding.sizes[:2]), count)._replace(distance=_DISTANCE)
        some = rows[:: 1 + len(rows) // _FIRST_ROWS]
        states = model.clamped().mean_field(some).states(some, rng)
        self.rule = UpdateRule(
            settings, model, states, partial(_drawn, task), [*coding.uncoupled()]
        )
        self._means = states.mean(axis=0, dtype=np.float32)  # of the even layers, given the data

    def update(self, batch: np.ndarray, negative: Negative | None, rate: float, l1: float) -> None:
        assert negative is not None
        rule, model, rng = self.rule, self.model, self._rng
        guesses = (rng.random((len(batch), len(self._means)), "f4") < self._means).view(np.uint8)
        states = posterior_samples(model, self.backend.decode(batch), guesses, _CLAMPED_SWEEPS, rng)
        self._means += OFFSET_RATE * (states.mean(axis=0, dtype=np.float32) - self._means)
        rule.visible_offset[:, 0] = self._means * rule.centered
        rule.follow(
            model, gradient(model, contrast(model, states, negative), rule.buffer, rng), rate, l1
        )

    def state(self) -> dict[str, Any]:
        return {"rule": self.rule.state(), "means": self._means}

    def restore(self, state: dict[str, Any]) -> None:
        rule, self._means[:] = unpack(state, "the update rule", "rule", "means")
        self.rule.restore(rule)


def _drawn(task: Task, model: CompiledDBM, count: int) -> np.ndarray:
    """Draw training rows, each beside even hidden layers from its mean-field posterior."""
    rows = drawn_rows(task, count)
    return model.clamped().mean_field(rows).states(rows, task.rng)


def posterior_samples(
    model: CompiledDBM, rows: np.ndarray, states: np.ndarray, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Run chains from these states, whose visible layer is set to the rows and held there."""
    states[:, : rows.shape[1]] = rows
    for _ in range(sweeps):
        states = model.gibbs(states, rng, 1)
        states[:, : rows.shape[1]] = rows
    return states


def gradient(
    model: CompiledDBM, phases: Phases, buffer: np.ndarray, rng: np.random.Generator
) -> Gradient:
    """Return the gradient of the likelihood; that of the weights is written into `buffer`.

    As in an RBM, each matrix pairs the lower layer's states s with the upper one's conditional
    means μ. Draws of the upper layer would fill its weights with noise. With c the rows' signs and
    m the mean of μ, it is ``Σ c s_n (μ_{n+1} − m_{n+1}) + (Σ c μ_n) m_{n+1}``, so that centring
    finds no noise of s in the second term either.
    """
    even, odd_means, signs, _, odd_fields = phases
    coding, biases = model.coding, np.zeros(sum(buffer.shape), buffer.dtype)
    states = even, bernoulli(odd_fields, rng)
    even_fields = model.visible_fields(states[1])
    parts = Parts(buffer, biases[: len(buffer)], biases[len(buffer) :])
    weights, slopes = lists_of(coding.unfolded(parts))
    for n, (below, above) in enumerate(pairwise(coding.places)):
        lower = np.ascontiguousarray(states[n % 2][:, below])
        if n % 2:
            upper = sigmoid(np.ascontiguousarray(even_fields[:, above]))
        else:
            upper = odd_means[:, above]
        if not n:
            slopes[0][:] = column_sums(lower, signs)
        matrix = np.outer(slopes[n], centre := upper.mean(axis=0))
        add_outer(lower, (upper - centre) * signs[:, None], matrix, slopes[n + 1])
        weights[n][:] = matrix
    return Gradient(buffer, biases, phases)


def _check(task: Task) -> None:
    refuse_pairwise_settings(task)
    settings = task.settings
    if settings.visible != "binary":
        raise InputError(f"A DBM has 0/1 units, but the data call for {settings.visible} ones.")
    for name, only in ("objective", "likelihood"), ("hidden", "binary"):
        if (value := getattr(settings, name)) != only:
            raise unsupported(name, value)
    if settings.sampler == "cd":
        raise unsupported("sampler", "cd")


def _first_model(sizes: tuple[int, ...], rows: np.ndarray, rng: np.random.Generator) -> DBM:
    """Return small weights, and biases that make up for them.

    The upper weights have a variance of ¼ over the layer below. From much less they grow slowly.
    """
    means = [(rows.sum(axis=0) + 1) / (len(rows) + 2), np.full(sizes[1], 0.5)]
    means += [np.full(size, _UPPER_MEAN) for size in sizes[2:]]
    sds = [INITIAL_SD, *(size**-0.5 / 2 for size in sizes[1:-1])]
    weights = [rng.normal(0, sd, sizes[n : n + 2]) for n, sd in enumerate(sds)]
    biases = [np.log(each / (1 - each)) for each in means]
    for n, each in enumerate(weights):
        biases[n] -= each @ means[n + 1]
        biases[n + 1] -= means[n] @ each
    return DBM(weights, biases)
