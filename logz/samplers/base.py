"""The contract of a sampler: models in, one kind of record out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logz.checks import is_plain
from logz.diagnostics import SavedStateError
from logz.models.base import Model, Reference
from logz.samplers.record import Fields


@dataclass(slots=True)
class Context:
    """All that a sampler is given.

    Attributes
    ----------
    step : int
        The number of updates that the model has had.
    live : Model
        The model at this step. It never changes, so a sampler may keep it.
    averaged : Model
        The moving average of the parameters; between refinements, up to ten updates behind.
    reference : Reference
        The same for the whole run.
    rows : ndarray
        The training data, as states of the model.
    rng : numpy.random.Generator
        The only randomness to use. It is saved for you.
    averaged_step : int
        The last step that the averaged model has taken in.
    sweeps : mapping
        What the plan gives each route of the default tracking at this call. It is read-only.
    """

    step: int
    live: Model
    averaged: Model
    reference: Reference
    rows: np.ndarray
    rng: np.random.Generator
    averaged_step: int = 0
    sweeps: Mapping[str, int] = field(default_factory=dict)


class Sampler:
    """Follows a model through training, and records what observers need. Subclass it.

    An observer brings it, from `Observer.samplers`. The run works on a copy. A sampler reports
    weights and sums, and leaves it to observers to say what they mean for log Z.

    Attributes
    ----------
    kind : str
        The name of its records, which an observer lists in `Observer.needs`.
    fields : dict
        For each field of its records, the names of its dimensions (with spaces between, and ``""``
        for a number) and what it means: ``{"log_weights": ("chain", "log weights of AIS")}``.
    version : int
        Of its `state`. Raise it when that changes, and override `migrate`.
    """

    kind: str
    fields: Fields
    version: int = 1

    def start(self, context: Context) -> None:
        """Set up, from the first model. After a resume this is called again, before `restore`."""

    def step(self, context: Context) -> dict[str, Any] | None:
        """Do the cheap work of every step; return a value for each field, or None."""
        return None

    def refine(self, context: Context) -> dict[str, Any] | None:
        """Do the costly work of a refinement, after `step`. A record replaces that of `step`."""
        return None

    def state(self) -> dict[str, Any]:
        """Return all that changes as it runs: arrays, numbers, and lists or dicts of them.

        By default that is every attribute which holds such values.
        """
        return {"attributes": {name: each for name, each in vars(self).items() if is_plain(each)}}

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave."""
        vars(self).update(state["attributes"])

    def migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Return the state that an earlier version saved, as this version has it."""
        raise SavedStateError(
            f"The saved state of {type(self).__name__} has version {version}, but its code has "
            f"version {self.version}. Go on with the code that saved it, or override migrate."
        )


class Stateless(Sampler):
    """A sampler that carries nothing from one step to the next, and so has no checkpoint."""
