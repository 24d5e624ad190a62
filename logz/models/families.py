"""From a user's model to the samplers' target: the one place that tells families apart."""

from typing import Any

import numpy as np

from logz.diagnostics import Alarm, Code, InputError, option
from logz.models.base import Model
from logz.models.own import Own, form_of, parameters_of
from logz.models.rbm.model import MAX_PARAMETER, RBM, as_rbm, has_diverged, visible_rows
from logz.models.rbm.model import form_of as rbm_form
from logz.models.target import Target
from logz.numerics.device import Device
from logz.rows import as_numbers


def as_model(model: Any) -> Model:
    """Accept a `Model`, or what `as_rbm` does; return one that will not change."""
    if isinstance(model, RBM) or not isinstance(model, Model):
        return as_rbm(model)
    given = Own(model)
    copy = given.copy()
    if not divergence(copy.model):
        given.check_copy(copy)
    return copy.model


def target_of(model: Model, rows: np.ndarray | None = None, device: Device | None = None) -> Target:
    """Return the samplers' form of what `as_model` gave, to go with these checked rows."""
    if isinstance(model, RBM):
        from logz.models.rbm import choice  # slow to import

        return choice.target_of(model, rows, device)
    if device:
        raise InputError(
            f"{option('device')} serves RBMs. A {type(model).__name__} computes where it likes."
        )
    return Own(model)


def checked_target_of(
    model: Model, rows: np.ndarray | None = None, device: Device | None = None
) -> Target:
    """Return the same, unless the samplers could not be trusted with it."""
    if alarm := divergence(model):
        raise InputError(alarm)
    return target_of(model, rows, device)


def divergence(model: Model) -> Alarm | None:
    """Return a warning if a model's parameters can no longer be sampled."""
    if isinstance(model, RBM):
        return diverged_rbm() if has_diverged(model) else None
    if all(np.isfinite(each).all() for each in parameters_of(model).values()):
        return None
    return Code.DIVERGED(
        "a parameter is not finite, so log Z cannot be estimated. Lower the learning rate."
    )


def diverged_rbm() -> Alarm:
    """Return the warning for an RBM whose parameters cannot be sampled."""
    return Code.DIVERGED(
        f"a parameter is beyond ±{MAX_PARAMETER:,.0f}, so log Z cannot be estimated. "
        "Lower the learning rate."
    )


def as_states(model: Model, rows: Any, name: str) -> np.ndarray:
    """Return checked rows of data, as states of this model."""
    if isinstance(model, RBM):
        return visible_rows(model, rows, name)
    return Own(model).as_states(as_numbers(rows, name), name)


def guide(model: Model, rows: Any) -> np.ndarray:
    """Return checked rows that show the samplers where to look; for None, no rows."""
    if rows is not None:
        return as_states(model, rows, "rows")
    if isinstance(model, RBM):
        return np.zeros((0, model.n_visible), np.uint8 if model.levels else np.float64)
    return Own(model).trial_states()[:0]


def check_successor(model: Model, earlier: Model | None, width: int) -> None:
    """Refuse a model that cannot follow an earlier one in a training on rows of this width."""
    if isinstance(model, RBM) and isinstance(earlier, RBM | None):
        shape = width, (earlier or model).n_hidden
        if (model.n_visible, model.n_hidden) != shape:
            raise InputError(
                f"The model has {model.n_visible} × {model.n_hidden} weights, but the tracker's "
                f"rows and earlier models call for {shape[0]} × {shape[1]}."
            )
        if earlier and _units(model) != _units(earlier):
            raise InputError(
                f"The model has {_units(model)}, but the tracker follows {_units(earlier)}."
            )
    elif earlier is not None and form_of(model) != form_of(earlier):
        raise InputError(
            f"The model is a {form_of(model)}, but the tracker follows a {form_of(earlier)}."
        )


def _units(model: RBM) -> str:
    constant = " with a constant" * (model.constant is not None)
    return rbm_form(model) + constant + (f" of {model.alphabet!r}" if model.alphabet else "")
