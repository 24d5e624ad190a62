"""Bennett's estimate of every gap of a log, from all its steps pooled, with its error.

The variance of a rung's log Z is that of the sum of its gaps' errors, which are series in time.
`allowances` adds to it for each fault that those series cannot show.

Bridging step by step instead would average the bias of the log of a small mean, not remove it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logz.tempering_logs.bennett import allowances
from logz.tempering_logs.bennett.bridge import Bridge, solve_bridge
from logz.tempering_logs.bennett.mixing import Mixing, measure_mixing, transient_bins
from logz.tempering_logs.bennett.series import (
    autocorrelation_time,
    bin_width,
    covariance_of_sums,
    student_widening,
)
from logz.tempering_logs.readers.samples import ChainLog, Rung


class Pooled(NamedTuple):
    """The estimate from a log's first steps. `log_z` is each rung's, less the hottest rung's."""

    rungs: list[Rung]
    log_z: np.ndarray
    log_z_sd: np.ndarray
    bridges: list[Bridge]
    mixing: list[Mixing]
    warnings: list[str]


@np.errstate(over="ignore")  # Energies such as 1e308 stand for infinity at β = 0.
def pool(log: ChainLog, stop: int, burn_in: int) -> Pooled:
    """Estimate log Z from the first `stop` steps, bridging over rungs that have no samples.

    `burn_in` is the number of steps that were dropped before those, for any advice to add to.
    """
    rungs = [rung for rung in log.rungs if rung.first_step() < stop]
    bridges = [solve_bridge(cold, hot, stop, log.chains) for cold, hot in pairwise(rungs)]
    mixing = [
        measure_mixing(rung, neighbour, stop)
        for rung, neighbour in zip(rungs, [rungs[1], *rungs[:-1]], strict=True)
    ]
    errors = np.array([bridge.by_bin for bridge in bridges])
    total = errors.sum(axis=0)
    time = max(autocorrelation_time(total), *(rung.bin_time for rung in mixing))
    profile = np.sum([bridge.profile for bridge in bridges], axis=0) + 1e-100
    share = profile.mean() ** 2 / np.mean(profile**2)
    in_time, freedom = covariance_of_sums(errors, time, share)
    # A drift too faint to see in any one rung shows in the total, if all are sampled throughout.
    drift = transient_bins(total, profile / profile.mean()) if share > 0.9 else 0

    warnings: list[str] = []
    covariance = in_time * student_widening(freedom)
    covariance += allowances.for_chains(bridges, in_time.sum(), freedom, warnings)
    covariance += allowances.for_transient(
        rungs, mixing, drift * bin_width(stop), errors, burn_in, warnings
    )
    doubt = np.maximum(
        allowances.for_gaps(rungs, bridges, warnings),
        allowances.for_heavy_tails(rungs, mixing, bridges, warnings),
    )

    below = np.triu(np.ones((len(rungs), len(bridges))))  # the gaps from each rung to the hottest
    variance = (below @ covariance * below).sum(axis=1)
    if allowances.is_too_short(rungs, mixing, total, warnings):
        variance = np.maximum(variance, allowances.for_short_log(bridges, below * (doubt == 0)))
    # Whatever spoils one gap tends to spoil the others in the same direction.
    variance += (below @ doubt) ** 2
    # Equal weights have no variance, but a state that n samples missed may hold 1 / n of Z.
    samples = np.array([rung.samples for rung in mixing], float)
    variance += (below / np.minimum(samples[1:], samples[:-1])).max(axis=1) ** 2
    log_z = below @ [bridge.log_ratio for bridge in bridges]
    return Pooled(rungs, log_z, np.sqrt(variance.clip(0)), bridges, mixing, warnings)
