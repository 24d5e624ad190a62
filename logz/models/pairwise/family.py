"""The family of pairwise models."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logz.checks import DRAWS
from logz.diagnostics import Code, Doubt, InputError
from logz.models.arguments import with_names
from logz.models.backend import Backend
from logz.models.base import MAX_PARAMETER, Model, parameters_of
from logz.models.family import Family, Filters
from logz.models.learner import Learner, Task
from logz.models.pairwise.couplings import couplings_by_site
from logz.models.pairwise.foreign import from_dimod
from logz.models.pairwise.model import Pairwise, form_of, tables_of, visible_of
from logz.models.pairwise.tables import VALUES, numbers_of, out_of_range
from logz.models.powers import Powers
from logz.models.visible import Visible
from logz.numerics.device import Device
from logz.rows.columns import Alphabet, Names
from logz.settings import Settings

# A plain L2 penalty beside the tuned one, times the rows. Clades and misaligned rows grow with an
# alignment, and would take large couplings of their own. So it falls only once the rows are many.
_RIDGE, _MANY = 7.0, 5000


class PairwiseFamily(Family[Pairwise]):
    """Potts, spin and binary models on any graph. The kernels are imported on first use."""

    name, needs_tuning = "pairwise", True
    model_class = Pairwise
    optional = ("constant",)
    fixed = {"pairs": "pair end", "positions": "visible", "target": "visible"}
    fixed |= {"frequencies": "visible state"}
    label_names = ("units",)
    exact_within = 20.0

    def converted(self, given: Any) -> Pairwise | None:
        return from_dimod(given)

    def frozen(self, model: Pairwise) -> Pairwise:
        return model

    def form(self, model: Pairwise) -> str:
        constant = " with a constant" * (model.constant is not None)
        letters = f" of {model.alphabet!r}" if model.alphabet else ""
        forbidden = [np.flatnonzero(np.isinf(each)) for each in parameters_of(model).values()]
        graph = zlib.crc32(np.concatenate([model.pairs.ravel(), *forbidden], dtype="<i8").data)
        return f"pairwise model of {form_of(model)} (graph {graph:08x}){constant}{letters}"

    def visible(self, model: Pairwise) -> Visible:
        return visible_of(model)

    def named(
        self, model: Pairwise, columns: Names | None, alphabet: Alphabet | None = None
    ) -> Pairwise:
        return with_names(model, visible_of(model), columns, alphabet)

    def divergence(self, model: Any) -> Doubt | None:
        if any(out_of_range(model.parameters()[name]) for name in ("pair_couplings", "fields")):
            return Code.DIVERGED(
                f"a parameter is beyond ±{MAX_PARAMETER:,.0f}, so log Z cannot be estimated. "
                "If it is being trained, lower the learning rate. To forbid a state, use -inf."
            )
        return None

    def same(self, one: Pairwise, other: Pairwise) -> bool:
        return np.array_equal(one.pairs, other.pairs) and super().same(one, other)

    def log_q(
        self, model: Pairwise, rows: np.ndarray, draws: int = DRAWS, seed: int = 0
    ) -> np.ndarray:
        return model.log_q(rows)

    def check_allowed(self, model: Pairwise, rows: np.ndarray | None, name: str) -> None:
        if rows is None or min(model.fields.min(), model.pair_couplings.min(initial=0)) > -np.inf:
            return
        if count := np.isinf(model.log_q(rows)).sum():
            raise InputError(
                f"The model forbids {count:,} of the {len(rows):,} {name} rows, so their mean "
                "log-likelihood would always be -inf. Leave out the rows that score -inf."
            )

    def conditionals(self, model: Pairwise) -> Callable[[np.ndarray, np.ndarray], Pairwise]:
        return partial(_conditional, model)

    def exact_seconds(self, model: Pairwise) -> float:
        from logz.models.pairwise.elimination import seconds

        return seconds(tables_of(model))

    def exact_log_z(self, model: Pairwise) -> float:
        return model.exact_log_z()

    def backend(self, model: Pairwise, rows: np.ndarray | None, device: Device | None) -> Backend:
        from logz.models.pairwise.backend import PairwiseBackend

        return PairwiseBackend(model, device)

    def powers(self, backend: Backend, compiled: Model) -> Powers:
        from logz.models.pairwise.powers import PairwisePowers

        return PairwisePowers(backend, compiled)

    def couplings(self, model: Pairwise, typical: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
        return couplings_by_site(tables_of(model))

    def residues(self, model: Pairwise) -> tuple[tuple[int, ...] | None, str | None]:
        return model.positions, model.target

    def labels(self, model: Pairwise) -> dict[str, str]:
        return {"units": model.units}

    def fixed_arrays(self, model: Pairwise) -> dict[str, np.ndarray]:
        given = {name: getattr(model, name) for name in self.fixed}
        given["target"] = model.target and [*model.target]
        return {name: np.asarray(each) for name, each in given.items() if each is not None}

    def axes(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        if labels.get("units", "potts") != "potts":
            return {"pair_couplings": "pair", "fields": "visible", "constant": ""}
        states = {"pair_couplings": "pair state other_state", "fields": "visible state"}
        return states | {"constant": ""}

    def build(self, parameters: Mapping[str, Any], labels: Mapping[str, str]) -> Pairwise:
        rest = dict(parameters)
        if "target" in rest:
            rest["target"] = "".join(rest["target"])
        return Pairwise(rest.pop("pair_couplings"), units=labels.get("units", "potts"), **rest)

    def _checked_text(self, model: Pairwise) -> str:
        return f"{model.units} {zlib.crc32(model.pairs.astype('<i4').data)}"

    def tuned(self, settings: Settings, visible: Visible, rows: int, given: set[str]) -> Settings:
        if settings.l1 is None:
            settings = settings.choosing(given, weight_decay=_RIDGE / max(rows, _MANY))
        return settings.naturally(given).choosing(given, unlearn=settings.can_unlearn)

    def check_memory(self, settings: Settings, visible: Visible) -> None:
        """Count only the chains. The couplings depend on the graph, so the learner checks them."""
        plain = replace(settings, optimizer="sgd")  # its natural step needs no covariance
        plain.check_memory(0, visible.width, f"{visible.width:,} sites")

    def learner(self, task: Task) -> Learner:
        from logz.models.pairwise.learner import PairwiseLearner

        return PairwiseLearner(task)

    def filters(self, model: Pairwise) -> Filters | None:
        if model.units == "potts" or not isinstance(couplings := model.couplings, np.ndarray):
            return None
        return Filters(couplings.astype(float), "site", "Its weights are its couplings.")


def _conditional(model: Pairwise, row: np.ndarray, known: np.ndarray) -> Pairwise:
    """Return the model of the other sites, whose fields take in their couplings to the known."""
    (pairs, blocks, fields), log_q = tables_of(model).given(numbers_of(row, model.units), known)
    if log_q == -np.inf or np.isinf(fields).all(axis=1).any():
        raise InputError("A given row has no completion that the model allows.")
    if model.units in VALUES:
        blocks, fields = blocks[:, 1, 1], np.diff(fields)[:, 0] / np.ptp(VALUES[model.units])
    return Pairwise(blocks, fields, model.units, pairs=pairs)
