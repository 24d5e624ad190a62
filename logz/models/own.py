"""A user's own model as a target. What it returns is checked, since a fault would bias log Z."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from logz.diagnostics import ContractError, InputError
from logz.models.base import Model, Reference
from logz.models.target import Target
from logz.numerics.progress import swept

_TRIAL_DRAWS = 256  # of the reference: enough to show each value that a unit takes


class Own(Target):
    """Wraps a model that nothing else will change."""

    def __init__(self, model: Model) -> None:
        self.model, self.levels = model, model.levels

    def public(self) -> Model:
        """Return a copy of the user's model."""
        return self.copy().model

    def like(self, model: Model) -> Self:
        """Wrap another model."""
        return type(self)(model)

    def parameters(self) -> dict[str, np.ndarray]:
        """Return its parameters, as arrays."""
        return parameters_of(self.model)

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a model like this one with other parameters."""
        try:
            return type(self)(self.model.rebuild(parameters))
        except TypeError as error:
            raise _broken(
                self.model,
                "parameters",
                f"names that its class takes, or override rebuild: {error}",
            ) from error

    def interpolate(self, other: Self, fraction: float) -> Self:
        """Return the model this fraction of the way to another."""
        return type(self)(self.model.interpolate(other.model, fraction))

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the unnormalised log probability of each row."""
        log_q = np.asarray(self.model.log_q(states.copy()), np.float64)
        if log_q.shape != states.shape[:1] or not np.isfinite(log_q).all():
            raise _broken(self.model, "log_q", "one finite number for each row")
        return log_q

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each row after one step of the model's Markov chain."""
        moved = np.asarray(self.model.move(states.copy(), rng))
        if moved.shape != states.shape or (kept := _cast(moved, states.dtype)) is None:
            raise _broken(self.model, "move", f"{states.dtype} states, of the shape that it gets")
        swept(len(kept))
        return kept

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return the model's reference."""
        found = self.model.reference(None if rows is None else rows.copy())
        if not (
            isinstance(found, Reference)
            and form_of(found.model) == form_of(self.model)
            and math.isfinite(found.log_z)
        ):
            what = "a logz.Reference, with a model of the same class and shape and a finite log Z"
            raise _broken(self.model, "reference", what)

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            states = np.asarray(found.draw(count, rng))
            if states.ndim != 2 or len(states) != count or states.dtype.kind not in "biuf":
                raise _broken(self.model, "reference", "draws of shape (count, units)")
            return states

        return Reference(Own(found.model).copy(), float(found.log_z), draw)

    def trial_states(self) -> np.ndarray:
        """Return some states of the model, the same at every call."""
        return self.reference(None).draw(_TRIAL_DRAWS, np.random.default_rng(0))

    def check_copy(self, copy: Self) -> None:
        """Refuse a model whose copy has another density, as it has if a parameter is left out."""
        states = self.trial_states()
        if not np.allclose(self.log_q(states), copy.log_q(states), rtol=1e-6, atol=1e-6):
            what = "all that decides the density, but the model rebuilt from them is another"
            raise _broken(self.model, "parameters", what)

    def as_states(self, values: np.ndarray, name: str) -> np.ndarray:
        """Return a matrix of numbers in the model's own dtype, unless they cannot be its states."""
        trial = self.trial_states()
        if values.shape[1] != trial.shape[1]:
            raise InputError(
                f"{name} has {values.shape[1]} columns, but {trial.shape[1]} are needed."
            )
        wrong, needed = ~np.isfinite(values), "finite numbers"
        if self.levels and len(alphabet := np.unique(trial)) == self.levels:
            wrong, needed = ~np.isin(values, alphabet), f"only {', '.join(map(str, alphabet))}"
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"{name} must hold {needed} for this {type(self.model).__name__}, but has "
                f"{values[row, column]} at row {row}, column {column} (counting from 0)."
            )
        if (states := _cast(values, trial.dtype)) is None:
            raise InputError(f"{name} has values that are not {trial.dtype}, as the model's are.")
        return states


def parameters_of(model: Model) -> dict[str, np.ndarray]:
    """Return a model's parameters as arrays, which may share its memory."""
    given = model.parameters()
    named = isinstance(given, Mapping) and all(str(name).isidentifier() for name in given)
    arrays = {name: np.asarray(value) for name, value in given.items()} if named else {}
    if not arrays or any(each.dtype.kind not in "iuf" for each in arrays.values()):
        raise _broken(model, "parameters", "a dict from Python names to arrays of real numbers")
    return arrays


def form_of(model: Any) -> str | None:
    """Return a model's class and the shapes of its parameters, which training must not change."""
    if not isinstance(model, Model):
        return None
    shapes = ", ".join(f"{name} {each.shape}" for name, each in parameters_of(model).items())
    return f"{type(model).__name__} with {shapes}"


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """Return the values in this dtype, or None if that would do more than round them."""
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        return None
    cast = values.astype(dtype)
    return cast if dtype.kind == "f" or (cast == values).all() else None


def _broken(model: Model, method: str, what: str) -> ContractError:
    return ContractError(f"{type(model).__name__}.{method} must return {what}.")
