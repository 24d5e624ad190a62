"""The observer of the scout's fresh estimates."""

from collections.abc import Iterator

from logz.observers.alarms import collapsed
from logz.observers.base import Doubt, Observer
from logz.observers.entries import SUFFIX
from logz.observers.outcome import disagreement
from logz.samplers.record import Record
from logz.statespace.model import Belief, Measurement

WEAK = 0.05  # a variance that stands for under 20 effective samples
_STRONG = 0.003  # over 300
_HOPELESS = 0.3  # about 3
ALARM = 2.0  # nats; an unbiased estimate of Z is this far too high at most one time in seven


def honest_variance(nominal: float) -> float:
    """Widen the variance that importance weights suggest, which misses their tail."""
    return nominal * (1.5 + 4 * min(nominal, 1.0)) + 1e-10


def findings(
    who: str, entry: str, log_z: float, variance: float, floor: float, belief: Belief
) -> Iterator[Measurement | Doubt]:
    """Yield what a fresh estimate, and a sure lower bound beside it, add to the belief.

    A weak estimate looks surest when it has missed its heaviest weights, and is then low. Pooling
    many would drag a better belief down, so it counts only if it is alarmingly high.
    """
    believed, believed_variance = belief.marginal(entry)
    gap, honest = log_z - believed, honest_variance(variance)
    alarm = min(ALARM, 4 * (variance + believed_variance) ** 0.5) if variance < WEAK else ALARM
    if believed_variance > 1e4:
        yield Measurement(entry, log_z, honest)
    elif variance < min(WEAK, max(2 * believed_variance, _STRONG)) or (
        variance < _HOPELESS and honest < 2 * believed_variance
    ):
        yield Measurement(entry, log_z, honest, may_fall_low=True)
    else:
        if gap > alarm:  # however wide its sd, it is unlikely to be too high by all of this
            yield Measurement(entry, log_z, min(honest, (gap / 4) ** 2), may_fall_low=True)
        if floor - believed > 2 * believed_variance**0.5 + 1e-3 or (
            gap > alarm and variance >= WEAK
        ):
            yield Doubt(disagreement(who, gap), entry)
    yield collapsed(entry)


class ScoutObserver(Observer):
    """Measures the log Z of both models directly, from a search for their modes."""

    needs = ("scout",)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the estimate of each model."""
        for entry, suffix in reversed(SUFFIX.items()):
            names = [name + suffix for name in ("log_z", "variance", "floor")]
            if entry not in belief.names or record["scout"].keys().isdisjoint(names):
                continue
            log_z, variance, floor = (record["scout"][name] for name in names)
            yield from findings(self.name, entry, log_z, variance, floor, belief)
