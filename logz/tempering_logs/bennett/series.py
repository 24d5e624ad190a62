"""Error bars for the sum of a correlated series.

The series here are sums over bins of consecutive steps, so their length is bounded.
"""

import numpy as np
from scipy import fft, special

MAX_BINS = 2048


def bin_width(steps: int) -> int:
    """Return the number of steps in a bin."""
    return -(-steps // MAX_BINS)


def bin_count(steps: int) -> int:
    """Return the number of bins."""
    return -(-steps // bin_width(steps))


def autocorrelation_time(series: np.ndarray) -> float:
    """Return the integrated autocorrelation time of a centred series, at least 1.

    This is the initial monotone sequence estimator of Geyer (1992).
    """
    size = len(series)
    if size < 2 or not series.any():
        return 1.0
    padded = fft.next_fast_len(2 * size, real=True)
    spectrum = np.abs(fft.rfft(series / np.abs(series).max(), padded)) ** 2
    covariance = fft.irfft(spectrum, padded)[: size - size % 2]
    pairs = np.minimum.accumulate(covariance[::2] + covariance[1::2])
    return max(1.0, 2 * pairs[pairs > 0].sum() / covariance[0] - 1)


def variance_of_sum(series: np.ndarray) -> float:
    """Return the variance of the sum of a series, from the series less its mean."""
    return float(series @ series) * autocorrelation_time(series)


def covariance_of_sums(
    series: np.ndarray, time: float, share: float = 1.0
) -> tuple[np.ndarray, float]:
    """Return the covariance of the sums of centred series, and its degrees of freedom.

    Slow cosines play the part of batches (Müller 2007): their coefficients are nearly independent
    draws with the covariance of the sums. That is less biased than batch means with as many degrees
    of freedom, and never indefinite.

    Parameters
    ----------
    series : ndarray of shape (series, bins)
    time : float
        The longest autocorrelation time, in bins.
    share : float
        The share of the bins that carry the variance; below 1 if some rung stops early.
    """
    bins = series.shape[1]
    if bins < 2:
        return np.zeros((len(series), len(series))), 1.0
    cosines = int(np.clip((share * bins / time) ** (2 / 3) / share, 1, bins - 1))
    slow = fft.dct(series, norm="ortho")[:, 1 : cosines + 1]
    return bins * slow @ slow.T / cosines, max(1.0, cosines * share)


def student_widening(freedom: float) -> float:
    """Return the factor on a variance that makes ±1.96 sd as wide as Student's 95% interval."""
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975)) ** 2
