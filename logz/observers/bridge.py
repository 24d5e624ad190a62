"""Bridge sampling between temperatures (Bennett 1976; Meng and Wong 1996)."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from logz.checks import number
from logz.diagnostics import Code, Doubt
from logz.numerics.bennett import acceptance, solve
from logz.observers.base import Observer
from logz.observers.rungs import mean_and_variance, pooled, rung_entries, rung_names
from logz.samplers.record import Record
from logz.statespace.model import DIFFUSE, Belief, Entry, Measurement

MIN_OVERLAP = 0.01  # identical rungs have 0.5


class BridgeObserver(Observer):
    """Measures the differences in log Z between neighbouring rungs, from the samples of both.

    Parameters
    ----------
    drift : float
        The variance that each rung's log Z gains per step: the slowness prior.
    """

    needs = ("ladder",)
    _stored_as = {"_history": "bridge.pooled"}

    def __init__(self, drift: float = DIFFUSE) -> None:
        self.drift = number(drift, "drift")
        self._history: dict[str, Any] = {}

    def entries(self, record: Record) -> tuple[Entry, ...]:
        """Declare the rungs."""
        return rung_entries(record["ladder"], self.drift)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the gaps that have overlap, and a warning of the first that has none."""
        ladder = record["ladder"]
        names, gaps = rung_names(ladder), _differences(len(ladder["id"]))
        guess, covariance = belief.project(names, gaps)
        value, variance, overlap = bridge(ladder, guess if covariance.max() < 100 else None)
        variance = pooled(self._history, "variance", ladder, variance)
        usable = pooled(self._history, "overlap", ladder, overlap) > MIN_OVERLAP
        if all(usable.tolist()):
            yield Measurement(names, value, variance, gaps)
        else:
            if usable.any():
                yield Measurement(names, value[usable], variance[usable], gaps[usable])
            gap = int(usable.argmin())
            cold, hot = ladder["beta"][gap : gap + 2]
            yield Code.NO_OVERLAP(
                f"the samples of rungs {gap + 1} and {gap + 2} (β = {cold:.3g} and {hot:.3g}) have "
                "nothing in common. Use more rungs, or the default tracking."
            )


def bridge(
    ladder: dict[str, Any], guess: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``log Z_hot − log Z_cold`` of each gap, the variance of that, and the overlap.

    This is one iteration of Meng and Wong (1996), from the `guess` or else from Bennett's solution.
    """
    work = -np.array([ladder["to_hotter"][:-1], ladder["to_colder"][1:]], np.float64)
    if guess is None:
        start = (work[0] - work[1]).mean(axis=1) / 2
        guess = -solve(lambda: [(work[0], 1.0)], lambda: [(work[1], 1.0)], start, tolerance=0.03)
    accepted = acceptance(work, [-guess, guess])
    (cold, cold_variance), (hot, hot_variance) = map(mean_and_variance, accepted)
    return guess + np.log(cold / hot), cold_variance + hot_variance, np.sqrt(cold) * np.sqrt(hot)


@lru_cache(maxsize=4)
def _differences(rungs: int) -> np.ndarray:
    return np.diff(np.eye(rungs), axis=0)
