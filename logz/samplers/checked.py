"""Runs a user's own sampler among ours: on public models, with its records checked."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from logz.diagnostics import ContractError
from logz.models.backend import Backend
from logz.models.base import Reference
from logz.samplers.base import Context, Sampler
from logz.samplers.built_in import FIELDS

_NAME = re.compile(r"[a-z][a-z0-9_]*", re.IGNORECASE)
# A run's other variables start with these words.
_RESERVED = {
    *FIELDS,
    "eval",
    "tempering",
    "tuning",
    "best",
    "final",
    "averaged",
    "innovation",
    "outvoted",
}


def check_sampler(sampler: Any) -> None:
    """Refuse a sampler whose records could not be stored."""
    if not isinstance(sampler, Sampler):
        raise ContractError(f"An observer's samplers must be logz.Sampler, not {sampler!r:.60}.")
    who = type(sampler).__name__
    kind, fields = getattr(sampler, "kind", None), getattr(sampler, "fields", None)
    if not _is_name(kind) or kind in _RESERVED:
        raise ContractError(
            f"{who}.kind is {kind!r}, but must be a name of letters, digits and underscores, other "
            f"than {', '.join(sorted(_RESERVED))}."
        )
    if not (isinstance(fields, Mapping) and fields and all(map(_is_field, fields.items()))):
        raise ContractError(
            f"{who}.fields must give each field's dimensions and meaning, as in "
            "{'log_weights': ('chain', 'log weights of AIS')}. No name may be or end in 'step'."
        )


class CheckedSampler(Sampler):
    """A user's sampler, which gets public models, and whose records are checked.

    It has a generator of its own, so that adding it changes no other sampler's numbers. Its
    dimensions are stored as ``<kind>_<dimension>``, so that they may have any length.
    """

    def __init__(self, sampler: Sampler, backend: Backend, seed: int) -> None:
        self.sampler, self.backend, self.kind = sampler, backend, sampler.kind
        self.fields, self.version = stored_fields(sampler), sampler.version
        self.rng = np.random.default_rng([seed, 5, zlib.crc32(self.kind.encode())])
        self._sizes: dict[str, int] = {}

    def start(self, context: Context) -> None:
        backend, (model, log_z, draw) = self.backend, context.reference
        self._reference = Reference(
            backend.public(model), log_z, lambda count, rng: backend.decode(draw(count, rng))
        )
        self._rows = backend.decode(context.rows).view()
        self._rows.flags.writeable = False
        self._averaged = context.averaged, backend.public(context.averaged)
        self.sampler.start(self._public(context))

    def step(self, context: Context) -> dict[str, Any] | None:
        if type(self.sampler).step is Sampler.step:  # spare the copy of the model
            return None
        return self._checked(self.sampler.step(self._public(context)))

    def refine(self, context: Context) -> dict[str, Any] | None:
        return self._checked(self.sampler.refine(self._public(context)))

    def state(self) -> dict[str, Any]:
        if not isinstance(state := self.sampler.state(), dict):
            raise ContractError(f"{type(self.sampler).__name__}.state must return a dict.")
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self.sampler.restore(state)

    def migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return self.sampler.migrate(state, version)

    def _public(self, context: Context) -> Context:
        if self._averaged[0] is not context.averaged:
            self._averaged = context.averaged, self.backend.public(context.averaged)
        own: Any = {"live": self.backend.public(context.live), "averaged": self._averaged[1]}
        own["sweeps"] = MappingProxyType(context.sweeps)
        return replace(context, **own, reference=self._reference, rows=self._rows, rng=self.rng)

    def _checked(self, record: Any) -> dict[str, Any] | None:
        """Return a copy of a record, in the form in which a stored run gives it back."""
        if record is None:
            return None
        who = type(self.sampler).__name__
        if not isinstance(record, Mapping) or record.keys() != self.fields.keys():
            raise ContractError(
                f"{who} must return None or a dict of {', '.join(self.fields)}, as its fields "
                f"say; got {list(record) if isinstance(record, Mapping) else record!r:.80}."
            )
        checked = {}
        for name, (dims, _) in self.fields.items():
            value, axes = np.array(record[name]), dims.split()
            sizes = [self._sizes.setdefault(*each) for each in zip(axes, value.shape, strict=False)]
            fits = value.ndim == len(axes) and list(value.shape) == sizes
            if not fits or value.dtype.kind not in "biuf":
                raise ContractError(
                    f"{who} gave {name} as {value.dtype} of shape {value.shape}, but it must be "
                    f"numbers along {self.sampler.fields[name][0]!r}, whose lengths never change."
                )
            if value.dtype.kind == "b" or (value.dtype.kind == "f" and value.dtype != np.float32):
                value = value.astype(np.int8 if value.dtype.kind == "b" else np.float64)  # netCDF's
            checked[name] = value[()]
        return checked


def stored_fields(sampler: Sampler) -> dict[str, tuple[str, str]]:
    """Return the fields of a user's sampler, with the dimensions that they have in a run."""
    return {
        name: (" ".join(f"{sampler.kind}_{dim}" for dim in dims.split()), meaning)
        for name, (dims, meaning) in sampler.fields.items()
    }


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name)) and name.split("_")[-1] != "step"


def _is_field(field: tuple[Any, Any]) -> bool:
    match field:
        case name, (str(dims), str()):
            axes = dims.split()
            return all(map(_is_name, [name, *axes])) and len(set(axes)) == len(axes)
    return False
