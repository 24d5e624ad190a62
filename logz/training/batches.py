"""Where batches come from: shuffled rows, a function of a generator, or an iterator."""

import inspect
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, passing, worded
from logz.estimators.sequences import clusters_of, whole_clusters
from logz.numerics.weights import resample
from logz.rows.columns import Names, in_order, names_of
from logz.rows.units import Units
from logz.training.copies import copied_together

_SAMPLE = 2000  # rows of a stream that stand in for the training set
_MOST_HELD_OUT = 10_000  # rows; more would not change which model is chosen


class Reader:
    """Checks training rows. The first call fixes the width, and the columns' names unless given.

    It also infers the `units` unless they are given, counting the states in the `others` too.
    """

    def __init__(
        self, columns: Names | None, if_spins: str, units: Units | str | None, *others: Any
    ) -> None:
        self.columns, self._if_spins, self._asked, self._others = columns, if_spins, units, others
        self._width: int | None = None

    def rows(self, data: Any, name: str) -> np.ndarray:
        """Return checked rows."""
        if self._width is None:
            asked, data = self._asked, in_order(data, self.columns, name)
            self.units = asked if isinstance(asked, Units) else Units.of(asked, data, *self._others)
        rows = self.units.rows(data, name, self._width, self.columns, self._if_spins)
        if self._width is None:
            self._width, self.columns = rows.shape[1], self.columns or names_of(data)
        return rows

    def batch(self, batch: Any) -> np.ndarray:
        """Return a checked copy, since a source may fill the same buffer again."""
        # A DataLoader's [examples] would pass for one very wide image.
        if isinstance(batch, list | tuple) and batch and getattr(batch[0], "ndim", 0) > 1:
            raise InputError(
                "A batch must be one array of examples, not a list of arrays. From a DataLoader, "
                "pass (batch[0] for batch in loader)."
            )
        return self.rows(batch, "a batch").copy()


class HeldOut(NamedTuple):
    """Rows that were taken from the training data, with their positions in it."""

    rows: np.ndarray
    positions: np.ndarray
    weights: np.ndarray | None = None


