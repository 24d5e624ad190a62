"""The natural gradient of a pairwise model's couplings.

Were the sites independent, the Fisher information would be the diagonal ``D = var_i var_j``. But a
cluster of rows, such as a subfamily, has a direction along which one such step changes its log q by
many nats. Its mode then swings between holding all of Z and none. So the step also pays for what it
changes in the log q of M rows, whose centred features are Φ:

    step = (D / η + ΦᵀΦ / (γ M))⁻¹ gradient

A cluster then moves by about γ nats an update, whatever its size. The Woodbury identity leaves only
the M × M matrix ``Φ D⁻¹ Φᵀ`` to invert.
"""

import math

import numpy as np

from logz.kernels.pairwise.pairs import gram_matrix
from logz.models.pairwise.features import Features
from logz.numerics.weights import resample
from logz.settings import RATES

_ROWS, _GRAM_WORK = 512, 2e9  # M, unless a large sparse graph makes that too much work
_RATE = RATES["natural"]  # this times a power of two is a round rate
_GAIN = 1.0  # γ
_LEAST_VARIANCE = 0.06  # added to each, so that rare states take no wild steps
_NEIGHBOURS, _FEWEST = 200.0, 20  # at which η is the learning rate; each adds to a site's field


class NaturalStep:
    """Scales the centred gradients of features with these frequencies, in these weighted rows."""

    def __init__(
        self, features: Features, frequencies: np.ndarray, states: np.ndarray, shares: np.ndarray
    ) -> None:
        self._features, self._frequencies = features, frequencies
        sites, pairs = len(frequencies), len(features.pairs)
        self._factor = _NEIGHBOURS / max(2 * pairs / sites, _FEWEST)
        work = sites + pairs * (not features.complete)
        count = min(_ROWS, math.ceil(math.sqrt(_GRAM_WORK / work)))
        with np.errstate(divide="ignore"):
            self._rows = states[resample(np.log(shares), count, np.random.default_rng(0))]
        self._made_for: tuple[float, float] | None = None

    def steps(
        self, singles: np.ndarray, slopes: np.ndarray, rate: float, stiffness: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the steps of the fields and of the couplings, and `Features.scale`'s gains.

        The penalty, whose second derivative is at most `stiffness`, never overshoots.
        """
        # The matrix is costly, so a falling rate takes a part of the step of the next round rate.
        round_rate = _RATE * 2.0 ** math.ceil(math.log2(max(rate / _RATE, 1e-9)))
        if rate != round_rate:
            singles, slopes = (np.float32(rate / round_rate) * each for each in (singles, slopes))
        features, means, rate = self._features, self._frequencies, round_rate * self._factor
        if self._made_for != (rate, stiffness):
            self._prepare(rate, stiffness)
        gains = features.scale(slopes, self._scales, means)
        weights = self._inverse @ features.scores(slopes, -gains, self._rows)
        back = features.add(features.zeros(), self._rows, -weights)
        features.centre(back, means)
        gains += features.scale(back.products, self._scales, means)
        slopes += back.products
        return singles * self._scales * np.float32(math.sqrt(rate)), slopes, gains

    def _prepare(self, rate: float, stiffness: float) -> None:
        features, means, count = self._features, self._frequencies, len(self._rows)
        ridge = max(_LEAST_VARIANCE, math.sqrt(rate * stiffness))
        self._scales = (math.sqrt(rate) / (means * (1 - means) + ridge)).astype(np.float32)
        # The scaled product of a site's centred features, for each two of its states.
        each = features.of(np.arange(features.levels)) - means[:, None]
        tables = (each * self._scales[:, None]) @ each.swapaxes(1, 2)
        gram = gram_matrix(self._rows, tables, features.pairs, features.complete)
        centring = np.eye(count) - 1 / count
        damped = centring @ gram @ centring + _GAIN * count * np.eye(count)
        self._inverse, self._made_for = np.linalg.solve(damped, centring), (rate, stiffness)
