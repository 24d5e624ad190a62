"""The rule that pools estimates of one partition function.

Each run estimates Z without bias, so runs are averaged as estimates of Z, in proportion to their
sweeps. The variance of that mean is the larger of what their scatter shows and what their own
variances add up to. The first needs no theory, and the second steadies it where runs are few.

The logarithm of such an estimate is too high by k with probability at most ``exp(−k)``, but may be
far too low, and it looks surest when it has missed its heaviest weights.
"""

import math
from collections.abc import Sequence

import numpy as np

from logz.numerics.weights import normalised
from logz.sampling.routes import Run
from logz.sampling.smc import Particles

_MEMORY = 0.5  # of a running cost, per estimate
_LONG_TAIL = 0.2**2  # a variance at which the heavy weights not yet seen hold as much again


def mean_of(runs: Sequence[Run]) -> Run:
    """Return the mean of independent estimates of one Z.

    With ``a_r`` a run's share of the sweeps and ``s_r`` its share of the mean, their scatter gives
    the relative variance ``Σ (s_r − a_r)² / (1 − Σ a_r²)``.
    """
    sweeps = np.array([run.sweeps for run in runs], float)
    planned = sweeps / sweeps.sum()
    whole, shares = _weighted_sum(runs, planned)
    scatter = np.square(shares - planned).sum() / (1 - planned @ planned) if len(runs) > 1 else 0
    return whole._replace(variance=max(whole.variance, float(scatter)))


def scatter_of(runs: Sequence[Run]) -> float:
    """Return the sd of independent runs' log Z, or what a lone run's own variance says."""
    if len(runs) == 1:
        return float(np.sqrt(runs[0].variance))
    return float(np.std([run.log_z for run in runs], ddof=1))


def sum_of(parts: Sequence[Run]) -> Run:
    """Return the sum of independent estimates of the parts of one Z."""
    return _weighted_sum(parts, np.ones(len(parts)))[0]


def _weighted_sum(runs: Sequence[Run], factors: np.ndarray) -> tuple[Run, np.ndarray]:
    """Return ``Σ factor_r Z_r``, whose relative variance is ``Σ s_r² v_r``, and the shares s."""
    shares = normalised(np.log(factors) + [run.log_z for run in runs])
    # A variance far above 1 only says that one ancestor is left. It must not drown the other runs.
    variances = np.minimum([run.variance for run in runs], 1 / np.maximum(1 - shares, 1e-9))
    particles = Particles.joined([run.particles for run in runs], factors)
    sweeps, bound = sum(run.sweeps for run in runs), max(run.lower_bound for run in runs)
    return Run(particles, float(np.square(shares) @ variances), sweeps, lower_bound=bound), shares


def with_long_tail(variance: float, most: float = math.inf) -> float:
    """Return ``v min(1 + v / 0.2², most)``, which allows for heavy weights not yet seen."""
    return variance * min(1 + variance / _LONG_TAIL, most)


def at_least_usual(costs: dict[str, float], name: str, variance: float, sweeps: float) -> float:
    """Return ``max(variance, c / sweeps)``, after updating c, the running mean of their product."""
    cost = min(variance, 1.0) * sweeps
    costs[name] = _MEMORY * costs.get(name, cost) + (1 - _MEMORY) * cost
    return max(variance, min(costs[name] / sweeps, 1.0))


def with_rounding(log_z: float, sd: float, rounding: float) -> float:
    """Return an sd that includes the relative error of the samplers' arithmetic."""
    return float(np.hypot(sd, 1e-5 + rounding * abs(log_z)))
