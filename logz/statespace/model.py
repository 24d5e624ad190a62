"""The vocabulary of the state-space model: entries, measurements and beliefs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from logz.diagnostics import InputError

# Wide enough to carry no information about log Z, narrow enough to keep float64's precision.
DIFFUSE = 1e6


class Entry(NamedTuple):
    """One scalar of the filter's state, which follows a random walk.

    Parameters
    ----------
    name : str
        Observers that use the same name share the entry. ``"log_z"`` is the live model's log Z.
    mean, variance : float
        The prior, when the entry first appears.
    drift : float
        The variance that it gains in this step. The default lets it move freely; 0 holds it still.
    between : tuple of str
        Entries whose average is added to the prior mean, when the entry first appears.
    """

    name: str
    mean: float = 0.0
    variance: float = DIFFUSE
    drift: float = DIFFUSE
    between: tuple[str, ...] = ()


class Measurement:
    """A linear reading of the state: ``value = matrix @ now + previous @ before + noise``.

    Parameters
    ----------
    entries : str or sequence of str
        The entries that it reads, one per column of the matrices.
    value : float or array of shape (rows,)
    variance : float, or array of shape (rows,) or (rows, rows)
        The noise. It must be positive.
    matrix : array of shape (rows, entries), optional
        Coefficients of this step's entries. The default reads each entry as it is.
    previous : array of shape (rows, entries), optional
        Coefficients of the previous step's entries; only for `Observer.observe_change`.
    may_fall_low : bool
        Marks a single reading that may be far too low but rarely much too high, as the log of an
        importance-sampling estimate is. If it clashes with the belief, the higher of the two wins.
        The first entry is the one that it estimates.
    """

    def __init__(
        self,
        entries: str | Sequence[str],
        value: ArrayLike,
        variance: ArrayLike,
        matrix: ArrayLike | None = None,
        previous: ArrayLike | None = None,
        may_fall_low: bool = False,
    ) -> None:
        self.entries = (entries,) if isinstance(entries, str) else tuple(entries)
        try:
            self.value = np.array(value, float, ndmin=1)
            rows = len(self.value)
            noise = np.asarray(variance, float)
            self.variance = noise if noise.ndim == 2 else _diagonal(noise, rows)
            self.matrix = identity(rows) if matrix is None else np.array(matrix, float, ndmin=2)
            self.previous = None if previous is None else np.array(previous, float, ndmin=2)
        except (TypeError, ValueError) as error:
            raise self._needs(f"numbers, and one variance or one per value ({error})") from None
        self.may_fall_low = may_fall_low

        shape = (rows, len(self.entries))
        if self.value.ndim != 1 or not rows or (may_fall_low and rows != 1):
            raise self._needs("a flat list of values (and one value only, if it may fall low)")
        if (
            self.matrix.shape != shape
            or self.variance.shape != (rows, rows)
            or (self.previous is not None and self.previous.shape != shape)
        ):
            raise self._needs(f"matrices of shape {shape} and {rows} variances for its values")
        # One NaN would poison the state for good.
        parts = self.value, self.variance, self.matrix, self.previous
        total = np.concatenate([part for part in parts if part is not None], axis=None).sum()
        if not (abs(total) < np.inf and min(self.variance.diagonal().tolist()) > 0):
            raise self._needs("finite numbers and positive variances")
        if noise.ndim == 2 and rows > 1 and not _is_covariance(noise):
            raise self._needs("a symmetric, positive definite matrix of variances")

    def _needs(self, what: str) -> InputError:
        return InputError(f"a measurement of {self.entries} needs {what}")


def _diagonal(variances: np.ndarray, rows: int) -> np.ndarray:
    matrix = np.zeros((rows, rows))
    matrix.ravel()[:: rows + 1] = variances
    return matrix


def _is_covariance(matrix: np.ndarray) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return np.allclose(matrix, matrix.T)


@dataclass(slots=True)
class Belief:
    """A Gaussian over named entries.

    Attributes
    ----------
    names : tuple of str
    mean : ndarray of shape (entries,)
    covariance : ndarray of shape (entries, entries)
    """

    names: tuple[str, ...]
    mean: np.ndarray
    covariance: np.ndarray

    def marginal(self, name: str) -> tuple[float, float]:
        """Return the mean and the variance of one entry."""
        if name not in self.names:
            raise _undeclared(name)
        i = self.names.index(name)
        return self.mean.item(i), max(self.covariance.item(i, i), 0.0)

    def project(self, entries: Sequence[str], matrix: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the covariance of ``matrix @ entries``."""
        design = np.dot(matrix, selector(self.names, tuple(entries)))
        return design.dot(self.mean), design.dot(self.covariance).dot(design.T)


@lru_cache(maxsize=64)
def selector(names: tuple[str, ...], chosen: tuple[str, ...]) -> np.ndarray:
    """Return the matrix that picks the chosen entries out of the state."""
    if unknown := [name for name in chosen if name not in names]:
        raise _undeclared(unknown[0])
    return np.eye(len(names))[[names.index(name) for name in chosen]]


def _undeclared(name: str) -> InputError:
    return InputError(f"no observer declares the state entry {name!r}")


@lru_cache(maxsize=64)
def identity(size: int) -> np.ndarray:
    """Return a shared, read-only identity matrix."""
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix
