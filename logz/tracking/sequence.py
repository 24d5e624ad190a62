"""Log Z along a sequence of saved models, each of which informs its neighbours."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from logz.checks import whole
from logz.diagnostics import Doubt
from logz.estimators.fixed_model import checked_budget, resolved_method
from logz.estimators.methods import DEFAULT_BUDGET
from logz.estimators.result import Estimate
from logz.estimators.tolerance import checked_tolerance, over_budget
from logz.models import families
from logz.models.base import Model
from logz.numerics.device import Device
from logz.numerics.progress import counting
from logz.numerics.threads import limit
from logz.observers.entries import LIVE, mean_and_sd
from logz.observers.routes import GapObserver, LevelObserver, TrajectoryObserver
from logz.samplers.plan import PERIOD
from logz.samplers.record import Record
from logz.samplers.recorder import Recorder
from logz.statespace.outcome import Outcome
from logz.tracking.monitor import Monitor

# A level looks surest when it is low, so a weighted mean of many falls short by about this many
# times their variance. Above a variance of `_ROUGH`, one level outweighs the rest.
_SHARED_BIAS, _ROUGH = 2.0, 0.25


class _OneOfMany(LevelObserver):
    """Gives each of so many levels a share of their bias, which does not average out."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def _variance(self, name: str, variance: float, sweeps: float) -> float:
        variance = super()._variance(name, variance, sweeps)
        return variance + self.count * (_SHARED_BIAS * min(variance, _ROUGH)) ** 2


def is_trajectory(models: Sequence[Model], method: str) -> bool:
    """Say whether `along` suits these models. Each narrow one is quickly settled by itself."""
    return (
        len({families.family_of(model).form(model) for model in models}) == 1
        and resolved_method(models[0], method) == "combined"
        and not families.compiled(models[0])[0].narrow
    )


def along(
    models: Sequence[Model],
    rows: np.ndarray | None,
    seed: int,
    budget: int | None,
    tolerance: float | None,
    threads: int | None,
    device: Device | None = None,
) -> list[Estimate]:
    """Track models of one shape, with `budget` sweeps for each at most, and smooth the result."""
    seed, tolerance = whole(seed, "seed", 0), checked_tolerance(tolerance)
    breadth = device.breadth if device else 1
    budget = checked_budget(budget) or (None if tolerance else DEFAULT_BUDGET * breadth)
    observers = TrajectoryObserver(), _OneOfMany(2 * len(models)), GapObserver()
    monitor, taken = None, list[tuple[Model, Outcome, int]]()
    with counting("checkpoints", models) as counted:
        for count, model in enumerate(counted, 1):
            if monitor is None:
                rows = families.visible_of(model).guide(rows)
                backend, first = families.compiled(model, rows, device)
                rows = backend.encode(rows)
                reference = first.reference(rows if len(rows) else None)
                kinds = {kind for observer in observers for kind in observer.needs}
                # With no averaging, the trajectory runs through the models themselves.
                options: dict[str, Any] = {"seed": seed, "budget": budget, "tolerance": tolerance}
                recorder = Recorder(
                    kinds, (), backend, first, reference, rows, None, averaging=1, **options
                )
                monitor = Monitor(recorder, observers, ())
                monitor.filter.keep_pairs = True
            with limit(threads):
                monitor.step(
                    Record(count * PERIOD), backend.compile(model), refine=True, shown=model
                )
            taken.append((model, monitor.outcome(), monitor.spent))
    for (_, later, _), (_, earlier, _) in pairwise(reversed(taken)):
        earlier.smooth(later)
        earlier.drop_outvoted()
    return [_estimate(*each, tolerance, backend.rounding) for each in taken]


def _estimate(
    model: Model, outcome: Outcome, sweeps: int, tolerance: float | None, rounding: float
) -> Estimate:
    log_z, sd = mean_and_sd(outcome.belief, LIVE, rounding)
    warnings = over_budget(sd, tolerance, sweeps)
    if doubts := outcome.warnings(LIVE):
        advice = "so log Z is only a lower bound. Evaluate it alone, with a larger budget."
        sd, warnings = (
            math.inf,
            [Doubt(f"{doubts[0].code}: this model's estimate did not converge, {advice}")],
        )
    return Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method="trajectory")
