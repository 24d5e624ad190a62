"""Log Z of one fixed model."""

import math
from typing import Any, NamedTuple

import numpy as np

from logz.checks import one_of, whole
from logz.diagnostics import Alarm, InputError
from logz.estimators.result import Estimate
from logz.models import families
from logz.models.base import Model
from logz.models.paths import SCHEDULES
from logz.models.rbm import exact
from logz.models.rbm.model import RBM
from logz.models.target import Target
from logz.numerics.threads import limit
from logz.numerics.weights import (
    distinct_rows,
    log_mean_exp,
    log_sum_exp,
    relative_variance,
    shares,
)
from logz.observers.alarms import above_one
from logz.observers.entries import LIVE, mean_and_sd
from logz.observers.outcome import Outcome, disagreement
from logz.observers.scout import ALARM, WEAK, findings
from logz.statespace.model import DIFFUSE, Belief

METHODS = ("auto", "exact", "combined", "ais", "reverse-ais")
DEFAULT_BUDGET = 2_000_000
_QUICK_SECONDS = 3.0
_MOST_DRAWS = 200_000  # in one census, which keeps every state


class _Reading(NamedTuple):
    """One sampler's answer, with the variance that its weights suggest."""

    name: str
    log_z: float
    variance: float
    budget: int
    floor: float = -math.inf


def estimate_log_z(
    rbm: Model,
    rows: Any = None,
    method: str = "auto",
    seed: int = 0,
    *,
    budget: int | None = None,
    schedule: str = "even",
    threads: int | None = None,
) -> Estimate:
    """Estimate the log Z of one model.

    Parameters
    ----------
    rbm : RBM, Model or fitted sklearn.neural_network.BernoulliRBM
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the samplers where to look.
    method : {"auto", "exact", "combined", "ais", "reverse-ais"}
        ``"auto"`` enumerates an RBM if that takes a few seconds at most, and is ``"combined"``
        otherwise: searches for modes and AIS, weighed together. ``"ais"`` tends to fall low and
        ``"reverse-ais"`` high. Both are checked against a short search, which can only warn and
        widen the sd.
    seed : int
    budget : int, optional
        Gibbs sweeps over all chains, at least 1,000. The default is two million, and the sd falls
        with its square root.
    schedule : {"even", "thesis"}
        The βs of AIS: evenly spaced, or as in Desjardins et al. (2011), which with a budget of
        2,100,000 has their 100 chains and 21,000 temperatures.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.

    Returns
    -------
    Estimate

    Raises
    ------
    InputError
        If the rows do not fit the model, or it is too large for the method.
    """
    model, method = families.as_model(rbm), one_of(method, "method", METHODS)
    rows = families.no_states(model) if rows is None else families.as_states(model, rows, "rows")
    budget = DEFAULT_BUDGET if budget is None else whole(budget, "budget", 1000, 10**11)
    rng = np.random.default_rng([whole(seed, "seed", 0), 2])
    one_of(schedule, "schedule", SCHEDULES)
    if method == "auto":
        quick = isinstance(model, RBM) and exact.seconds(*model.weights.shape) <= _QUICK_SECONDS
        method = "exact" if quick else "combined"

    with limit(threads):
        if method == "exact":
            if not isinstance(model, RBM):
                raise InputError(f"Only an RBM can be enumerated, not a {type(model).__name__}.")
            log_z = model.exact_log_z()
            return Estimate(log_z=log_z, sd=0.0, warnings=[], model=model, method=method)
        samplers = _Samplers(families.checked_target_of(model), rows, schedule, rng)
        run = {"combined": _combined, "ais": _forward, "reverse-ais": _reverse}[method]
        log_z, sd, warnings = run(samplers, budget)
        if len(rows) and model.levels:
            some = rows[:: 1 + len(rows) // 5000]
            bound = log_sum_exp(samplers.model.score(some[distinct_rows(some)]))
            warnings += above_one(float(bound), log_z, sd)
    return Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method=method)


