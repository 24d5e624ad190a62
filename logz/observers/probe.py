"""The observer that gives the running estimate between refinements."""

import math
from collections.abc import Iterator

from logz.diagnostics import Doubt
from logz.observers import calibration
from logz.observers.base import Observer
from logz.observers.entries import AVERAGED, DIFFERENCE, LIVE
from logz.samplers.record import Record
from logz.sampling.doubts import collapsed
from logz.statespace.model import Belief, Measurement

_USUAL = 2.5  # a running estimate's error beyond this many nominal sd is a jump
_MOST_CORRECTED = 3.0  # nats; past this, the spread mostly lies between modes and says little
_PRIOR_SCALE = 2.0  # the sd of the errors, in nominal sd, until it has been learned
_USELESS_SD = 10.0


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
        """Yield the live less the averaged log Z; at a refinement, calibrate instead."""
        probe, (entries, matrix) = record["probe"], DIFFERENCE
        # The spread of the log weights is understated when the largest ones have been missed.
        spread, value = max(probe["spread"], probe["usual_spread"]), probe["log_ratio"]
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
        bias, scale = calibration.bias_and_scale(self._errors, _PRIOR_SCALE)
        jumps = self._jumps[2] / (self._jumps[0] + 1)
        value = max(value + bias * min(nominal, _MOST_CORRECTED), floor)
        # Once the weights have collapsed, a jump as large as their spread may come at any time.
        moved = abs(probe["log_ratio"] - probe["constant"])
        reach = max(spread - 2, probe["peak_spread"] - 2, 0.15 * (moved - 5), 0)
        # Until it has been compared with a few refinements, the whole correction is in doubt.
        reach += min(spread**2, 3 * spread) / (self._jumps[0] + 1) ** 3
        variance = max((scale * nominal) ** 2 + jumps, reach**2)
        yield Measurement(entries, value, variance, matrix)
        yield collapsed(LIVE, _USELESS_SD)
