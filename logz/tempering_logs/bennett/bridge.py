"""Bennett's (1976) bridge across one gap, on all the samples of its two rungs.

`logz.numerics.bennett` defines the work and its acceptance ``m``. On a ladder, a sample's work is
``(β_other − β_own) E``.

An infinite energy at β = 0 has ``m = 0`` and still counts in ``n_hot``. The ratio is then to the
whole reference distribution, forbidden states included.
"""

from typing import NamedTuple

import numpy as np

from logz.numerics.bennett import TINY, Blocks, acceptance, solve
from logz.tempering_logs.bennett.series import bin_count, bin_width
from logz.tempering_logs.readers.samples import Rung


class Bridge(NamedTuple):
    """The solved bridge across a gap.

    Attributes
    ----------
    log_ratio : float
        ``log Z_cold − log Z_hot``.
    by_bin, by_chain : ndarray
        The estimate's error to first order, split by time and by chain.
    profile : ndarray
        The variance of `by_bin`, were the samples independent.
    shared, overlap : float
        The number of samples that could belong to either rung, and that as a share from 0 to 1.
    misfit, misfit_by_bin : float, ndarray
        ``Σ (m² − m / 2)`` over both rungs, and its noise by time. Its mean is 0 if the samples
        follow their densities (Hahn and Then 2009). For a small gap it is proportional to the
        variance of the energy within the rungs, less ``−d⟨E⟩/dβ``.
    misfit_scale : float
        The first of those two terms: the sum of squares of m about each rung's mean.
    work_variance : float
        The variance of the work within the rungs, or its equivalent in m where the gap is large.
    reach : float
        How far from the estimate the bounds lie that hold without any overlap.
    """

    log_ratio: float
    by_bin: np.ndarray
    by_chain: np.ndarray
    profile: np.ndarray
    shared: float
    overlap: float
    misfit: float
    misfit_by_bin: np.ndarray
    misfit_scale: float
    work_variance: float
    reach: float


class _Side(NamedTuple):
    """One rung's weighted sums of 1, m and m², by bin and by chain; and its sum of m³."""

    by_bin: np.ndarray
    by_chain: np.ndarray
    cubes: float


def solve_bridge(cold: Rung, hot: Rung, stop: int, chains: int) -> Bridge:
    """Solve the bridge on the samples before step `stop`."""
    lower, upper = _bounds(cold, hot, stop)
    shift = solve(_blocks(cold, hot, stop), _blocks(hot, cold, stop), (lower + upper) / 2)
    sides = _sums(hot, cold, stop, chains, -shift), _sums(cold, hot, stop, chains, shift)
    count, first, second = np.transpose([side.by_bin.sum(axis=1) for side in sides])
    log_ratio = shift + np.log(count[1] / count[0])
    information = max((first - second).sum(), 1e-6)  # The floor keeps hopeless gaps finite.
    spread = np.maximum(second - first**2 / count, 0)
    scale = spread.sum() + 1e-9 * first.sum() + TINY

    hot_bins, cold_bins = (_centre(side.by_bin) for side in sides)
    hot_chains, cold_chains = (_centre(side.by_chain) for side in sides)
    by_bin = (hot_bins[0] - cold_bins[0]) / information
    profile = spread / count @ [side.by_bin[0] for side in sides] / information**2

    # The misfit depends on the shift, so its noise includes the shift's, times this slope.
    slopes = 2.5 * second - 0.5 * first - 2 * np.array([side.cubes for side in sides])
    misfit_by_bin = [-0.5, 1] @ (hot_bins + cold_bins) + (slopes[1] - slopes[0]) * by_bin
    return Bridge(
        log_ratio=log_ratio,
        by_bin=by_bin,
        by_chain=(hot_chains[0] - cold_chains[0]) / information,
        profile=profile,
        shared=first.mean(),
        overlap=min(1.0, (first - second).sum() * (1 / count).sum()),
        misfit=(second - first / 2).sum(),
        misfit_by_bin=misfit_by_bin,
        misfit_scale=scale,
        work_variance=count.sum() * scale / information**2,
        reach=max(abs(upper - log_ratio), abs(log_ratio - lower)),
    )


def _bounds(cold: Rung, hot: Rung, stop: int) -> tuple[float, float]:
    """Return the two one-sided importance estimates: one is rarely too high, the other too low."""
    log_means = []
    for rung, other in (hot, cold), (cold, hot):
        work = rung.thinned_work(other, stop)
        least = work.min()
        # Work beyond 1e20 is a stand-in for infinity. A side with nothing less bounds nothing.
        log_means.append(np.log(np.exp(least - work).mean()) - least if least < 1e20 else np.nan)
    below, above = np.nan_to_num(log_means, nan=-50 - np.nansum(log_means))
    return below, -above


def _blocks(rung: Rung, other: Rung, stop: int) -> Blocks:
    return lambda: ((chunk.work, chunk.weight) for chunk in rung.chunks(other, stop))


def _sums(rung: Rung, other: Rung, stop: int, chains: int, shift: float) -> _Side:
    bins, width = bin_count(stop), bin_width(stop)
    by_bin, by_chain, cubes = np.zeros((3, bins)), np.zeros((2, chains)), 0.0
    for chunk in rung.chunks(other, stop):
        accepted, place, power = acceptance(chunk.work, shift), chunk.step // width, chunk.weight
        for order in range(3):
            by_bin[order] += np.bincount(place, power, bins)
            if order < 2 and chains > 1:
                by_chain[order] += np.bincount(chunk.chain, power, chains)
            power = power * accepted
        cubes += power.sum()
    return _Side(by_bin, by_chain, cubes)


def _centre(sums: np.ndarray) -> np.ndarray:
    """Subtract from the later rows what the counts in the first would lead one to expect."""
    return sums[1:] - np.outer(sums[1:].sum(axis=1), sums[0]) / max(sums[0].sum(), TINY)
