"""The observer that enumerates the model."""

import math
from collections.abc import Iterator, Sequence

from logz.diagnostics import InputError
from logz.models.base import Model
from logz.models.families import family_of
from logz.observers.base import Observer
from logz.observers.entries import SUFFIX
from logz.samplers.record import Record
from logz.statespace.model import Belief, Measurement


class ExactObserver(Observer):
    """Measures log Z exactly at each refinement, by a sum over all states.

    For an RBM those are the states of the smaller layer. No tracking uses it unless asked to: its
    cost doubles with every binary unit that is summed over.
    """

    needs = ("model",)

    def observe(self, record: Record, belief: Belief) -> Iterator[Measurement]:
        """Yield log Z of the live model, and of the averaged if that is tracked."""
        if (like := record.like) is None:
            raise InputError("ExactObserver needs the model's code, which a stored log lacks.")
        for entry, suffix in reversed(SUFFIX.items()):
            if entry in belief.names:
                model = like.rebuild({n: record["model"][n + suffix] for n in like.parameters()})
                yield Measurement(entry, family_of(model).exact_log_z(model), 1e-14)


def check_enumerable(observers: Sequence[Observer], model: Model) -> None:
    """Refuse a model that an `ExactObserver` would only fail on at the first refinement."""
    family = family_of(model)
    wanted = any(isinstance(observer, ExactObserver) for observer in observers)
    if wanted and family.exact_seconds(model) == math.inf:
        raise InputError(
            "ExactObserver needs at most 2**24 discrete states to sum over, in a binary RBM a "
            "layer of at most 32 units, or in a pairwise model a thin graph, but the model is this "
            f"{family.form(model)}. Leave it out."
        )
