"""What a tracker follows: one kind of model, and the rows that go with it."""

import copy
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any
from warnings import catch_warnings

import numpy as np

from logz.diagnostics import Doubt, InputError
from logz.estimators.result import Estimate
from logz.models.base import Model, parameters_of
from logz.models.families import adopt_density, family_named, family_of, visible_of
from logz.rows.columns import check_same
from logz.tracking import held_rows


class Subject:
    """The rows may come before any model. The first model that is taken then settles their form.

    Attributes
    ----------
    first : Model or None
        That model, on which the samplers' reference may depend.
    latest : Model or None
        The last model that was taken, or until there is one, any like it.
    """

    def __init__(self, rows: Any, valid: Any, like: Model | None) -> None:
        self.first: Model | None = None
        self.latest = None if like is None else adopt_density(like)
        self.rows, self.valid, self.columns = held_rows.both(rows, valid, self.latest)
        self._alphabet = visible_of(self.latest).units.alphabet if self.latest else None

    def successor(self, given: Any) -> Model:
        """Return a user's model as logz holds it, unless it cannot follow the earlier ones."""
        model = adopt_density(given)
        family, latest = family_of(model), self.latest
        # A Potts model with numbered states gets the alphabet of the rows, or of the first model.
        model = family.named(model, None, getattr(self.rows, "alphabet", None) or self._alphabet)
        if latest and (form := family_of(latest).form(latest)) != family.form(model):
            raise InputError(
                f"The model is this {family.form(model)}, but the tracker follows that {form}."
            )
        if self.first is None:
            if (width := family.visible(model).width) != self.rows.shape[1]:
                raise InputError(
                    f"The model has {width} visible units, but the tracker's rows have "
                    f"{self.rows.shape[1]} columns."
                )
        elif family.name:  # a user's own model has no names
            check_same(family.visible(model).columns, self.columns)
        elif not family.divergence(model):
            family.check_successor(self.first, model)
        return model

    def read_by(self, first: Model) -> "Subject":
        """Return a copy with the rows as this first model takes them."""
        visible, read = visible_of(first), copy.copy(self)
        read.first, read.rows = first, visible.rows(self.rows, "rows")
        read.valid = None if self.valid is None else visible.rows(self.valid, "valid")
        for name, rows in ("training", read.rows), ("validation", read.valid):
            family_of(first).check_allowed(first, rows, name)
        read.columns, read._alphabet = visible.columns or self.columns, visible.units.alphabet
        return read

    def rebuilt(self, parameters: dict[str, Any], kind: dict[str, Any]) -> Model:
        """Return a saved model. `kind` is what `kind_of` gave."""
        if self.latest is not None:
            return self.latest.rebuild(parameters)
        family = family_named(kind["family"])
        model = family.build(parameters | kind.get("fixed", {}), kind["labels"])
        return family.named(model, None, kind["alphabet"])

    def named(self, estimate: Estimate) -> Estimate:
        """Give an estimate's model the names of the columns."""
        model = estimate.model
        return replace(estimate, model=family_of(model).named(model, self.columns))

    def bound(self, model: Model, step: int, doubt: Doubt | None = None) -> Estimate:
        """Return all that can be said of a diverged model: a lower bound, of unknown slack."""
        # One state's density is no bound on an integral.
        family, bound = family_of(model), 0.0 if model.levels else -math.inf
        if model.levels and all((each < np.inf).all() for each in parameters_of(model).values()):
            # An energy whose parameters are finite may still overflow, and its log q then raises.
            with np.errstate(all="ignore"), catch_warnings(action="ignore"), suppress(InputError):
                log_q = family.log_q(model, family.visible(model).rows(self.rows[:100], "rows"))
                bound = float(np.nan_to_num(log_q.max(), neginf=0.0))
        warnings = [doubt] if (doubt := family.divergence(model) or doubt) else []
        return Estimate(
            log_z=bound, sd=math.inf, warnings=warnings, model=model, method="running", step=step
        )


def kind_of(model: Model) -> dict[str, Any]:
    """Return what it takes to build such a model from its parameters."""
    family = family_of(model)
    alphabet = family.visible(model).units.alphabet if family.name else None
    described = {"labels": family.labels(model), "fixed": family.fixed_arrays(model)}
    return {"family": family.name, "alphabet": alphabet, **described}
