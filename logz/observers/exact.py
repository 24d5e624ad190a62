"""The observer that enumerates."""

from collections.abc import Iterator

from logz.models.rbm.exact import exact_log_z
from logz.observers.base import Observer
from logz.samplers.record import AVERAGED, LIVE, Record
from logz.statespace.model import Belief, Measurement


class ExactObserver(Observer):
    """Measures log Z exactly at each refinement, by summing over the smaller layer.

    No tracking uses it unless asked to. Its cost doubles with every unit of that layer.
    """

    needs = ("model",)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement]:
        """Yield log Z of the live model, and of the averaged if that is tracked."""
        for entry, suffix in ((AVERAGED, "_averaged"), (LIVE, "")):
            if entry in belief.names:
                names = "weights", "visible_bias", "hidden_bias"
                log_z = exact_log_z(*(record["model"][name + suffix] for name in names))
                yield Measurement(entry, log_z, 1e-14)
