"""The sampling methods for one model: which routes each takes, and how it weighs their readings."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logz.diagnostics import Alarm
from logz.estimators.routes import Reading, Routes
from logz.estimators.tolerance import over_budget
from logz.models.target import Target
from logz.numerics.progress import closing_in
from logz.numerics.weights import log_sum_exp, shares
from logz.observers.alarms import collapsed, hidden_modes
from logz.observers.entries import LIVE, mean_and_sd
from logz.observers.outcome import Outcome, disagreement
from logz.observers.scout import ALARM, WEAK, findings
from logz.statespace.model import DIFFUSE, Belief

DEFAULT_BUDGET = 2_000_000
_FIRST = 200_000  # sweeps before a tolerance may end the work, so that the search has had a chance
_SHORT = 25_000  # sweeps; with fewer, a weak level that escapes a warning is often 2 sd low
_ROUND = 4_000_000  # the most sweeps of one level; more would not fit its path any better


class Verdict(NamedTuple):
    """What a method makes of its readings."""

    log_z: float
    sd: float
    warnings: list[Alarm]


def forward(routes: Routes, budget: int) -> Verdict:
    """Run AIS, and check it against a level."""
    check = routes.level(budget // 8)
    return _checked(routes.ais(budget), check, +1, routes.model.rounding)


def reverse(routes: Routes, budget: int) -> Verdict:
    """Run AIS backwards from the samples of a level, and check it against that."""
    check = routes.level(budget // 4)
    side = -1 if check.variance < WEAK else +1  # a weak check is expected to be lower
    return _checked(routes.ais(budget, reverse=True), check, side, routes.model.rounding)


def combined(
    routes: Routes,
    budget: int,
    tolerance: float | None,
    checkpoints: Sequence[Target] = (),
    earlier: Sequence[Reading] = (),
) -> Verdict:
    """Try each route, and give the rest of the budget to levels, or to AIS if that did better.

    With a tolerance, the rounds grow until the sd is that small.
    """
    longest = _ROUND * routes.model.breadth
    opening = min(budget, _FIRST * 4) if tolerance else budget
    readings = [routes.trajectory(checkpoints, min(opening, longest) // 5)] if checkpoints else []
    narrow, rest = routes.model.narrow, routes.level
    small = not narrow and budget < _FIRST  # short anneals collapse, so it is split less
    parts = (4,) if small else (20, 10)
    pilots = [routes.level(min(opening, longest) // share) for share in parts]
    if narrow:  # a census of an easy model, whose states are many, loses to annealing
        readings += [*pilots, routes.ais(min(opening, longest) // 10)]
        rest = rest if pilots[-1].variance < readings[-1].variance / 2 else routes.ais
    spent = sum(each.sweeps for each in {*readings, *pilots})
    while True:
        pooled = [] if narrow else [routes.levels()]
        verdict = _weighed([*readings, *earlier, *pooled], routes.model.rounding)
        closing_in(verdict.sd, tolerance)
        sweeps = budget - spent
        if tolerance:  # aim a little beyond, so that one more round is mostly enough
            needed = spent * (1.1 * (verdict.sd / tolerance) ** 2 - 1)
            done = verdict.sd <= tolerance and spent >= _FIRST
            sweeps = 0 if done else min(sweeps, max(round(min(needed, 2 * spent)), _FIRST))
        if sweeps <= 0:
            break
        # Two rounds check each other, and the second has better samples to fit its path to.
        most = longest if narrow or small or tolerance else min(budget * 9 // 20, longest)
        sweeps = min(sweeps, most)
        reading, spent = rest(sweeps), spent + sweeps
        readings += [reading] if narrow else []
    more = [*hidden_modes(routes.missed), *over_budget(verdict.sd, tolerance, spent)]
    if spent < _SHORT and any(each.variance >= WEAK for each in pooled) and not verdict.warnings:
        more = more or [Alarm(collapsed(LIVE).text)]
    return verdict._replace(warnings=verdict.warnings + more)


def _checked(reading: Reading, check: Reading, side: int, rounding: float) -> Verdict:
    """Report one reading. A check that is higher, or lower if `side` is −1, counts against it."""
    log_z, sd, warnings = verdict = _weighed([reading], rounding)
    gap = check.log_z - log_z
    allowed = 3 * math.hypot(sd, _weighed([check], rounding).sd) + 0.02
    surely_low = check.floor > log_z + 3 * sd
    if surely_low or gap > min(allowed, 3 * sd + ALARM) or side * gap > allowed:
        return Verdict(log_z, math.hypot(sd, gap), [*warnings, disagreement(check.name, gap)])
    return verdict


def _weighed(readings: list[Reading], rounding: float) -> Verdict:
    """Weigh readings as the filter would, so that those which fall low are outvoted."""
    readings = sorted(readings, key=lambda reading: -reading.sweeps)
    floor = max(reading.floor for reading in readings)
    if min(reading.variance for reading in readings) >= WEAK:
        readings = [_pooled(readings)]
    outcome = Outcome(Belief((LIVE,), np.zeros(1), np.full((1, 1), 2 * DIFFUSE)))
    for name, value, variance, _, bound in readings:
        outcome.take_in(findings(name, LIVE, value, variance, bound, outcome.belief), name)
    outcome.drop_outvoted()
    (log_z, sd), warnings = mean_and_sd(outcome.belief, LIVE, rounding), outcome.warnings(LIVE)
    if floor > log_z + 2 * sd + 1e-3 and not warnings:
        return Verdict(
            floor, math.hypot(sd, floor - log_z), [disagreement("search", floor - log_z)]
        )
    return Verdict(log_z, sd, warnings)


def _pooled(readings: list[Reading]) -> Reading:
    """Average weak readings as estimates of Z, for which each is unbiased, and not of log Z."""
    _, log_z, variance, sweeps, _ = map(np.array, zip(*readings, strict=True))
    parts = log_z + np.log(sweeps / sweeps.sum())
    pooled = float(np.square(shares(parts)) @ variance)
    return Reading("pooled", float(log_sum_exp(parts)), max(pooled, variance.min()), sweeps.sum())