class _Samplers:
    """Three ways to weigh one model. A search comes first, since the others may use its samples."""

    def __init__(
        self, model: Target, rows: np.ndarray, schedule: str, rng: np.random.Generator
    ) -> None:
        self.model, self.rows, self.schedule, self.rng = model, rows, schedule, rng
        self.scout, self.samples = model.search(rows, rng), rows[:0]

    def search(self, budget: int) -> _Reading:
        if self.model.narrow:
            budget = min(budget, _MOST_DRAWS)
        found = self.scout.weigh(self.model, max(budget, 500), self.samples[:64], 1000)
        self.samples = found.states
        return _Reading("scout", found.log_z, found.variance, budget, found.floor)

    def anneal(self, budget: int, reverse: bool = False) -> _Reading:
        reference = self.model.reference(self.rows if len(self.rows) else self.samples)
        chains = 100 if self.schedule == "thesis" else min(max(round(budget**0.5 / 5), 32), 400)
        steps = max(budget // chains, 2)
        if reverse:  # its chains must start as samples of the model
            states = self.model.sweep(self.samples[:chains], self.rng, steps // 10)
            betas = SCHEDULES[self.schedule](steps - steps // 10)[::-1]
        else:
            states = reference.draw(chains, self.rng)
            betas = SCHEDULES[self.schedule](steps)
        log_weights = self.model.tempering(reference).anneal(states, betas, self.rng)[1]
        ratio = float(log_mean_exp(log_weights)) * (-1 if reverse else 1)
        log_z = reference.log_z + ratio
        variance = float(relative_variance(log_weights))
        return _Reading("reverse AIS" if reverse else "AIS", log_z, variance, budget)


def _forward(samplers: _Samplers, budget: int) -> tuple[float, float, list[Alarm]]:
    check = samplers.search(budget // 16)
    return _checked(samplers.anneal(budget), check, +1)


def _reverse(samplers: _Samplers, budget: int) -> tuple[float, float, list[Alarm]]:
    check = samplers.search(budget // 4)
    side = -1 if check.variance < WEAK else +1  # a weak check is expected to be lower
    return _checked(samplers.anneal(budget, reverse=True), check, side)


def _checked(reading: _Reading, check: _Reading, side: int) -> tuple[float, float, list[Alarm]]:
    """Report one reading. A check that is higher, or lower if `side` is −1, counts against it."""
    log_z, sd, warnings = _weigh([reading])
    gap = check.log_z - log_z
    allowed = 3 * math.hypot(sd, _weigh([check])[1]) + 0.02
    surely_low = check.floor > log_z + 3 * sd
    if surely_low or gap > min(allowed, 3 * sd + ALARM) or side * gap > allowed:
        return log_z, math.hypot(sd, gap), [*warnings, disagreement(check.name, gap)]
    return log_z, sd, warnings


def _combined(samplers: _Samplers, budget: int) -> tuple[float, float, list[Alarm]]:
    """Search twice and anneal once; give the rest of the budget to whichever did better."""
    readings = [samplers.search(budget // 20), samplers.search(budget // 10)]
    readings.append(samplers.anneal(budget // 10))
    *_, search, anneal = readings
    rest = samplers.search if search.variance < anneal.variance / 2 else samplers.anneal
    return _weigh([*readings, rest(budget * 3 // 4)])


def _weigh(readings: list[_Reading]) -> tuple[float, float, list[Alarm]]:
    """Weigh readings as the filter would, so that those which fall low are outvoted."""
    readings = sorted(readings, key=lambda reading: -reading.budget)
    floor = max(reading.floor for reading in readings)
    if min(reading.variance for reading in readings) >= WEAK:
        readings = [_pooled(readings)]
    outcome = Outcome(Belief((LIVE,), np.zeros(1), np.full((1, 1), 2 * DIFFUSE)))
    for name, value, variance, _, bound in readings:
        outcome.take_in(findings(name, LIVE, value, variance, bound, outcome.belief), name)
    outcome.drop_outvoted()
    (log_z, sd), warnings = mean_and_sd(outcome.belief, LIVE), outcome.warnings(LIVE)
    if floor > log_z + 2 * sd + 1e-3 and not warnings:
        return floor, math.hypot(sd, floor - log_z), [disagreement("scout", floor - log_z)]
    return log_z, sd, warnings


def _pooled(readings: list[_Reading]) -> _Reading:
    """Average weak readings as estimates of Z, for which each is unbiased, and not of log Z."""
    _, log_z, variance, budget, _ = map(np.array, zip(*readings, strict=True))
    parts = log_z + np.log(budget / budget.sum())
    pooled = float(np.square(shares(parts)) @ variance)
    return _Reading("pooled", float(log_sum_exp(parts)), max(pooled, variance.min()), budget.sum())
