"""The one observer that knows RBMs: it enumerates them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from logz.checks import HIDDEN, VISIBLE
from logz.diagnostics import InputError
from logz.models.base import Model
from logz.models.rbm.coding import axes_of
from logz.models.rbm.exact import MAX_UNITS, seconds
from logz.models.rbm.model import RBM, folded, form_of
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
                yield Measurement(entry, _recorded(record["model"], suffix).exact_log_z(), 1e-14)


def _recorded(fields: Mapping[str, Any], suffix: str) -> RBM:
    first, second = map(int, fields.get(f"kinds{suffix}", (0, 0)))
    kinds: Any = {"visible": VISIBLE[first], "hidden": HIDDEN[second]}
    names = axes_of(**kinds, constant=f"constant{suffix}" in fields)
    return RBM(**{name: fields[name + suffix] for name in names}, **kinds)


def check_enumerable(observers: Sequence[Observer], model: Model) -> None:
    """Refuse a model that an `ExactObserver` would only fail on at the first refinement."""
    if not any(isinstance(observer, ExactObserver) for observer in observers):
        return
    if not isinstance(model, RBM):
        raise InputError(f"ExactObserver needs an RBM, not a {type(model).__name__}. Leave it out.")
    if seconds(folded(model)[1]) == math.inf:
        raise InputError(
            f"ExactObserver needs a layer of at most {MAX_UNITS} units, or 24 beside Potts or real "
            f"ones, but this model is {form_of(model)}. Leave it out."
        )
