"""Log Z of one fixed model."""

from dataclasses import replace
from typing import Any

import numpy as np

from logz.checks import one_of, whole
from logz.diagnostics import InputError, NotEnumerableError, option
from logz.estimators import methods
from logz.estimators.past import Past, model_and_past
from logz.estimators.result import Estimate
from logz.estimators.routes import Routes
from logz.estimators.tolerance import checked_tolerance
from logz.models import families
from logz.models.base import Model
from logz.models.families import family_of
from logz.models.paths import SCHEDULES
from logz.numerics.device import Device, device_of
from logz.numerics.progress import working
from logz.numerics.threads import limit
from logz.numerics.weights import distinct_rows, log_sum_exp
from logz.sampling.doubts import above_one

METHODS = ("auto", "exact", "combined", "ais", "reverse-ais")
_ASKED_BUDGET = 100_000_000  # with a tolerance: under half an hour of one core at 784 × 500
_QUICK_SECONDS = 3.0


def estimate_log_z(
    rbm: Any,
    rows: Any = None,
    method: str = "auto",
    seed: int = 0,
    *,
    budget: int | None = None,
    tolerance: float | None = None,
    schedule: str = "even",
    threads: int | None = None,
    device: Any = None,
) -> Estimate:
    """Estimate the log Z of one model.

    Parameters
    ----------
    rbm : RBM, Model, DBN, fitted BernoulliRBM, model of `rbms`, run or path
        A run stands for its recommended model. ``"combined"`` then starts from its audited figure,
        and takes its checkpoints as a second route. A net stands for its top RBM.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the samplers where to look.
    method : {"auto", "exact", "combined", "ais", "reverse-ais"}
        ``"auto"`` enumerates the model if that takes a few seconds at most, and is ``"combined"``
        otherwise: SMC along a path that is fitted to the model, with a search for missed modes.
        ``"ais"`` tends to fall low and ``"reverse-ais"`` high. Both are checked against a short
        ``"combined"``, which can only warn and widen the sd.
    seed : int
    budget : int, optional
        Gibbs sweeps over all chains, at least 1,000. The sd falls with its square root. The default
        is two million, or with a tolerance 100 million.
    tolerance : float, optional
        Work only until the sd is this small. If the budget ends first, the warning
        ``over-budget`` says what it would take. Not for the two kinds of AIS.
    schedule : {"even", "thesis"}
        The βs of AIS: evenly spaced, or as in Desjardins et al. (2011), which with a budget of
        2,100,000 has their 100 chains and 21,000 temperatures.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.
    device : str or torch.device, optional
        Sample with PyTorch there, such as on ``"cuda"``. A GPU has 16 times the default budget.

    Returns
    -------
    Estimate

    Raises
    ------
    InputError
        If the rows do not fit the model, or it is too large for the method.
    """
    (model, past), method = model_and_past(rbm), one_of(method, "method", METHODS)
    tolerance, device = checked_tolerance(tolerance), device_of(device)
    budget = checked_budget(budget, tolerance, device)
    # An audit has drawn on the run's seed already, and this must be independent of it.
    rng = np.random.default_rng([whole(seed, "seed", 0), 7 if past.audit else 2])
    one_of(schedule, "schedule", SCHEDULES)
    if tolerance and method.endswith("ais"):
        raise InputError(f"{option('tolerance')} needs the method auto or combined, not {method}.")
    with limit(threads):
        top = (family := family_of(model)).undirected(model)
        rows = families.visible_of(top).guide(family.lift(model, rows, rng))
        found = estimate(top, past, rows, rng, budget, tolerance, method, schedule, device)
    return replace(found, model=model)


def checked_budget(budget: Any, tolerance: float | None, device: Device | None = None) -> int:
    """Return the sweeps that a user allows."""
    if budget is None:
        breadth = device.breadth if device else 1
        return breadth * (_ASKED_BUDGET if tolerance else methods.DEFAULT_BUDGET)
    return whole(budget, "budget", 1000, 10**11)


def resolved_method(model: Model, method: str) -> str:
    """Return the method that this one stands for."""
    quick = method == "auto" and family_of(model).exact_seconds(model) <= _QUICK_SECONDS
    return method if method != "auto" else "exact" if quick else "combined"


def estimate(
    model: Model,
    past: Past,
    rows: np.ndarray,
    rng: np.random.Generator,
    budget: int,
    tolerance: float | None = None,
    method: str = "auto",
    schedule: str = "even",
    device: Device | None = None,
) -> Estimate:
    """Do as `estimate_log_z`, with arguments that have been checked."""
    asked, method = method, resolved_method(model, method)
    if method == "exact":
        try:
            log_z = family_of(model).exact_log_z(model)
            return Estimate(log_z=log_z, sd=0.0, warnings=[], model=model, method=method)
        except NotEnumerableError:  # a model's states may prove to be constrained
            if asked == "exact":
                raise
            method = "combined"
    backend, compiled = families.compiled(model, rows, device)
    routes = Routes(backend, compiled, rows := backend.encode(rows), schedule, rng)
    with working("estimating log Z", budget):
        if method == "combined":
            checkpoints = [*map(backend.compile, past.checkpoints)]
            earlier = [past.audit] if past.audit else []
            log_z, sd, warnings = methods.combined(routes, budget, tolerance, checkpoints, earlier)
        else:
            anneal = methods.forward if method == "ais" else methods.reverse
            log_z, sd, warnings = anneal(routes, budget)
    if len(rows) and model.levels:
        some = rows[:: 1 + len(rows) // 5000]
        bound = log_sum_exp(backend.score(compiled, some[distinct_rows(some)]))
        warnings += above_one(float(bound), log_z, sd)
    return Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method=method)
