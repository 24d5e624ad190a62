"""The default tracking: SMC along training, from averaged to live, and from the reference."""

from collections.abc import Iterator

from logz.diagnostics import Doubt
from logz.observers.base import Observer
from logz.observers.entries import AVERAGED, LIVE, SUFFIX
from logz.samplers.record import Record
from logz.sampling.doubts import collapsed, hidden_modes
from logz.sampling.pooling import at_least_usual
from logz.statespace.model import Belief, Entry, Measurement
from logz.statespace.outcome import disagreement

_TINY = 1e-10  # a variance, for models so alike that every weight is the same
_PINNED = 0.1  # an sd so small means that other estimates had the modes that this one missed
# In nats for 1,000 updates. It is 0.4 on MNIST, and can rise to 4 within ten such spans.
_BIAS, _BIAS_VARIANCE, _BIAS_DRIFT = "trajectory_bias", 1.0, 0.5**2


class TrajectoryObserver(Observer):
    """Measures the changes of the averaged model's log Z, from particles that follow it.

    Where training borrows them, as ``sampler="ptt"`` does, its gradient lowers their probability.
    The changes then fall short by the entry ``"trajectory_bias"``, in nats for 1,000 updates.
    """

    needs = ("trajectory",)

    def entries(self, record: Record) -> Iterator[Entry]:
        """Declare the averaged model, which starts as the reference."""
        yield Entry(AVERAGED, record["trajectory"]["reference_log_z"], variance=0.0)
        if span := _borrowed(record):
            yield Entry(_BIAS, 0.0, _BIAS_VARIANCE, _BIAS_DRIFT * span)

    def observe_change(self, record: Record) -> Iterator[Measurement | Doubt]:
        """Yield the change since the last move."""
        move = record["trajectory"]
        variance = move["variance"] + _unseen(record, AVERAGED) ** 2 + _TINY
        if span := _borrowed(record):
            yield Measurement((AVERAGED, _BIAS), move["log_ratio"], variance, [1, -span], [-1, 0])
        else:
            yield Measurement(AVERAGED, move["log_ratio"], variance, previous=-1.0)
        yield collapsed(AVERAGED)


class _Pooling(Observer):
    """Floors each variance by what earlier estimates achieved for the same number of sweeps."""

    _stored_as = {"_costs": "costs"}

    def __init__(self) -> None:
        self._costs: dict[str, float] = {}

    def _variance(self, name: str, variance: float, sweeps: float) -> float:
        return at_least_usual(self._costs, name, variance, sweeps) + _TINY


class LevelObserver(_Pooling):
    """Measures the log Z of both models afresh, by annealing from independent units."""

    needs = ("level",)

    def entries(self, record: Record) -> Iterator[Entry]:
        """Declare the averaged model."""
        yield Entry(AVERAGED)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the estimate of each model."""
        for entry, suffix in reversed(SUFFIX.items()):
            names = "log_z", "variance", "floor", "sweeps"
            log_z, variance, floor, sweeps = (record["level"][name + suffix] for name in names)
            variance = self._variance(entry, variance, sweeps)
            if floor > log_z + 3 * variance**0.5:
                yield Doubt(disagreement("search's", floor - log_z), entry)
                log_z, variance = floor, variance + 1
            yield Measurement(entry, log_z, variance, may_fall_low=True)
            yield collapsed(entry)
            for text in hidden_modes(record["level"]["missed" + suffix]):
                yield Doubt(text, entry, outvoted_below=_PINNED)


class GapObserver(_Pooling):
    """Measures the live model against the averaged, by annealing the particles across."""

    needs = ("gap",)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement | Doubt]:
        """Yield the difference of the two."""
        gap = record["gap"]
        variance = (
            self._variance("gap", gap["variance"], gap["sweeps"]) + _unseen(record, LIVE) ** 2
        )
        yield Measurement((LIVE, AVERAGED), gap["log_ratio"], variance, [1, -1], may_fall_low=True)
        yield collapsed(LIVE)


def _borrowed(record: Record) -> float:
    """Return how many updates of this move, in thousands, trained on the tracker's particles."""
    return record["trajectory"]["borrowed"] / 1000


def _unseen(record: Record, entry: str) -> float:
    """Return the nats of Z that this step's fresh estimate found in modes the particles lack."""
    return record["level"]["unseen" + SUFFIX[entry]] if "level" in record else 0.0
