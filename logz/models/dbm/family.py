"""The family of deep Boltzmann machines."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from logz.checks import DRAWS
from logz.diagnostics import Doubt, InputError, option
from logz.models.arguments import with_names
from logz.models.backend import Backend
from logz.models.dbm.coding import DeepCoding, axes_of, is_summed
from logz.models.dbm.model import DBM, bipartite, coding_of, form_of, lists_of, visible_of
from logz.models.family import Family, Filters
from logz.models.learner import Learner, Task
from logz.models.rbm.family import RBMFamily
from logz.models.rbm.model import divergence_of
from logz.models.rbm.training.recipe import width_for, with_rule, with_taper
from logz.models.visible import Visible
from logz.numerics.device import Device
from logz.rows.columns import Alphabet, Names
from logz.settings import Settings

_BIPARTITE = RBMFamily()
_WIDEST = 500  # first hidden layer of a tuned run; the second has twice as many units


class DBMFamily(Family[DBM]):
    """Its log Z is that of one RBM. Unless it is small, a row's log q is sampled, and errs low."""

    name = "dbm"
    model_class = DBM
    label_names = ("hidden_layers",)
    bounded = True
    tracked_bound = "mean-field bound"

    def frozen(self, model: DBM) -> DBM:
        return model

    def form(self, model: DBM) -> str:
        return f"DBM of {form_of(model)} units"

    def visible(self, model: DBM) -> Visible:
        return visible_of(model)

    def named(self, model: DBM, columns: Names | None, alphabet: Alphabet | None = None) -> DBM:
        return with_names(model, visible_of(model), columns, None)

    def divergence(self, model: Any) -> Doubt | None:
        return divergence_of(bipartite(model) if isinstance(model, DBM) else model)

    def log_q(self, model: DBM, rows: np.ndarray, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        return model.log_q(rows, draws, seed)

    def approximates(self, model: DBM) -> bool:
        return not is_summed(sum(model.n_hidden[1::2]), sum(model.n_hidden[::2]))

    def conditionals(self, model: DBM) -> Callable[[np.ndarray, np.ndarray], DBM]:
        return partial(_conditional, model)

    def hidden_means(self, model: DBM, rows: np.ndarray) -> np.ndarray:
        return np.hstack(model.hidden_probabilities(rows))

    def exact_seconds(self, model: DBM) -> float:
        return _BIPARTITE.exact_seconds(bipartite(model))

    def exact_log_z(self, model: DBM) -> float:
        return model.exact_log_z()

    def backend(self, model: DBM, rows: np.ndarray | None, device: Device | None) -> Backend:
        from logz.models.dbm.backend import DBMBackend  # slow to import

        _refuse(device)
        return DBMBackend(coding_of(model))

    def labels(self, model: DBM) -> dict[str, str]:
        return {"hidden_layers": str(len(model.n_hidden))}

    def axes(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        if not re.fullmatch("[2-9]|[1-9][0-9]{1,3}", depth := str(labels.get("hidden_layers"))):
            raise InputError(f"hidden_layers must be a number from 2 to 9999, not {depth:.20}.")
        return axes_of(int(depth))

    def build(self, parameters: Mapping[str, Any], labels: Mapping[str, str]) -> DBM:
        return DBM(*lists_of(parameters))

    def settings_of(self, model: DBM) -> dict[str, Any]:
        return super().settings_of(model) | {"n_hidden": model.n_hidden}

    def tuned(self, settings: Settings, visible: Visible, rows: int, given: set[str]) -> Settings:
        first = min(width_for(visible, rows), _WIDEST)
        settings = with_taper(
            settings.choosing(given, n_hidden=[first, 2 * first]), visible, rows, given
        )
        return with_rule(settings, visible.cells + sum(settings.layers), given)

    def check_memory(self, settings: Settings, visible: Visible) -> None:
        even, odd = DeepCoding(sizes=(visible.cells, *settings.layers)).shape
        settings.check_memory(even * odd, even + odd, f"{even:,} × {odd:,} weights")

    def learner(self, task: Task) -> Learner:
        from logz.models.dbm.learner import DBMLearner

        _refuse(task.device)
        return DBMLearner(task)

    def filters(self, model: DBM) -> Filters:
        return Filters(model.weights[0].T.astype(float), "hidden unit")


def _conditional(model: DBM, row: np.ndarray, known: np.ndarray) -> DBM:
    """Return the smaller machine whose first hidden bias has taken in the known units' fields."""
    (lowest, *weights), (visible, first, *biases) = model.weights, model.biases
    first = first + row[known] @ lowest[known].astype(float)
    return DBM([lowest[~known], *weights], [visible[~known], first, *biases])


def _refuse(device: Device | None) -> None:
    if device:
        raise InputError(f"{option('device')} serves RBMs. A DBM runs on the CPU.")
