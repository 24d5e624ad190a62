"""What training climbs: the gradients of the likelihood, and of ratio and score matching."""

from typing import Any, NamedTuple

import numpy as np

from logz.models.algebra import add_outer, column_sums, sigmoid
from logz.models.learner import Negative, signs_of
from logz.models.rbm.compiled import CompiledRBM
from logz.numerics.device import beside

_CELLS = 2**17  # of ratio matching's rows × visible × hidden, worked on at a time: the L2 cache
_LARGEST = 30.0  # a weight; the exponential of a larger one could overflow a product


class Phases(NamedTuple):
    """Both phases, stacked: visible states, hidden means, and each row's weight in the gradient."""

    visible: np.ndarray
    hidden: np.ndarray
    signs: np.ndarray
    positive: int  # rows of data, which come first
    fields: Any = None  # of the hidden units


class Gradient(NamedTuple):
    """Of the weights and of both biases, with the rows that the units' moments are taken from."""

    weights: np.ndarray
    biases: np.ndarray
    phases: Phases
    precision: np.ndarray | None = None  # of Gaussian visible units, unless the phases give it


def contrast(model: CompiledRBM, batch: np.ndarray, negative: Negative) -> Phases:
    """Stack the data and the samples."""
    signs = signs_of(batch, negative)
    batch = model.placed(batch)
    visible = np.concatenate([batch, negative.states])
    if negative.cache:
        fields = np.concatenate([model.hidden_fields(batch), negative.cache[0]])
    else:
        fields = model.hidden_fields(visible)
    return Phases(visible, model.hidden.mean(fields), beside(fields, signs), len(batch), fields)


def ascend(model: CompiledRBM, phases: Phases, rate: float) -> None:
    """Take one plain step up the likelihood."""
    signs = phases.signs * np.float32(rate)
    model.visible_bias += column_sums(phases.visible, signs)
    model.add_outer(phases.visible, phases.hidden * signs[:, None])


def likelihood_gradient(phases: Phases, zeros: np.ndarray) -> Gradient:
    """Return the gradient of the mean log-likelihood; that of the weights is added to `zeros`."""
    visible, hidden, signs, *_ = phases
    rows, columns = zeros.shape
    biases = beside(zeros, np.zeros(rows + columns, zeros.dtype))
    biases[:rows] = column_sums(visible, signs)
    add_outer(visible, hidden * signs[:, None], zeros, biases[rows:])
    return Gradient(zeros, biases, phases)


def ratio_gradient(model: CompiledRBM, batch: np.ndarray, zeros: np.ndarray) -> Gradient:
    """Return the same for ratio matching (Hyvärinen 2007), which needs no samples.

    It lowers the mean of ``Σ_i sigmoid(d_i)²``, where ``d_i`` is the gain in log q from flipping
    unit i. A flip multiplies the odds of hidden unit j by ``exp(±W_ij)``.
    """
    fields, directions = model.hidden_fields(batch), 1 - 2 * batch.astype(np.float32)
    on, off = sigmoid(fields), sigmoid(-fields)
    factors = np.exp(
        np.multiply.outer(np.array([1, -1], np.float32), model.weights.clip(-_LARGEST, _LARGEST))
    )
    pulls, of_fields = np.empty_like(directions), np.empty_like(on)
    units, size = np.arange(model.n_visible), max(_CELLS // model.weights.size, 1)
    for first in range(0, len(batch), size):
        rows = slice(first, first + size)
        flipped = factors[batch[rows], units] * on[rows, None]
        totals = flipped + off[rows, None]
        flipped /= totals  # the hidden means after each flip
        chances = sigmoid(directions[rows] * model.visible_bias + np.log(totals).sum(axis=2))
        pulls[rows] = pull = chances**2 * (1 - chances) * np.float32(-2 / len(batch))
        of_fields[rows] = (pull[:, None] @ flipped)[:, 0] - pull.sum(axis=1)[:, None] * on[rows]
        zeros += np.einsum("ni,nij->ij", pull * directions[rows], flipped)
    biases = np.concatenate([(pulls * directions).sum(axis=0), np.zeros_like(model.hidden_bias)])
    add_outer(batch, of_fields, zeros, biases[model.n_visible :])
    signs = np.full(len(batch), 1 / len(batch), np.float32)
    return Gradient(zeros, biases, Phases(batch, on, signs, len(batch)))


def score_gradient(model: CompiledRBM, batch: np.ndarray, zeros: np.ndarray) -> Gradient:
    """Return the same for score matching of Gaussian visible units (Desjardins's proposal, 2.16).

    It lowers the mean of ``Σ_i ψ_i² / 2 + ∂ψ_i / ∂v_i``, where ψ is the gradient of log q(v).
    """
    weights, count = model.weights, len(batch)
    on = sigmoid(model.hidden_fields(batch))
    scores = model.visible_fields(on) - model.visible.shape["precision"] * batch
    variances = on * (1 - on)
    of_fields = variances * (scores @ weights + np.square(weights).sum(axis=0) * (1 - 2 * on))
    zeros -= (scores.T @ on + batch.T @ of_fields + 2 * weights * variances.sum(axis=0)) / count
    biases = -np.concatenate([scores.mean(axis=0), of_fields.mean(axis=0)])
    phases = Phases(batch, on, np.full(count, 1 / count), count)
    return Gradient(zeros, biases, phases, (scores * batch).mean(axis=0) + 1)


WITHOUT_SAMPLES = {"ratio-matching": ratio_gradient, "score-matching": score_gradient}
