"""The observers of the population: its own moves, and its two ways to the live model."""

import math
from collections.abc import Iterator

import numpy as np

from logz.numerics.weights import log_mean_exp
from logz.observers import calibration
from logz.observers.alarms import collapsed
from logz.observers.base import Doubt, Observer
from logz.observers.entries import AVERAGED, LIVE
from logz.samplers.record import Record
from logz.statespace.model import Belief, Entry, Measurement

_STUDENT = (2.365 / 1.96) ** 2  # widens a variance taken from 8 islands, at 95%
_MEMORY = 0.97  # per move; how long an island's errors may hang together
_FLOOR, _POOR = 1e-10, 0.02  # variances
_DIFFERENCE = (LIVE, AVERAGED), [[1.0, -1.0]]

_USUAL = 2.5  # a running estimate's error beyond this many nominal sd is a jump
_MOST_CORRECTED = 3.0  # nats; past this, the spread mostly lies between modes and says little
_USELESS_SD = 10.0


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
        entries, matrix = _DIFFERENCE
        yield Measurement(entries, log_mean_exp(gains), variance, matrix, may_fall_low=True)
        yield collapsed(LIVE)


class ProbeObserver(Observer):
    """Gives the running estimate, by reweighting a few particles to the live model at each update.

    That is rough and mostly low, so its bias and sd are learned at the refinements. List it after
    the observers that it learns from.
    """

    needs = ("probe",)
    _stored_as = {"_errors": "probe.errors", "_jumps": "probe.jumps"}

    def __init__(self) -> None:
        self._errors = calibration.unlearned()  # in proportion to the spread of the weights
        self._jumps = calibration.unlearned()  # in nats: mass that moved to modes it has not seen

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the difference of the live and averaged models, or learn from a better one."""
        probe, (entries, matrix) = record["probe"], _DIFFERENCE
        spread, value = probe["spread"], probe["log_ratio"]
        floor = probe["floor"] - belief.marginal(AVERAGED)[0]
        value = max(value, floor)
        # The error of a mean of even weights, plus the mass that uneven ones miss.
        nominal = math.hypot(spread / math.sqrt(probe["particles"]), spread**2 / (8 + spread), 1e-4)
        if record.refined:
            (refined,), ((variance,),) = belief.project(entries, matrix)
            if variance < 1e4:
                unit = math.sqrt(nominal**2 + abs(variance))
                usual = min(max((refined - value) / unit, -_USUAL), _USUAL)
                if spread > 0:  # at first the two models are the same, which teaches nothing
                    calibration.learn(self._errors, usual)
                    calibration.learn(self._jumps, refined - value - usual * unit)
                return
        bias, scale = calibration.bias_and_scale(self._errors, prior_scale=0.8)
        jumps = self._jumps[2] / (self._jumps[0] + 1)
        value = max(value + bias * min(nominal, _MOST_CORRECTED), floor)
        # Once the weights have collapsed, a jump as large as their spread may come at any time.
        reach = max(spread - 2, probe["peak_spread"] - 2, 0.15 * (abs(probe["log_ratio"]) - 5), 0)
        # Until it has been compared with a few refinements, the whole correction is in doubt.
        reach += min(spread**2, 3 * spread) / (self._jumps[0] + 1) ** 3
        variance = max((scale * nominal) ** 2 + jumps, reach**2)
        yield Measurement(entries, value, variance, matrix)
        yield collapsed(LIVE)._replace(outvoted_below=_USELESS_SD)


def _island_variance(spread: float, islands: int) -> float:
    """Return the variance of the islands' mean. Once they lie nats apart, one of them decides."""
    return _STUDENT * spread / islands * (1 + min(spread, islands)) + _FLOOR
