"""Quick samples of a model, for plots and for means that need no great precision."""

from typing import Any, NamedTuple, Self

import numpy as np

from logz.diagnostics import InputError
from logz.estimators.given import ModelLike, model_of
from logz.models.families import AnyModel, family_of
from logz.numerics.threads import limit

GAP = "-"


class Samples(NamedTuple):
    """Rows in random order, and how many independent ones they are worth."""

    rows: np.ndarray
    effective: float

    def first(self, count: int) -> Self:
        """Return only so many."""
        return self._replace(rows=self.rows[:count])

    @property
    def note(self) -> str:
        """What a plot should say if the budget was too small to weigh the modes."""
        share = f"{max(self.effective, 1):,.0f} of {len(self.rows):,}"
        few = self.effective < len(self.rows)
        return f"The samples are worth about {share} independent ones" if few else ""


def discrete_model(given: ModelLike, use: str) -> Any:
    """Return a model, or that of a run or a path, if it gives each discrete row a probability."""
    model = model_of(given)
    if family_of(model).bounded:
        raise InputError(
            f"{use} need log q of a row, of which a {type(model).__name__} has a bound."
        )
    if not model.levels:
        raise InputError(f"{use} need discrete units, and this model's are real-valued.")
    return model


def quick_samples(
    model: AnyModel, count: int, sweeps: int, seed: int, rows: Any = None, budget: int = 500_000
) -> Samples:
    """Return samples whose modes have been weighed within a small budget."""
    from logz.estimators.samples import draw  # slow to import

    with limit(None):
        drawn, worth = draw(model, count, rows, sweeps, budget, seed)
    return Samples(np.asarray(drawn), worth * count)


def typical_rows(model: AnyModel) -> np.ndarray:
    """Return some samples, which are the same at every call."""
    return quick_samples(model, count=1000, sweeps=20, seed=0, budget=100_000).rows


def state_counts(rows: np.ndarray, states: int) -> np.ndarray:
    """Return how often each site has each state."""
    return np.stack([(rows == state).sum(axis=0) for state in range(states)], axis=1)
