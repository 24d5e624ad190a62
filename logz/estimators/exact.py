"""The one observer that knows RBMs: it enumerates them."""

from collections.abc import Iterator, Sequence

from logz.diagnostics import InputError
from logz.models.base import Model
from logz.models.rbm.exact import MAX_UNITS, exact_log_z
from logz.models.rbm.model import AXES, RBM
from logz.observers.base import Observer
from logz.observers.entries import SUFFIX
from logz.samplers.record import Record
from logz.statespace.model import Belief, Measurement


class ExactObserver(Observer):
    """Measures an RBM's log Z exactly at each refinement, by summing over the smaller layer.

    No tracking uses it unless asked to. Its cost doubles with every unit of that layer.
    """

    needs = ("model",)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement]:
        """Yield log Z of the live model, and of the averaged if that is tracked."""
        for entry, suffix in reversed(SUFFIX.items()):
            if entry in belief.names:
                log_z = exact_log_z(*(record["model"][name + suffix] for name in AXES))
                yield Measurement(entry, log_z, 1e-14)


def check_enumerable(observers: Sequence[Observer], model: Model) -> None:
    """Refuse a model that an `ExactObserver` would only fail on at the first refinement."""
    if not any(isinstance(observer, ExactObserver) for observer in observers):
        return
    if not isinstance(model, RBM):
        raise InputError(f"ExactObserver needs an RBM, not a {type(model).__name__}. Leave it out.")
    if min(model.n_visible, model.n_hidden) > MAX_UNITS:
        raise InputError(
            f"ExactObserver needs a layer of at most {MAX_UNITS} units, but this model is "
            f"{model.n_visible} × {model.n_hidden}. Leave it out."
        )
