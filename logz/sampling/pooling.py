"""The rules that pool several estimates of one log Z.

Each estimates Z without bias. So its logarithm is too high by k with probability at most
``exp(−k)``, but may be far too low, and it looks surest when it has missed its heaviest weights.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from logz.diagnostics import Doubt
from logz.numerics.weights import log_sum_exp, normalised
from logz.sampling.doubts import collapsed
from logz.sampling.replica import Replica
from logz.statespace.model import DIFFUSE, Belief, Measurement
from logz.statespace.outcome import Outcome, disagreement

WEAK = 0.05  # a variance that stands for under 20 effective samples
_STRONG = 0.003  # over 300
_HOPELESS = 0.3  # about 3
UNLIKELY = 2.0  # nats; an estimate is this far too high at most one time in seven
_MEMORY = 0.5  # of a running cost, per estimate
_LOG_Z = "log_z"


class Result(NamedTuple):
    """The estimate of one route, with the variance that its weights suggest."""

    name: str
    log_z: float
    variance: float
    sweeps: int
    lower_bound: float = -math.inf


class Pooled(NamedTuple):
    """What several results come to."""

    log_z: float
    sd: float
    warnings: list[Doubt]


def mean_of(replicas: Sequence[Replica]) -> Replica:
    """Average replicas as estimates of Z, each in proportion to its sweeps."""
    particles, sweeps = replicas[0].particles, replicas[0].sweeps
    for each in replicas[1:]:
        total = sweeps + each.sweeps
        particles = particles.joined(each.particles, sweeps / total, each.sweeps / total)
        sweeps = total
    parts = normalised(np.array([e.particles.log_z + math.log(e.sweeps) for e in replicas]))
    variance = np.square(parts) @ [_capped(each, replicas) for each in replicas]
    missed = parts @ [each.missed for each in replicas]
    return Replica(particles, variance, missed, max(e.lower_bound for e in replicas), sweeps)


def with_scatter(name: str, replicas: Sequence[Replica]) -> Result:
    """Return their mean. Its variance gains half of any scatter beyond their own variances."""
    whole = mean_of(replicas)
    log_z, sweeps = np.array([(each.particles.log_z, each.sweeps) for each in replicas]).T
    planned = sweeps / sweeps.sum()
    moved = np.square(normalised(log_z + np.log(planned)) - planned).sum()
    scatter = moved / max(1 - planned @ planned, 1e-9)
    variance = max(whole.variance, (whole.variance + scatter) / 2)
    return Result(name, whole.particles.log_z, variance, whole.sweeps, whole.lower_bound)


def at_least_usual(costs: dict[str, float], name: str, variance: float, sweeps: float) -> float:
    """Return ``max(variance, c / sweeps)``, after updating c, the running mean of their product."""
    cost = min(variance, 1.0) * sweeps
    costs[name] = _MEMORY * costs.get(name, cost) + (1 - _MEMORY) * cost
    return max(variance, min(costs[name] / sweeps, 1.0))


def weighed(results: Sequence[Result], rounding: float) -> Pooled:
    """Weigh results of different routes as the filter would, so that low ones are outvoted.

    The sd includes the relative error `rounding`.
    """
    results = sorted(results, key=lambda result: -result.sweeps)
    bound = max(result.lower_bound for result in results)
    if min(result.variance for result in results) >= WEAK:
        results = [_mean_of_weak(results)]
    outcome = Outcome(Belief((_LOG_Z,), np.zeros(1), np.full((1, 1), 2 * DIFFUSE)))
    for result in results:
        outcome.take_in(_findings(result, outcome.belief), result.name)
    outcome.drop_outvoted()
    (log_z, sd), warnings = outcome.estimate(_LOG_Z), outcome.warnings(_LOG_Z)
    sd = with_rounding(log_z, sd, rounding)
    if bound > log_z + 2 * sd + 1e-3 and not warnings:
        return Pooled(bound, math.hypot(sd, bound - log_z), [disagreement("search", bound - log_z)])
    return Pooled(log_z, sd, warnings)


def with_rounding(log_z: float, sd: float, rounding: float) -> float:
    """Return an sd that includes the relative error of the samplers' arithmetic."""
    return math.hypot(sd, 1e-5 + rounding * abs(log_z))


def _capped(replica: Replica, replicas: Sequence[Replica]) -> float:
    """Return its variance; above 1, at most what a longer replica would have in its sweeps."""
    cost = min(each.variance * each.sweeps for each in replicas if each.sweeps >= replica.sweeps)
    return min(replica.variance, max(cost / replica.sweeps, 1))


def _mean_of_weak(results: Sequence[Result]) -> Result:
    """Average them as estimates of Z. The mean is no surer than the best of them."""
    _, log_z, variance, sweeps, _ = map(np.array, zip(*results, strict=True))
    parts = log_z + np.log(sweeps / sweeps.sum())
    pooled = float(np.square(normalised(parts)) @ variance)
    return Result("pooled", float(log_sum_exp(parts)), max(pooled, variance.min()), sweeps.sum())


def _findings(result: Result, belief: Belief) -> Iterator[Measurement | Doubt]:
    """Yield what a result adds to a belief. A weak one counts only if it is alarmingly high."""
    name, log_z, variance, _, bound = result
    believed, believed_variance = belief.marginal(_LOG_Z)
    # The variance of importance weights misses their tail.
    gap, widened = log_z - believed, variance * (1.5 + 4 * min(variance, 1.0)) + 1e-10
    high = min(UNLIKELY, 4 * (variance + believed_variance) ** 0.5) if variance < WEAK else UNLIKELY
    if believed_variance > 1e4:
        yield Measurement(_LOG_Z, log_z, widened)
    elif variance < min(WEAK, max(2 * believed_variance, _STRONG)) or (
        variance < _HOPELESS and widened < 2 * believed_variance
    ):
        yield Measurement(_LOG_Z, log_z, widened, may_fall_low=True)
    else:
        if gap > high:  # however wide its sd, it is unlikely to be too high by all of this
            yield Measurement(_LOG_Z, log_z, min(widened, (gap / 4) ** 2), may_fall_low=True)
        below_bound = bound - believed > 2 * believed_variance**0.5 + 1e-3
        if below_bound or (gap > high and variance >= WEAK):
            yield disagreement(name, gap)
    yield collapsed()
