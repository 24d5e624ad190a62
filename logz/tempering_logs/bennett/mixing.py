"""How well one rung mixes, judged by its energy."""

from typing import NamedTuple

import numpy as np

from logz.tempering_logs.bennett.series import (
    autocorrelation_time,
    bin_count,
    bin_width,
    variance_of_sum,
)
from logz.tempering_logs.readers.samples import Rung


class Mixing(NamedTuple):
    """The diagnostics of one rung.

    Attributes
    ----------
    samples : int
    time, effective_samples : float
        The integrated autocorrelation time, in samples of one chain, and the sample size it leaves.
    bin_time, spans : float
        That time in bins, and how many times over the rung's samples cover it.
    transient : int
        The number of steps that look like burn-in; 0 if none do.
    heavy_tails : bool
        Whether a few samples carry the weight, on a ladder that moved.
    """

    samples: int
    time: float
    effective_samples: float
    bin_time: float
    spans: float
    transient: int
    heavy_tails: bool


def measure_mixing(rung: Rung, neighbour: Rung, stop: int) -> Mixing:
    """Diagnose the samples before step `stop`; the work to the neighbour stands for the energy."""
    # Clipped at about ten sd: a prior's energies may be infinite, or have no variance.
    work = rung.thinned_work(neighbour, stop)
    work = work[np.isfinite(work)]
    low, middle, high = np.quantile(work, [0.05, 0.5, 0.95]) if work.size else (0, 0, 0)
    limit = 3 * (high - low) or 1.0

    bins, width = bin_count(stop), bin_width(stop)
    weights, sums = np.zeros((2, bins))
    samples, squares, weight_squares, heaviest = 0, 0.0, 0.0, 0.0
    for chunk in rung.chunks(neighbour, stop):
        value, place = np.clip(chunk.work - middle, -limit, limit) / limit, chunk.step // width
        weighted = chunk.weight * value
        weights += np.bincount(place, chunk.weight, bins)
        sums += np.bincount(place, weighted, bins)
        samples += value.size
        squares += np.einsum("i,i", weighted, value)
        weight_squares += np.einsum("i,i", chunk.weight, chunk.weight)
        heaviest = chunk.weight.max(initial=heaviest)

    occupied = np.flatnonzero(weights)
    weights, sums, total = weights[occupied], sums[occupied], weights.sum()
    mean = sums.sum() / total
    variance = squares / total - mean**2
    independent = total**2 / weight_squares
    time, bin_time, transient = 1.0, 1.0, 0
    if variance > 1e-12:
        series = sums - mean * weights
        bin_time = autocorrelation_time(series)
        time = max(1.0, bin_time * (series @ series) / (variance * weight_squares))
        if head := transient_bins(sums, weights):
            transient = int(occupied[head]) * width
    heavy_tails = heaviest > max(0.1, 10 / samples) * total
    spans = len(occupied) / bin_time
    return Mixing(samples, time, independent / time, bin_time, spans, transient, heavy_tails)


def transient_bins(sums: np.ndarray, weights: np.ndarray) -> int:
    """Return how many bins to drop if the start is at odds with the rest, else 0.

    This is a test like Geweke's (1992): the mean of the first bins against that of the later ones.
    The difference must exceed 6.5 sd, be twice any later excursion, and be there from the start.
    """
    half = len(sums) // 2
    if half < 10:
        return 0
    # The likeliest length of a transient, judged against the second half.
    heads = half >> np.arange(half.bit_length() - 2)
    head_weights = np.cumsum(weights)[heads - 1]
    excess = np.cumsum(sums)[heads - 1] - head_weights * sums[half:].sum() / weights[half:].sum()
    head = int(heads[np.argmax(excess**2 / head_weights)])

    cut = min(4 * head, half)
    head_weight, rest_weight = weights[:head].sum(), weights[cut:].sum()
    series = sums - weights * sums[cut:].sum() / rest_weight
    rest, excess = series[cut:], series[:head].sum()
    # A frozen rest gives no scale, and a rare excitation at the start is no transient.
    noise = variance_of_sum(rest if rest @ rest > 1e-12 else series) / rest_weight
    unlikely = excess**2 > 6.5**2 * noise * head_weight * (1 + head_weight / rest_weight)
    # Skewed energies have bursts, but those also come later, and need not begin at the first step.
    running = np.cumsum(np.r_[0, rest])
    unique = abs(excess) > 2 * np.abs(running[head:] - running[:-head]).max()
    early = head // 8 + 1
    fading = series[:early].sum() / weights[:early].sum() * head_weight / (excess or 1) > 0.5
    return cut if unlikely and unique and fading else 0
