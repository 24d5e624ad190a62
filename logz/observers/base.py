"""The contract of an observer: records in, measurements out."""

from collections.abc import Iterable, Mapping

from logz.diagnostics import Doubt
from logz.samplers.base import Sampler
from logz.samplers.record import Record
from logz.statespace.model import Belief, Entry, Measurement


class Observer:
    """A source of evidence for the filter. Subclass it, and override what you need.

    The filter works on a copy of the observer, and calls it at each step whose record has every
    kind in `needs`. An observer may remember what it likes in attributes. Those that hold numbers,
    strings, arrays, and lists or dicts of them go into checkpoints.

    Attributes
    ----------
    needs : tuple of str
        The kinds of record that it reads: ``"trajectory"``, ``"gap"``, ``"level"``, ``"probe"``,
        ``"ladder"``, ``"data"``, ``"model"``, or that of a sampler which an observer brings.
    """

    needs: tuple[str, ...] = ()
    _stored_as: Mapping[str, str] = {}  # the fixed names of a built-in observer's attributes

    @property
    def name(self) -> str:
        """What its innovations are called in results: ``"bridge"`` for `BridgeObserver`."""
        return type(self).__name__.removesuffix("Observer").lower() or "observer"

    def samplers(self) -> Iterable[Sampler]:
        """Return the samplers of your own that it reads. Built-in ones need only `needs`."""
        return ()

    def entries(self, record: Record) -> Iterable[Entry]:
        """Declare the entries of the state that it reads. ``"log_z"`` is always there.

        An entry that no observer declares at a step stands still at that step.
        """
        return ()

    def observe_change(self, record: Record) -> Iterable[Measurement | Doubt]:
        """Yield measurements that compare this step's state with the previous step's."""
        return ()

    def observe(self, record: Record, belief: Belief) -> Iterable[Measurement | Doubt]:
        """Yield measurements of this step's state, given the belief after earlier observers."""
        return ()
