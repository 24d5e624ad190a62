"""Outlier gating, for an estimate whose errors have a heavy lower tail.

The log of an unbiased estimate of Z exceeds log Z by `k` with probability at most ``exp(−k)``, but
may fall short by any amount. The belief is built from such estimates. So if an innovation is beyond
3 sd, one of the two is an outlier, and more likely the lower. The squared innovation is added to
each one's variance in proportion to its blame: the posterior probability that it is the outlier.
That matches the mean and variance of the mixture of the two cases.
"""

import math

from logz.statespace.model import DIFFUSE

_CLASH = 3.0  # sd
_SETTLED = 0.97  # blame above this is all the blame
_LOW_TAIL = 0.06


def blame_on_belief(gap: float, belief_variance: float, noise: float) -> float | None:
    """Return the probability that the belief is the outlier, or None if neither is one.

    `gap` is the innovation: the measurement less its predicted value.
    """
    if gap**2 <= _CLASH**2 * (belief_variance + noise):
        return None
    if belief_variance > DIFFUSE / 2:  # it stands for knowing nothing, however large the gap
        return 1.0
    belief, measurement = _error_density(-gap, belief_variance), _error_density(gap, noise)
    blame = belief / (belief + measurement) if belief + measurement else float(gap > 0)
    return blame if 1 - _SETTLED < blame < _SETTLED else float(round(blame))


def _error_density(error: float, variance: float) -> float:
    """Student's t with 3 degrees of freedom, cut off above and with a Cauchy tail below."""
    sd = math.sqrt(max(variance, 1e-30))
    student = 0.37 / sd / (1 + error**2 / (3 * sd**2)) ** 2
    if error > 0:
        return student * math.exp(-error)
    return student + _LOW_TAIL * sd / (sd**2 + error**2)
