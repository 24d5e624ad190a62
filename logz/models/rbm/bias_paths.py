"""Paths from independent units to an RBM, on which the weights scale and the biases are free.

    log q_β(v, h) = β v W h + b_β·v + c_β·h

The biases are linear in β between some knots, so that fused kernels can walk each piece.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from logz.models.paths import Chains, Path
from logz.models.rbm.coding import Parts
from logz.models.rbm.compiled import CompiledRBM

_KNOTS = 12  # straight pieces of a weight-preserving path; more save little variance
_LOOKS = 3  # at each chain at each knot, whose mean has less of the fast noise
_RIDGE = 10.0  # the variance is flat from 3 to 30, for models of every size tried
_ROUNDING = 1e-6  # of the trace; a ridge that keeps a float32 matrix positive definite at any scale
_KEPT = 0.8  # of an earlier fit; with all of it, its noise would pile up
FIT_LOOKS = _KNOTS * _LOOKS  # at each chain


class Rounded:
    """A model, and a copy with rounded weights that walks faster. Paths set the copy's biases."""

    def __init__(self, model: CompiledRBM) -> None:
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    @cached_property
    def machine(self) -> Any:
        """The copy."""
        return self.model.rounded()

    def layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the visible and the hidden part of a vector over all units."""
        return joint[: self.model.n_visible], joint[self.model.n_visible :]


class BiasPath(Path):
    """The path with these biases, of both layers, at these βs from 0 to 1. Its position is β."""

    stride, least_stride = 32, 8  # sweeps in one kernel call, which starts with two full products

    def __init__(self, rounded: Rounded, betas: np.ndarray, biases: np.ndarray) -> None:
        self._rounded, self._betas, self._biases = rounded, betas, biases
        biases[0] = biases[0].astype(np.float32)  # as the kernels will have it
        model, first = rounded.model, rounded.layers(biases[0])
        start = Parts(np.float32(0) * model.weights, *first, model.visible, model.hidden)
        self.reference = model.made(start).as_reference()

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Run AIS in fused kernels, one for each straight piece that the positions cross."""
        states, log_weights = chains.states, np.zeros(len(chains.states))
        machine, layers, knots = self._rounded.machine, self._rounded.layers, self._betas
        first, last = knots.searchsorted(positions[0], "right"), knots.searchsorted(positions[-1])
        for piece in range(first - 1, last):
            low, high = knots[piece : piece + 2]
            if len(betas := np.unique(positions.clip(low, high))) > 1:
                slope = (self._biases[piece + 1] - self._biases[piece]) / (high - low)
                # The piece, drawn out to β = 0 and 1, is plain tempering between those ends.
                base = self._biases[piece] - low * slope
                machine.set_biases(*layers(base + slope))
                states, found = machine.walk(states, *layers(base), betas, rng)
                log_weights += found.log_weights
        if positions[-1] == 1:  # from the rounded weights to the model's own
            machine.set_biases(*layers(self._biases[-1]))
            log_weights += self._rounded.model.log_q(states) - machine.log_q_visible(states)
        return Chains(states), log_weights


def plain_path(rounded: Rounded, start: CompiledRBM) -> BiasPath:
    """Return plain tempering from an RBM with no weights, whose layers have the model's shapes."""
    ends = [np.asarray(each.biases, np.float64) for each in (start, rounded.model)]
    return BiasPath(rounded, np.array([0.0, 1.0]), np.array(ends))


def weight_preserving_path(
    rounded: Rounded,
    states: np.ndarray,
    spacing: int,
    earlier: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[BiasPath, np.ndarray]:
    """Return the path on which the modes of these visible states keep their weights, and its fit.

    Chains cannot pass between modes near β = 1, so whatever weight moves between modes there must
    be carried by importance weights. As β grows, a mode gains at its mean of ``v W h``. The biases
    take that back: their slope in β is minus the regression of ``v W h`` on ``(v, h)``, over chains
    in many modes. Those need not be in the right proportions, and a poor fit costs only variance.

    The chains go down from β = 1 by Euler steps, with `spacing` sweeps before each look at them.
    The path then takes the mean of the slopes at both ends of each piece (the trapezoidal rule).

    The fit is each knot's slope less the tangent. An `earlier` model's is the prior.
    """
    betas = np.linspace(1, 0, _KNOTS + 1) ** 0.5  # closer as β grows, since chains then slow down
    biases = last = np.asarray(rounded.model.biases, np.float64)
    fit = np.zeros((_KNOTS, len(last)), np.float32) if earlier is None else _KEPT * earlier
    lengths, slopes = -np.diff(betas), []
    for beta, length, row in zip(betas, lengths, fit, strict=False):
        states, slope = _regress(rounded, beta, biases, states, spacing, row, rng)
        biases = biases + length * slope
        slopes.append(slope)
    rises = lengths[:, None] * np.mean([slopes, [*slopes[1:], slopes[-1]]], axis=0)
    return BiasPath(rounded, betas[::-1], np.vstack([last, rises]).cumsum(axis=0)[::-1]), fit


def _regress(
    rounded: Rounded,
    beta: float,
    biases: np.ndarray,
    states: np.ndarray,
    spacing: int,
    fit: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Run the chains at one β; return them, and the regression of ``v W h`` on ``(v, h)``."""
    machine, layer = rounded.machine, rounded.model.hidden
    machine.set_biases(*rounded.layers(biases / beta))
    betas = np.full(spacing + 1, beta)
    visible, hidden, coupling = np.zeros_like(states), np.float32(0), np.float32(0)
    for _ in range(_LOOKS):
        states = machine.walk(states, *rounded.layers(0 * biases), betas, rng)[0]
        fields = machine.hidden_fields(states)
        means = layer.mean(np.float32(beta) * fields)
        coupling = coupling + np.einsum("ij,ij->i", means, fields - machine.hidden_bias)
        visible, hidden = visible + states, hidden + means
    features = np.hstack([visible, hidden]) / np.float32(_LOOKS)
    centre = features.mean(axis=0)
    features -= centre
    # The ridge shrinks towards the tangent at the centre, which is all that one mode needs.
    visible_mean, hidden_mean = rounded.layers(centre)
    tangent = np.concatenate([machine.weights @ hidden_mean, visible_mean @ machine.weights])
    rest = coupling / _LOOKS - features @ (tangent + fit)
    rest, gram = np.asarray(rest), np.asarray(features @ features.T)
    gram[np.diag_indices_from(gram)] += _RIDGE + _ROUNDING * gram.trace()
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    dual = cho_solve(factor, (rest - rest.mean()).astype(gram.dtype), check_finite=False)
    fit += dual.astype(np.float32) @ features
    return states, np.asarray(tangent + fit)
