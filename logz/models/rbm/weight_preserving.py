"""The weight-preserving path: from independent units to an RBM, with its modes in proportion.

    log q_β(v, h) = β v W h + b_β·v + c_β·h

Chains cannot pass between modes near β = 1, so whatever weight moves between modes there must be
carried by importance weights. As β grows, a mode gains at its mean of ``v W h``. The biases take
that back: their slope in β is minus the regression of ``v W h`` on ``(v, h)``, over chains in many
modes. Those chains need not be in the right proportions, and a poor fit costs only variance.
Each piece of the path gets steps in proportion to the sd that it gave an earlier path's weights.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import solve

from logz.models.paths import Chains, Path
from logz.models.rbm.coding import Parts
from logz.models.rbm.compiled import CompiledRBM

_POWER = 0.5  # β is the position to this power, since chains slow down as β grows
_KNOTS = 12  # straight pieces; more save little variance
_RELAX, _AVERAGED = 2, 3  # sweeps at each knot: to settle, and then to average out fast noise
_RIDGE = 10.0  # the variance is flat from 3 to 30, for models of every size tried
_KEPT = 0.8  # of an earlier fit; with all of it, its noise would pile up
_EVEN = 0.15  # the share of the steps that is spread evenly, in case the model has changed
FIT_SWEEPS = _KNOTS * (_RELAX + _AVERAGED)  # of each chain


class WeightPreserving(Path):
    """The path, fitted to chains that start from these visible states.

    `fit` holds each piece's slope less the tangent, and once it has been walked, the variance that
    one step across each piece would give. An `earlier` model's is the prior, and may be empty.
    """

    stride = 32  # sweeps in one kernel call, which starts with two full products

    def __init__(
        self,
        model: CompiledRBM,
        states: np.ndarray,
        earlier: dict[str, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        self._machine, self._split = model.rounded(), model.n_visible
        self._units = model.visible, model.hidden
        self._betas = np.linspace(0, 1, _KNOTS + 1) ** _POWER
        lengths = np.sqrt(earlier.get("costs", np.zeros(_KNOTS))) + 1e-9
        self._shares = (1 - _EVEN) * lengths / lengths.sum() + _EVEN / _KNOTS
        self._knots = np.concatenate([[0], self._shares[:-1].cumsum(), [1]])
        biases = [np.asarray(model.biases, np.float64)]
        slopes = _KEPT * earlier.get("slopes", np.zeros((_KNOTS, len(biases[0])), np.float32))
        self.fit = {"slopes": slopes, "costs": np.zeros(_KNOTS)}
        for (beta, lower), fit in zip(pairwise(self._betas[::-1]), slopes, strict=True):
            states, slope = self._regress(beta, biases[-1], states, fit, rng)
            biases.append(biases[-1] + (beta - lower) * slope)
        self._biases = np.array(biases[::-1])
        self._biases[0] = self._biases[0].astype(np.float32)  # as the kernels will have it
        weightless = Parts(
            np.float32(0) * model.weights, *self._layers(self._biases[0]), *self._units
        )
        self.reference, self.end = model.made(weightless).as_reference(), model

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Run AIS in fused kernels, one for each straight piece that the positions cross."""
        states, log_weights = chains.states, np.zeros(len(chains.states))
        for piece, (low, high) in enumerate(pairwise(self._knots)):
            inside = np.unique(positions.clip(low, high))
            if len(inside) > 1:
                slope = np.diff(self._biases[piece : piece + 2], axis=0)[0]
                slope /= self._betas[piece + 1] - self._betas[piece]
                # The piece, drawn out to β = 0 and 1, is plain tempering between those ends.
                base = self._biases[piece] - self._betas[piece] * slope
                self._machine.set_biases(*self._layers(base + slope))
                betas = np.interp(inside, self._knots, self._betas)
                states, found = self._machine.walk(states, *self._layers(base), betas, rng)
                log_weights += found.log_weights
                step = (positions[-1] - positions[0]) / (len(positions) - 1)
                self.fit["costs"][piece] += found.log_weights.var() * self._shares[piece] / step
        if positions[-1] == 1:  # from the rounded weights to the model's own
            self._machine.set_biases(*self._layers(self._biases[-1]))
            log_weights += self.end.log_q(states) - self._machine.log_q_visible(states)
        return Chains(states), log_weights

    def _regress(
        self,
        beta: float,
        biases: np.ndarray,
        states: np.ndarray,
        fit: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains at one β; return them, and the regression of ``v W h`` on ``(v, h)``."""
        machine, (visible_zeros, hidden_zeros) = self._machine, self._layers(0 * biases)
        machine.set_biases(*self._layers(biases / beta))
        settle = np.full(_RELAX + 1, beta)
        states = machine.walk(states, visible_zeros, hidden_zeros, settle, rng)[0]
        visible, hidden, coupling = np.zeros_like(states), np.float32(0), np.float32(0)
        layer = self._units[1]
        for _ in range(_AVERAGED):
            fields = machine.hidden_fields(states)
            means = layer.mean(np.float32(beta) * fields)
            coupling = coupling + np.einsum("ij,ij->i", means, fields - machine.hidden_bias)
            visible, hidden = visible + states, hidden + means
            states = machine.sample_visible(layer.draw(fields, rng, beta), rng, beta)
        features = np.hstack([visible, hidden]) / np.float32(_AVERAGED)
        centre = features.mean(axis=0)
        features -= centre
        # The ridge shrinks towards the tangent at the centre, which is all that one mode needs.
        visible_mean, hidden_mean = self._layers(centre)
        tangent = np.concatenate([machine.weights @ hidden_mean, visible_mean @ machine.weights])
        rest = coupling / _AVERAGED - features @ (tangent + fit)
        rest, gram = np.asarray(rest), np.asarray(features @ features.T)
        gram = gram + _RIDGE * np.eye(len(features))
        dual = solve(gram, rest - rest.mean(), assume_a="pos", check_finite=False)
        fit += dual.astype(np.float32) @ features
        return states, np.asarray(tangent + fit)

    def _layers(self, joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return joint[: self._split], joint[self._split :]
