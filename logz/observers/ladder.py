"""The trainer's ladder as a cross-check, with noise that allows for its slow, one-sided errors."""

import math
from collections.abc import Iterator

from logz.observers import calibration
from logz.observers.base import Observer
from logz.observers.bridge import MIN_OVERLAP, bridge
from logz.observers.entries import LIVE
from logz.samplers.record import Record
from logz.statespace.model import Belief, Measurement


class LadderObserver(Observer):
    """Measures the live model's log Z by bridging the whole ladder, at each refinement.

    Chains that lag behind the model agree with one another, so their spread understates the error.
    The noise is instead what the ladder's past errors were. List it after the observers that it
    is judged by.
    """

    needs = ("ladder", "data")
    _stored_as = {"_errors": "ladder.errors"}

    def __init__(self) -> None:
        self._errors = calibration.unlearned()

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement]:
        """Yield log Z, if every gap has overlap."""
        gaps, variances, overlap = bridge(record["ladder"], None)
        if overlap.min() <= MIN_OVERLAP:
            return
        value = record["ladder"]["reference_log_z"] - gaps.sum()
        nominal = math.sqrt(variances.sum() + 1e-8)
        bias, scale = calibration.bias_and_scale(self._errors, prior_scale=3.0)
        believed, variance = belief.marginal(LIVE)
        if variance < 1e4:
            calibration.learn(self._errors, (believed - value) / math.sqrt(nominal**2 + variance))
        # Other observers may share the bias, so it is added to the noise and not subtracted.
        yield Measurement(LIVE, value, nominal**2 * (scale**2 + 4 * bias**2), may_fall_low=True)
