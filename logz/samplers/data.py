"""The two kinds of record that need no sampling: log q of the data, and the models themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logz.models.backend import Backend
from logz.models.base import Model, parameters_of
from logz.models.families import axes_of
from logz.numerics.weights import distinct_rows, log_sum_exp
from logz.samplers.base import Context, Stateless
from logz.samplers.record import SUFFIXES, Fields, of_both

TRAIN_ROWS = 5000  # enough for a curve; more would cost as much as the sampling


class Scores(Stateless):
    """Scores a fixed draw of the training rows, and the validation rows."""

    kind = "data"
    fields = {
        **of_both("train", "", "mean log q of the training rows under the {} model"),
        **of_both("valid", "", "mean log q of the validation rows under the {} model"),
        **of_both("bound", "", "log of the total q of distinct rows under the {} model"),
        # These two are NaN until the monitor has the other samplers' particles, if there are any.
        **of_both("mean_log_q", "", "mean log q of samples of the {} model"),
        **of_both("mean_log_q_sd", "", "sd of that mean for the {} model"),
        "n_visible": ("", "visible units"),
        "levels": ("", "values that a visible unit takes; 0 if they are real"),
        "rounding": ("", "relative error that the model's arithmetic leaves in log Z"),
    }

    def __init__(self, backend: Backend, valid: np.ndarray | None, weights: Sequence[Any]) -> None:
        self.backend = backend
        self.valid, (self.weights, self.valid_weights, *_) = valid, weights

    def start(self, context: Context) -> None:
        """Choose the training rows."""
        self.train = rows = context.rows
        if len(rows) > TRAIN_ROWS and self.weights is not None:
            chosen = context.rng.choice(len(rows), TRAIN_ROWS, p=self.weights / self.weights.sum())
            self.train, self.weights = rows[chosen], None
        elif len(rows) > TRAIN_ROWS:
            self.train = rows[context.rng.choice(len(rows), TRAIN_ROWS, replace=False)]
        self.distinct = distinct_rows(self.train)

    def refine(self, context: Context) -> dict[str, Any]:
        """Score the rows under both models."""
        levels, width = context.live.levels, self.backend.decode(self.train[:1]).shape[1]
        record: dict[str, Any] = {"n_visible": width, "levels": levels or 0}
        record["rounding"] = self.backend.rounding
        # Densities may add up to anything, and a sampled bound holds only on average.
        sure = levels and not self.backend.bounded
        for suffix, model in _models(context).items():
            log_q = self.backend.score(model, self.train)
            record[f"train{suffix}"] = np.average(log_q, weights=self.weights)
            record[f"mean_log_q{suffix}"] = record[f"mean_log_q_sd{suffix}"] = np.nan
            record[f"bound{suffix}"] = log_sum_exp(log_q[self.distinct]) if sure else -np.inf
            if self.valid is not None:
                record[f"valid{suffix}"] = np.average(
                    self.backend.score(model, self.valid), None, self.valid_weights
                )
        return record


class Parameters(Stateless):
    """Copies the parameters of both models."""

    kind = "model"
    fields: Fields = {}

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def start(self, context: Context) -> None:
        """Take the fields from the model."""
        self.fields = parameter_fields(axes_of(self.backend.public(context.live)))

    def refine(self, context: Context) -> dict[str, Any]:
        """Copy them."""
        return {
            name + suffix: np.array(value)
            for suffix, model in _models(context).items()
            for name, value in parameters_of(self.backend.public(model)).items()
        }


def parameter_fields(axes: dict[str, str]) -> Fields:
    """Describe the record of models whose parameters have these dimensions."""
    return {
        field: about
        for name, dims in axes.items()
        for field, about in of_both(name, dims, name.replace("_", " ") + " of the {} model").items()
    }


def _models(context: Context) -> dict[str, Model]:
    return {SUFFIXES["live"]: context.live, SUFFIXES["averaged"]: context.averaged}
