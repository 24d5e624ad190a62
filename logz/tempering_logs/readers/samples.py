"""A tempering log in memory: the samples of each rung in time order, as views where possible."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# Samples handled at a time. Working memory is a few arrays of this size, however long the log.
CHUNK = 1 << 14

# Names the place of a sample in the user's terms, from its indices.
Where = Callable[..., str]


class Chunk(NamedTuple):
    """Some samples of one rung, as flat arrays with the missing ones left out."""

    step: np.ndarray
    chain: np.ndarray
    work: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Rung:
    """The samples of one rung.

    Attributes
    ----------
    number : int
        Its name in results and messages. For reduced potentials, the row of ``u_kn``.
    beta : float
        NaN if the log does not give it.
    values : ndarray of shape (rows, chains)
        ``sign * values`` are the energies; NaN marks a missing sample.
    steps : ndarray of shape (rows,), optional
        Each row's position in `ChainLog.steps`, ascending. By default row i is step i.
    chains : ndarray of shape (rows,), optional
        Each row's chain, where `values` has one column. By default a column is a chain.
    drawn_at, weights : ndarray of shape (rows,), optional
        On a ladder that moved: the β that each row was drawn at, and its weight at `beta`.
    potentials : ndarray of shape (states, rows), optional
        The samples' reduced potentials in every state; `values` is then its own row.
    """

    number: int
    beta: float
    values: np.ndarray
    sign: float = 1.0
    steps: np.ndarray | None = None
    chains: np.ndarray | None = None
    drawn_at: np.ndarray | None = None
    weights: np.ndarray | None = None
    potentials: np.ndarray | None = None

    def __str__(self) -> str:
        return str(self.number) + ("" if np.isnan(self.beta) else f" (beta={self.beta:.6g})")

    def chunks(self, other: "Rung", stop: int) -> Iterator[Chunk]:
        """Yield the samples before step `stop`, with their work ``log q_self − log q_other``."""
        end = self._rows(stop)
        for rows in row_blocks(end, self.values.shape[1]):
            yield self._chunk(other, rows)

    def thinned_work(self, other: "Rung", stop: int) -> np.ndarray:
        """Return the work of a few thousand evenly spread samples, for rough quantiles."""
        end = self._rows(stop)
        stride = max(1, min(end * self.values.shape[1] // 2048, end // 16))
        work = self._chunk(other, slice(0, end, stride)).work
        # A sparse rung can slip between the strides.
        return work if work.size else next(c.work for c in self.chunks(other, stop) if c.work.size)

    def first_step(self) -> float:
        """Return the position of the first sample; infinite if there is none."""
        for rows in row_blocks(*self.values.shape):
            present = np.flatnonzero(~np.isnan(self.values[rows]).all(axis=1))
            if present.size:
                row = rows.start + present[0]
                return int(row if self.steps is None else self.steps[row])
        return np.inf

    def _rows(self, stop: int) -> int:
        if self.steps is None:
            return min(stop, len(self.values))
        return int(self.steps.searchsorted(self.steps.dtype.type(stop)))

    def _chunk(self, other: "Rung", rows: slice) -> Chunk:
        count, width = self.values[rows].shape
        if self.potentials is None:
            scale = self.sign * (other.beta - self.beta)
            work = np.multiply(self.values[rows], scale, dtype=float).ravel()
        else:
            work = np.subtract(
                self.potentials[other.number, rows], self.values[rows, 0], dtype=float
            )
        step = (
            np.arange(rows.start, rows.stop, rows.step) if self.steps is None else self.steps[rows]
        )
        if width > 1:
            step, chain = np.repeat(step, width), np.tile(np.arange(width), count)
        else:
            chain = np.zeros(count, int) if self.chains is None else self.chains[rows]
        weight = np.ones(work.size) if self.weights is None else self.weights[rows]
        chunk = Chunk(step, chain, work, weight)
        missing = np.isnan(work)
        return Chunk(*(part[~missing] for part in chunk)) if missing.any() else chunk


@dataclass
class ChainLog:
    """A checked tempering log.

    Attributes
    ----------
    rungs : list of Rung
        Coldest first.
    steps : ndarray or range
        The log's own step numbers, ascending.
    chains : int
        How many chains the log tells apart.
    skipped : int
        Samples left out for a NaN.
    ordered_by_temperature : bool
        False for reduced potentials whose states stay in the order given.
    """

    rungs: list[Rung]
    steps: np.ndarray | range
    chains: int = 1
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)
    ordered_by_temperature: bool = True


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` rows of `width` samples each into slices of about `CHUNK` samples."""
    size = max(1, CHUNK // max(width, 1))
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
