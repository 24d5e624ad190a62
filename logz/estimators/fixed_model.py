"""Log Z of one fixed model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from logz.checks import METHODS, one_of, whole, within
from logz.diagnostics import Code, InputError, NotEnumerableError, option
from logz.estimators import methods
from logz.estimators.entropy import entropy_of, mean_log_q, summed
from logz.estimators.given import ModelLike, checkpoints_of, model_of, opened_if_run
from logz.estimators.result import Estimate
from logz.estimators.tolerance import checked_tolerance
from logz.estimators.weighting import chosen
from logz.models import families
from logz.models.base import Model
from logz.models.families import family_of
from logz.models.paths import SCHEDULES
from logz.numerics.device import Device, device_of
from logz.numerics.progress import working
from logz.numerics.threads import limit
from logz.numerics.weights import distinct_rows, log_sum_exp
from logz.sampling.runners import runner_for

_ENTROPY_SECONDS = 3.0  # of sampling for the entropy alone, by default


def estimate_log_z(
    rbm: ModelLike,
    rows: Any = None,
    method: str = "auto",
    seed: int = 0,
    *,
    budget: int | None = None,
    tolerance: float | None = None,
    schedule: str = "even",
    entropy: bool = False,
    threads: int | None = None,
    device: Any = None,
    scheduler: Any = None,
) -> Estimate:
    """Estimate the log Z of one model.

    Parameters
    ----------
    rbm : RBM, Pairwise, Energy, Model, DBM, DBN, BernoulliRBM, model of `rbms`, run or path
        A run stands for its recommended model, and ``"combined"`` then also tries the path through
        its checkpoints. A net stands for its top RBM.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the samplers where to look.
    method : {"auto", "exact", "combined", "ais", "reverse-ais"}
        ``"auto"`` is exact if that takes a few seconds at most, or about 20 for a pairwise model.
        Otherwise it is ``"combined"``: independent replicas of SMC, along the path that a pilot
        found best, with a search for missed modes. ``"ais"`` tends to fall low and
        ``"reverse-ais"`` high. Both are checked against a short ``"combined"``.
    seed : int
    budget : int, optional
        Gibbs sweeps over all chains, at least 1,000. The sd falls with its square root. Without a
        budget or a tolerance, ``"combined"`` works until the sd is 0.05 and its checks pass, for
        up to about a CPU-minute; AIS takes two million sweeps.
    tolerance : float, optional
        Work only until the sd is this small, by default for up to 100 million sweeps. If the budget
        ends first, the warning ``over-budget`` says what it would take. Not for either kind of AIS.
    schedule : {"even", "thesis"}
        The βs of AIS: evenly spaced, or as in Desjardins et al. (2011), which with a budget of
        2,100,000 has their 100 chains and 21,000 temperatures.
    entropy : bool
        Give the entropy even where that takes samples of its own. ``"combined"`` always gives it.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.
    device : str or torch.device, optional
        Sample with PyTorch there, such as on ``"cuda"``. A GPU has 16 times the default budget.
    scheduler : str or dask.distributed.Client, optional
        Run the replicas on this Dask cluster. The result does not depend on where they run.

    Returns
    -------
    Estimate
        If it has not converged, its ``log_z`` is a lower bound and its ``sd`` is infinite.

    Raises
    ------
    InputError
        If the rows do not fit the model, or it is too large for the method.
    """
    model, method = model_of(given := opened_if_run(rbm)), one_of(method, "method", METHODS)
    tolerance, budget = checked_tolerance(tolerance), checked_budget(budget)
    rng = np.random.default_rng([whole(seed, "seed", 0), 7])  # apart from that of a run's audit
    one_of(schedule, "schedule", SCHEDULES)
    if tolerance and method.endswith("ais"):
        raise InputError(f"{option('tolerance')} needs the method auto or combined, not {method}.")
    if (device := device_of(device)) and scheduler is not None:
        raise InputError(f"Give {option('device')} or {option('scheduler')}, not both.")
    with limit(threads):
        top = (family := family_of(model)).undirected(model)
        rows = families.visible_of(top).guide(family.lift(model, rows, rng))
        how = method, schedule, device, scheduler
        found = estimate(top, checkpoints_of(given), rows, rng, budget, tolerance, *how)
        found = replace(found, sequence_weights=chosen(None, [given]))
        if family.bounded:  # the entropy would be that of other units than the rows'
            return replace(found, model=model, entropy=None, entropy_sd=None)
        return with_entropy(found, rows, rng, budget) if entropy else found


def with_entropy(
    found: Estimate, rows: np.ndarray, rng: np.random.Generator, budget: int | None
) -> Estimate:
    """Return an estimate with its model's entropy, unless that cannot be sampled."""
    if found.entropy is not None or family_of(model := found.model).bounded:
        return found
    with suppress(InputError):  # an exact log Z needs no sampler, so it may have none
        backend, compiled = families.compiled(model, rows)
        if not found.sd and (exact := summed(model, backend, compiled, found.log_z)) is not None:
            return replace(found, entropy=exact, entropy_sd=0.0)
        most = within(_ENTROPY_SECONDS / backend.sweep_seconds, 5000, methods.DEFAULT_BUDGET)
        own = estimate(model, (), rows, rng, budget or most, methods.DEFAULT_SD, "combined")
        assert own.entropy is not None and own.entropy_sd is not None
        # Samples that miss a part of Z say little about the mean.
        sound = abs(own.log_z - found.log_z) < 4 * math.hypot(own.sd, found.sd) < math.inf
        sd = math.sqrt(own.entropy_sd**2 - own.sd**2) if sound else math.inf
        return replace(found, **entropy_of(found.log_z, found.sd, own.log_z - own.entropy, sd))
    return found


def checked_budget(budget: Any) -> int | None:
    """Return a checked number of sweeps, or None."""
    return None if budget is None else whole(budget, "budget", 1000, 10**11)


def resolved_method(model: Model, method: str) -> str:
    """Replace ``"auto"`` by ``"exact"`` if that is quick, and else by ``"combined"``."""
    family = family_of(model)
    quick = method == "auto" and family.exact_seconds(model) <= family.exact_within
    return method if method != "auto" else "exact" if quick else "combined"


def estimate(
    model: Model,
    checkpoints: Sequence[Model],
    rows: np.ndarray,
    rng: np.random.Generator,
    budget: int | None,
    tolerance: float | None = None,
    method: str = "auto",
    schedule: str = "even",
    device: Device | None = None,
    scheduler: Any = None,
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
    rows = backend.encode(rows)
    with (
        runner_for(backend, scheduler) as runner,
        working("estimating log Z", budget or methods.DEFAULT_BUDGET),
    ):
        problem = methods.Problem(backend, compiled, rows, runner, rng)
        if method == "combined":
            earlier = [*map(backend.compile, checkpoints)]
            log_z, sd, warnings, run = methods.combined(problem, budget, tolerance, earlier)
        else:
            log_z, sd, warnings, run = methods.ais(problem, budget, schedule, method != "ais")
    if len(rows) and model.levels and not backend.bounded:
        some = rows[:: 1 + len(rows) // 5000]
        least = float(log_sum_exp(backend.score(compiled, some[distinct_rows(some)])))
        if least > log_z + 3 * (0 if math.isinf(sd) else sd) + 1e-3:
            cause = Code.PROBABILITY_ABOVE_1("the data rows alone outweigh the estimate")
            log_z, sd, warnings, _ = methods.bound(least, cause, problem)
    more = {}
    if run and not backend.bounded:
        more = entropy_of(log_z, sd, *mean_log_q(backend, compiled, run, rng))
    return Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method=method, **more)
