"""Importance sampling between updates (Desjardins, Courville and Bengio 2011)."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from logz.checks import number
from logz.observers.base import Observer
from logz.observers.rungs import mean_and_variance, pooled, rung_entries, rung_names
from logz.samplers.record import Record
from logz.statespace.model import DIFFUSE, Entry, Measurement


class AISObserver(Observer):
    """Measures how each rung's log Z changed, by reweighting the previous step's samples.

    The cold rung's measurement is off by the entry ``"bias"``, because the gradient has just
    lowered the probability of those very samples.

    Parameters
    ----------
    bias_variance : float
        The prior variance of the bias. With this and `bias_drift` at 0 there is no bias.
    bias_drift : float
        The variance that the bias gains per step.
    drift : float
        The variance that each rung's log Z gains per step: the slowness prior.
    """

    needs = ("ladder",)
    _stored_as = {"_history": "ais.pooled"}

    def __init__(
        self, bias_variance: float = 1e-6, bias_drift: float = 1e-7, drift: float = DIFFUSE
    ) -> None:
        self.bias_variance = number(bias_variance, "bias_variance")
        self.bias_drift, self.drift = number(bias_drift, "bias_drift"), number(drift, "drift")
        self._history: dict[str, Any] = {}

    def entries(self, record: Record) -> Iterator[Entry]:
        """Declare the rungs and the bias."""
        yield from rung_entries(record["ladder"], self.drift)
        yield Entry("bias", 0.0, self.bias_variance, self.bias_drift)

    def observe_change(self, record: Record) -> Iterator[Measurement]:
        """Yield the change of every rung that has samples from the previous step."""
        ladder = record["ladder"]
        log_weights = ladder["from_previous"][:-1].astype(np.float64)
        known = ~np.isnan(log_weights[:, 0])
        if not known[0]:
            return
        log_weights[~known] = 0
        top = log_weights.max(axis=1)
        mean, variance = mean_and_variance(np.exp(log_weights - top[:, None]))
        variance = pooled(self._history, "variance", ladder, variance)

        entries = (*rung_names(ladder)[:-1], "bias")
        matrices = _matrices(known.tobytes())
        yield Measurement(entries, (top + np.log(mean))[known], variance[known], *matrices)


@lru_cache(maxsize=4)
def _matrices(known: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of this step's entries and the previous step's, for known rungs."""
    rungs = np.eye(len(known), len(known) + 1)[np.frombuffer(known, bool)]
    now = rungs.copy()
    now[0, -1] = 1
    return now, -rungs
