"""Checks of what a user's model returns, since a fault there would bias log Z without a trace."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np

from logz.diagnostics import ContractError
from logz.models.base import Model, Reference, arguments_of, as_array, broken, copied, parameters_of
from logz.numerics.progress import swept

_TRIAL_DRAWS = 256  # of the reference: enough to show each value that a unit takes
_FEW_DRAWS = 16


class Checked(Model):
    """A user's model, or the density of its reference, with every result checked.

    With `zeros`, log q may be −inf, as it may at the states that a Metropolis move proposes.
    A reference is `apart` if it has the model's class, but settings that give it another density.
    """

    apart = False

    def __init__(self, model: Any, zeros: bool = False) -> None:
        self.model, self.levels, self.zeros = model, getattr(model, "levels", None), zeros

    def parameters(self) -> dict[str, np.ndarray]:
        return parameters_of(self.model)

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        try:
            return type(self)(self.model.rebuild(parameters))
        except TypeError as error:
            what = f"names that its class takes, or override rebuild: {error}"
            raise broken(self.model, "parameters", what) from error

    def interpolate(self, other: Self, fraction: float) -> Self:
        return type(self)(self.model.interpolate(other.model, fraction))

    def log_q(self, states: np.ndarray) -> np.ndarray:
        log_q = np.asarray(as_array(self.model.log_q(states.copy())), np.float64)
        allowed = log_q < np.inf if self.zeros else np.isfinite(log_q)
        if log_q.shape != states.shape[:1] or not allowed.all():
            raise broken(self.model, "log_q", "one finite number for each row")
        return log_q

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        moved = as_array(self.model.move(states.copy(), rng))
        if moved.shape != states.shape or (kept := cast(moved, states.dtype)) is None:
            raise broken(self.model, "move", f"{states.dtype} states, of the shape that it gets")
        swept(len(kept))
        return kept

    def reference(self, rows: np.ndarray | None) -> Reference:
        found = self.model.reference(None if rows is None else rows.copy())
        if not (
            isinstance(found, Reference)
            and hasattr(found.model, "log_q")
            and math.isfinite(found.log_z)
        ):
            what = "a logz.Reference, with a density that has log_q, and a finite log Z"
            raise broken(self.model, "reference", what)

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            states = as_array(found.draw(count, rng))
            if states.ndim != 2 or len(states) != count or states.dtype.kind not in "biuf":
                raise broken(self.model, "reference", "draws of shape (count, units)")
            return states

        density = Checked(found.model)
        if self.alike(density):
            # The models on the way from it take its settings, so it takes those of this one.
            twin = copied(self.rebuild(density.parameters()))
            states = draw(_FEW_DRAWS, np.random.default_rng(0))
            density.apart = not _agree(density, twin, states)
            density = density if density.apart else twin
        return Reference(density, found.log_z, draw)

    def alike(self, other: "Checked") -> bool:
        """Say whether two models differ only in their parameters, and so can be interpolated."""
        same_class = type(other.model) is type(self.model) and not other.apart
        return same_class and form_of(other.model) == form_of(self.model)

    def trial_states(self) -> np.ndarray:
        """Return some states of the model, the same at every call."""
        return self.reference(None).draw(_TRIAL_DRAWS, np.random.default_rng(0))

    def values(self) -> np.ndarray | None:
        """Return the values that a discrete unit takes, if the reference shows them all."""
        values = np.unique(self.trial_states())
        return values if len(values) == self.levels else None

    def frozen(self) -> Self:
        """Return a copy that shares no array with this model, even among its settings."""
        own, kept = vars(self.model), copied(self)
        for name, value in vars(kept.model).items():
            if value is own.get(name) and hasattr(value, "__array__"):
                vars(kept.model)[name] = deepcopy(value)
        return kept

    def check_copy(self, copy: Self) -> None:
        """Refuse a model whose copy has another density or another move.

        The first happens if a parameter is left out, and the second if a setting is not kept under
        the name of its argument.
        """
        states = self.trial_states()
        cls: Any = type(self.model)
        if not _agree(self, copy, states):
            what = "all that decides the density, but the model rebuilt from them is another"
            raise broken(self.model, "parameters", what)
        kept = {*self.parameters(), *(name.removeprefix("_") for name in vars(self.model))}
        if cls.rebuild is not Model.rebuild or not (lost := arguments_of(cls)[0].keys() - kept):
            return
        moves = [each.move(states, np.random.default_rng(0)) for each in (self, copy, copy)]
        if np.allclose(moves[1], moves[2]) and not np.allclose(moves[0], moves[1]):
            raise ContractError(
                f"A copy of this {cls.__name__} moves differently. Keep the argument {min(lost)} "
                f"as self.{min(lost)}, or override rebuild."
            )


def _agree(one: Checked, other: Checked, states: np.ndarray) -> bool:
    return np.allclose(one.log_q(states), other.log_q(states), rtol=1e-6, atol=1e-6)


def form_of(model: Model) -> str:
    """Word a model's class and the shapes of its parameters, which training must not change."""
    shapes = ", ".join(f"{name} {each.shape}" for name, each in parameters_of(model).items())
    return f"{type(model).__name__} with {shapes}"


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """Return the values in this dtype, or None if that would do more than round them."""
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        return None
    result = values.astype(dtype)
    return result if dtype.kind == "f" or (result == values).all() else None