class Shuffled:
    """Rows in a new random order at every epoch, each as often as its weight says."""

    exhausted = False
    weights: np.ndarray | None = None

    def __init__(self, rows: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.rows, self.size, self.rng = rows, size, rng
        self.queue = np.zeros(0, np.int64)

    def hold_out(self, share: float, clustered: bool, chosen: Any = None) -> HeldOut | None:
        """Remove a share of the rows for validation: the `chosen` ones, or else some at random.

        Copies of a row stay together, and if `clustered`, so do near-duplicate sequences.
        """
        if not (count := min(int(share * len(self.rows)), _MOST_HELD_OUT)):
            return None
        if chosen is not None and chosen.max() >= len(self.rows):  # they were chosen of other rows
            chosen = None
        if chosen is None and clustered:
            chosen = whole_clusters(clusters_of(self.rows), count, self.rng).nonzero()[0]
        elif chosen is None and not len(chosen := self._at_random(count)):
            return None
        if not len(chosen):
            raise InputError(
                "The sequences are too alike for any to be held out with none near it in training. "
                f"Give {worded('valid', '--valid')}, or {passing('hold_out', 0)}."
            )
        held = HeldOut(self.rows[chosen], chosen)
        self.rows = np.delete(self.rows, chosen, 0)
        if self.weights is not None:
            held = held._replace(weights=self.weights[chosen])
            self.weights = np.delete(self.weights, chosen)
            if not (self.weights.any() and np.any(held.weights)):
                raise InputError("Too few rows have a weight above 0 to hold some out. Give valid.")
        return held

    def _at_random(self, count: int) -> np.ndarray:
        """Choose so many rows; or, if that would part a row from its copies, whole clusters."""
        chosen = np.sort(self.rng.choice(len(self.rows), count, replace=False))
        clusters = copied_together(self.rows)
        if np.isin(clusters, clusters[chosen]).sum() == count:
            return chosen
        return np.flatnonzero(whole_clusters(clusters, count, self.rng))

    def take(self) -> np.ndarray:
        """Return the next batch."""
        if len(self.queue) < self.size:
            epochs = range(-(-self.size // len(self.rows)))
            orders = [self.rng.permutation(self._epoch()) for _ in epochs]
            self.queue = np.concatenate([self.queue, *orders])
        chosen, self.queue = self.queue[: self.size], self.queue[self.size :]
        return self.rows.take(chosen, 0)

    def _epoch(self) -> Any:
        if self.weights is None:
            return len(self.rows)
        counted = np.flatnonzero(self.weights)
        return counted[resample(np.log(self.weights[counted]), len(self.rows), self.rng)]

    def state(self) -> dict[str, Any]:
        """Return the rest of the epoch."""
        return {"queue": self.queue}

    def restore(self, state: dict[str, Any]) -> None:
        (self.queue,) = unpack(state, "the batches", "queue")


class Drawn:
    """Fresh batches from ``source(rng, count)``."""

    exhausted = False

    def __init__(
        self, source: Callable, size: int, rng: np.random.Generator, reader: Reader
    ) -> None:
        try:
            inspect.signature(source).bind(rng, size)
        except TypeError:
            raise InputError(
                "A function that gives batches must take (rng, count). If it is a generator "
                "function, call it, and pass the iterator."
            ) from None
        except ValueError:
            pass  # compiled, with no signature to look at
        self.source, self.size, self.rng, self.reader = source, size, rng, reader
        self.rows = reader.batch(source(rng, _SAMPLE))

    def take(self) -> np.ndarray:
        """Return the next batch."""
        return self.reader.batch(self.source(self.rng, self.size))

    def state(self) -> dict[str, Any]:
        """Return nothing: the generator is the trainer's."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        unpack(state, "the batches")


class Iterated:
    """Batches as an iterator yields them. Resuming checks and skips those that were used."""

    def __init__(self, source: Iterator, reader: Reader) -> None:
        head: list[np.ndarray] = []
        count = 0
        for batch in source:
            head.append(reader.batch(batch))
            count += len(head[-1])
            if count >= _SAMPLE:
                break
        if not head:
            raise InputError("The source of batches is empty.")
        self.rows, self.taken, self.checksum = np.concatenate(head), 0, 0
        self._rest = itertools.chain(head, map(reader.batch, source))
        self._next: np.ndarray | None = None
        self._started = False

    @property
    def exhausted(self) -> bool:
        """Whether there are no more batches. To know that, it reads one ahead."""
        if not self._started:
            self._skip_used()
        if self._next is None:
            self._next = next(self._rest, None)
        return self._next is None

    def take(self) -> np.ndarray:
        """Return the batch that `exhausted` found."""
        assert self._next is not None
        batch, self._next, self.taken = self._next, None, self.taken + 1
        self.checksum = zlib.crc32(batch.data, self.checksum)
        return batch

    def state(self) -> dict[str, Any]:
        """Return how many batches were used, and their checksum."""
        return {"taken": self.taken, "checksum": self.checksum}

    def restore(self, state: dict[str, Any]) -> None:
        self.taken, self.checksum = unpack(state, "the batches", "taken", "checksum")

    def _skip_used(self) -> None:
        self._started, checksum = True, 0
        for batch in itertools.islice(self._rest, self.taken):
            checksum = zlib.crc32(batch.data, checksum)
        if checksum != self.checksum:
            raise InputError(
                f"Cannot resume, since the training data differ within the {self.taken:,} batches "
                "that were used. Give an iterator of the same batches, from the first."
            )


def is_stream(data: Any) -> bool:
    """Say whether the user gave a source of batches, and not rows."""
    return callable(data) or isinstance(data, Iterator)


def batches_of(
    data: Any, size: int, rng: np.random.Generator, reader: Reader
) -> Shuffled | Drawn | Iterated:
    """Choose the source that fits what the user gave."""
    if callable(data):
        return Drawn(data, size, rng, reader)
    if isinstance(data, Iterator):
        return Iterated(data, reader)
    return Shuffled(reader.rows(data, "the training data"), size, rng)
