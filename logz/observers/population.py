"""The observers of the population: its own moves, and its link to the live model."""

from collections.abc import Iterator

import numpy as np

from logz.numerics.weights import log_mean_exp
from logz.observers.alarms import collapsed
from logz.observers.base import Doubt, Observer
from logz.observers.entries import AVERAGED, DIFFERENCE, LIVE
from logz.samplers.record import Record
from logz.statespace.model import Belief, Entry, Measurement

_STUDENT = (2.365 / 1.96) ** 2  # widens a variance taken from 8 islands, at 95%
_MEMORY = 0.97  # per move; how long an island's errors may hang together
_FLOOR, _POOR = 1e-10, 0.02  # variances


class PopulationObserver(Observer):
    """Measures the changes of the averaged model's log Z, from particles that follow it.

    A population's error persists, so its increments are evidence and its level is not. Their
    variance comes from how quickly its independent islands drift apart.
    """

    needs = ("population",)
    _stored_as = {"_leads": "population.leads"}

    def __init__(self) -> None:
        self._leads = np.zeros(1)  # each island's recent gain on the others

    def entries(self, record: Record) -> Iterator[Entry]:
        """Declare the averaged model, which starts as the reference."""
        yield Entry(AVERAGED, record["population"]["reference_log_z"], variance=0.0)

    def observe_change(self, record: Record) -> Iterator[Measurement | Doubt]:
        """Yield the change since the last move."""
        gains, before = record["population"]["log_ratio"], _MEMORY * self._leads
        self._leads = before + gains - gains.mean()
        spread = max(gains.var(ddof=1), (1 - _MEMORY**2) * self._leads.var(ddof=1))
        # The mean of logs errs low. Crediting whichever island leads would ratchet the estimate up.
        yield Measurement(
            AVERAGED, gains.mean(), _island_variance(spread, len(gains)), previous=-1.0
        )
        yield collapsed(AVERAGED)


class LinkObserver(Observer):
    """Measures the live model against the averaged, by annealing the population across."""

    needs = ("link", "population")
    _stored_as = {"_usual": "link.usual_variance"}

    def __init__(self) -> None:
        self._usual = 0.0  # a moving average of the variance

    def entries(self, record: Record) -> Iterator[Entry]:
        """Declare the averaged model."""
        yield Entry(AVERAGED, record["population"]["reference_log_z"], variance=0.0)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the difference of the two."""
        gains = record["link"]["log_ratio"]
        variance = _island_variance(gains.var(ddof=1), len(gains))
        variance = max(variance, _STUDENT * record["link"]["variance"])
        # Among poor links, one that looks good has probably missed its heaviest weights.
        self._usual += 0.3 * (min(variance, 2.0) - self._usual)
        variance = max(variance, self._usual if self._usual > _POOR else 0.0)
        entries, matrix = DIFFERENCE
        yield Measurement(entries, log_mean_exp(gains), variance, matrix, may_fall_low=True)
        yield collapsed(LIVE)


def _island_variance(spread: float, islands: int) -> float:
    """Return the variance of the islands' mean. Once they lie nats apart, one of them decides."""
    return _STUDENT * spread / islands * (1 + min(spread, islands)) + _FLOOR
