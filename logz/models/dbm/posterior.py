"""A deep Boltzmann machine whose visible layer is clamped to some rows.

Its hidden layers are then an RBM between the even ones, x, and the odd ones, y, in which the row
adds to the bias of y. A row's log q is the log partition function of that RBM:

    q(v) = exp(b·v) Σ_{x,y} exp(a·x + x U y + (c + vW)·y)
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logz.kernels import Machine
from logz.models.algebra import bernoulli, sigmoid, softplus_sums
from logz.models.dbm.coding import is_summed
from logz.models.rbm.coding import Parts
from logz.numerics.progress import counting
from logz.numerics.weights import log_mean_exp

_BLOCK = 512  # chains at a time, which then stay in the cache
_MOST_ITERATIONS, _SETTLED = 100, 1e-2  # of mean field; the nats that one must gain a row
_STARTS = 0.0, 0.5, 1.0  # means of x
_LEAST_DRAWS, _MOST_DRAWS = 5000, 200  # for the bound: over all the rows, and of one row
_MOST_DOUBLE = 32  # units of the wider side, up to which a sum over the narrower is in float64
_FEWEST_STEPS = 25  # of annealing, before draws go to a second chain


class MeanField(NamedTuple):
    """The logits of independent units r(x) and r(y) for each row, and the bound that they give.

    That is ``log q(v) ≥ b·v + a·E[x] + H(r(x)) + Σ softplus(c + vW + E[x] U)``.
    """

    bounds: np.ndarray
    even: np.ndarray
    odd: np.ndarray

    def states(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each row beside a draw from r(x)."""
        return np.hstack([rows, bernoulli(self.even, rng)])


class Clamped:
    """The posteriors of the RBM `parts`, whose first so many visible units hold the row."""

    def __init__(self, parts: Parts, width: int) -> None:
        self._parts, self._width = parts, width
        weights, bias = parts.weights, parts.visible_bias
        self._lower = Machine(weights[:width], bias[:width], parts.hidden_bias)
        self._upper = Machine(weights[width:], bias[width:], 0)

    def mean_field(self, rows: np.ndarray) -> MeanField:
        """Return the best independent units that were found for each row, and their bound.

        Far from the posterior there may be poor local optima, so it tries several starts.
        """
        below, weights = self._lower.hidden_fields(rows), self._upper.weights
        guesses = (below + np.float32(share) * weights.sum(axis=0) for share in _STARTS)
        trials = [self._improved(self._improved(odd, below).odd, below) for odd in guesses]
        best = np.argmax([each.bounds for each in trials], axis=0), (active := np.arange(len(rows)))
        bounds, even, odd = (np.stack(each)[best] for each in zip(*trials, strict=True))
        for _ in range(_MOST_ITERATIONS):
            before = bounds[active]
            bounds[active], even[active], odd[active] = self._improved(odd[active], below[active])
            if not len(active := active[bounds[active] - before > _SETTLED]):
                break
        return MeanField(bounds + self._own(rows), even, odd)

    def _improved(self, odd: np.ndarray, below: np.ndarray) -> MeanField:
        """Set x, and then y, to the best for the other's means. The bounds lack ``b·v``."""
        pull = sigmoid(odd) @ self._upper.weights.T
        means = sigmoid(even := pull + self._upper.visible_bias)
        odd = means @ self._upper.weights + below
        bounds = softplus_sums(even) + softplus_sums(odd) - np.einsum("ij,ij->i", means, pull)
        return MeanField(bounds, even, odd)

    def bound(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean-field bound of any number of rows, with x summed out.

        That is ``E log q(v, y) + H(r(y))``, which exceeds the bound of independent x and y by
        ``E[softplus(z) − softplus(E z) − σ(E z) (z − E z)]``, summed over the fields z of x. The
        expectation is over draws of y, whose random numbers are the same for every model.
        """
        rng, weights, bounds = np.random.default_rng(0), self._upper.weights, []
        draws = min(-(-_LEAST_DRAWS // len(rows)), _MOST_DRAWS)
        for found in self._in_blocks(rows):
            usual = sigmoid(found.odd) @ weights.T + self._upper.visible_bias
            means, gains = sigmoid(usual), -softplus_sums(usual)
            for _ in range(draws):
                fields = self._upper.visible_fields(bernoulli(found.odd, rng))
                gains += (
                    softplus_sums(fields) - np.einsum("ij,ij->i", means, fields - usual)
                ) / draws
            bounds.append(found.bounds + gains)
        return np.concatenate(bounds)

    def means(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the mean-field means of x and of y, for any number of rows."""
        blocks = [(sigmoid(found.even), sigmoid(found.odd)) for found in self._in_blocks(rows)]
        return [*map(np.concatenate, zip(*blocks, strict=True))]

    def _in_blocks(self, rows: np.ndarray) -> Iterator[MeanField]:
        return (self.mean_field(rows[first:][:_BLOCK]) for first in range(0, len(rows), _BLOCK))

    def log_q(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Return each row's log q: by a sum if a side is narrow, or else in so many sweeps."""
        summed = is_summed(*self._upper.weights.shape)
        chains = 1 if summed else math.isqrt(max(draws // _FEWEST_STEPS, 1))
        size = max(_BLOCK // chains, 1)
        with counting("scoring", range(0, len(rows), size)) as starts:
            blocks = (rows[first : first + size] for first in starts)
            if summed:
                return np.concatenate([self._summed(block) for block in blocks])
            return np.concatenate([self._annealed(b, chains, draws // chains, rng) for b in blocks])

    def _annealed(
        self, rows: np.ndarray, chains: int, steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Run AIS (Neal 2001) from the mean-field solution, with y summed out of the weights."""
        upper, (_, *logits) = self._upper, self.mean_field(rows)
        of_even, of_odd, below = (
            each.repeat(chains, 0) for each in (*logits, self._lower.hidden_fields(rows))
        )
        log_weights = softplus_sums(of_even) + softplus_sums(of_odd)
        even, slope, below = bernoulli(of_even, rng), upper.visible_bias - of_even, below - of_odd
        for step in range(steps):
            change = upper.hidden_fields(even)
            change += below
            before, after = (of_odd + np.float32(n / steps) * change for n in (step, step + 1))
            log_weights += softplus_sums(after) - softplus_sums(before)
            log_weights += np.einsum("ij,ij->i", slope, even.astype(np.float32)) / steps
            if step < steps - 1:
                even = upper.sample_visible(bernoulli(after, rng), rng, (step + 1) / steps, of_even)
        return log_mean_exp(log_weights.reshape(-1, chains)) + self._own(rows)

    def _summed(self, rows: np.ndarray) -> np.ndarray:
        """Sum over the states of the narrower side."""
        weights, bias, odd_bias = (np.asarray(each, float) for each in self._parts[:3])
        width, total = self._width, np.full(len(rows), -np.inf)
        upper, biases = weights[width:], [bias[None, width:], rows @ weights[:width] + odd_bias]
        if len(upper) > upper.shape[1]:
            upper, biases = upper.T, biases[::-1]
        dtype = np.float32 if upper.shape[1] > _MOST_DOUBLE else float  # which has a kernel
        for state in np.arange(2 ** len(upper))[:, None] >> np.arange(len(upper)) & 1:
            other = softplus_sums((biases[1] + state @ upper).astype(dtype))
            total = np.logaddexp(total, biases[0] @ state + other)
        return total + self._own(rows)

    def _own(self, rows: np.ndarray) -> np.ndarray:
        return rows @ np.asarray(self._parts.visible_bias[: self._width], float)
