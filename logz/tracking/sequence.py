"""Log Z along a sequence of saved models, each of which informs its neighbours."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from logz.checks import whole
from logz.estimators.fixed_model import checked_budget, resolved_method
from logz.estimators.result import Estimate
from logz.estimators.tolerance import checked_tolerance, over_budget
from logz.models import families
from logz.models.base import Model
from logz.models.rbm.model import RBM
from logz.numerics.device import Device
from logz.numerics.threads import limit
from logz.observers.entries import LIVE, SUFFIX, mean_and_sd
from logz.observers.outcome import Outcome
from logz.observers.routes import GapObserver, LevelObserver, TrajectoryObserver
from logz.samplers.plan import PERIOD
from logz.samplers.record import Record
from logz.samplers.recorder import Recorder
from logz.statespace.smoother import step_back
from logz.tracking.monitor import Monitor

# A level looks surest when it is low, so a weighted mean of many falls short by up to this many
# times their variance. That does not average out, so it is part of the sd.
_SHARED_BIAS = 2.0
_ROOM = 0.9  # of a tolerance, which leaves room for that


def is_trajectory(models: Sequence[RBM], method: str) -> bool:
    """Say whether `along` suits these models. Each narrow one is quickly settled by itself."""
    return (
        len({model.weights.shape for model in models}) == 1
        and resolved_method(models[0], method) == "combined"
        and not families.target_of(models[0]).narrow
    )


def along(
    models: Iterable[Model],
    rows: np.ndarray | None,
    seed: int,
    budget: int | None,
    tolerance: float | None,
    threads: int | None,
    device: Device | None = None,
) -> list[Estimate]:
    """Track models of one shape, with `budget` sweeps for each at most, and smooth the result."""
    seed, tolerance = whole(seed, "seed", 0), checked_tolerance(tolerance)
    budget = checked_budget(budget, tolerance, device)
    observers = TrajectoryObserver(), LevelObserver(), GapObserver()
    monitor, taken = None, list[tuple[Model, Outcome, int]]()
    variances: list[float] = []
    for count, model in enumerate(models, 1):
        if monitor is None:
            rows = families.guide(model, rows)
            target = families.checked_target_of(model, rows, device)
            rows = target.encode(rows)
            reference = target.reference(rows if len(rows) else None)
            kinds = {kind for observer in observers for kind in observer.needs}
            # With no averaging, the trajectory runs through the models themselves.
            options: Any = {"averaging": 1, "seed": seed, "budget": budget}
            options["tolerance"] = tolerance and _ROOM * tolerance
            recorder = Recorder(kinds, (), target, reference, rows, None, **options)
            monitor = Monitor(recorder, observers, ())
            monitor.filter.keep_pairs = True
        with limit(threads):
            monitor.step(Record(count * PERIOD), target.like(model), refine=True, shown=model)
        taken.append((model, monitor.outcome(), monitor.spent))
        variances += [min(monitor.record["level"][f"variance{s}"], 1) for s in SUFFIX.values()]
    for (_, later, _), (_, earlier, _) in pairwise(reversed(taken)):
        assert later.pair is not None
        earlier.belief = step_back(later.belief, later.pair, earlier.belief)
        earlier.drop_outvoted()
    bias = _SHARED_BIAS * sum(variances) / max(len(variances), 1)
    return [_estimate(*each, tolerance, target.rounding, bias) for each in taken]


def _estimate(
    model: Model,
    outcome: Outcome,
    sweeps: int,
    tolerance: float | None,
    rounding: float,
    bias: float,
) -> Estimate:
    log_z, sd = mean_and_sd(outcome.belief, LIVE, rounding)
    sd = math.hypot(sd, bias)
    warnings = outcome.warnings(LIVE) + over_budget(sd, tolerance, sweeps)
    return Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method="trajectory")
