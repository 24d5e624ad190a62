"""The sampling methods for one model: which routes each takes, and how it weighs their results."""

import math
from collections.abc import Sequence

from logz.estimators.routes import Routes
from logz.estimators.tolerance import over_budget
from logz.models.base import Model
from logz.numerics.progress import closing_in
from logz.sampling.doubts import collapsed, hidden_modes
from logz.sampling.pooling import UNLIKELY, WEAK, Pooled, Result, weighed
from logz.statespace.outcome import disagreement

DEFAULT_BUDGET = 2_000_000
_FIRST = 200_000  # sweeps before a tolerance may end the work, so that the search has had a chance
_SHORT = 25_000  # sweeps; with fewer, a weak replica that escapes a warning is often 2 sd low
_ROUND = 4_000_000  # the most sweeps of one replica; more would not fit its path any better


def forward(routes: Routes, budget: int) -> Pooled:
    """Run AIS, and check it against a replica."""
    check = routes.replica(budget // 8)
    return _checked(routes.ais(budget), check, +1, routes.backend.rounding)


def reverse(routes: Routes, budget: int) -> Pooled:
    """Run AIS backwards from the samples of a replica, and check it against that."""
    check = routes.replica(budget // 4)
    side = -1 if check.variance < WEAK else +1  # a weak check is expected to be lower
    return _checked(routes.ais(budget, reverse=True), check, side, routes.backend.rounding)


def combined(
    routes: Routes,
    budget: int,
    tolerance: float | None,
    checkpoints: Sequence[Model] = (),
    earlier: Sequence[Result] = (),
) -> Pooled:
    """Try each route, and give the rest of the budget to replicas, or to AIS if that did better.

    With a tolerance, the rounds grow until the sd is that small.
    """
    longest = _ROUND * routes.backend.breadth
    opening = min(budget, _FIRST * 4) if tolerance else budget
    results = [routes.trajectory(checkpoints, min(opening, longest) // 5)] if checkpoints else []
    narrow, rest = routes.backend.narrow, routes.replica
    small = not narrow and budget < _FIRST  # short anneals collapse, so it is split less
    parts = (4,) if small else (20, 10)
    pilots = [routes.replica(min(opening, longest) // share) for share in parts]
    if narrow:  # the sum for an easy model, whose states are many, loses to annealing
        results += [*pilots, routes.ais(min(opening, longest) // 10)]
        rest = rest if pilots[-1].variance < results[-1].variance / 2 else routes.ais
    spent = sum(each.sweeps for each in {*results, *pilots})
    while True:
        pooled = [] if narrow else [routes.replicas()]
        found = weighed([*results, *earlier, *pooled], routes.backend.rounding)
        closing_in(found.sd, tolerance)
        sweeps = budget - spent
        if tolerance:  # aim a little beyond, so that one more round is mostly enough
            needed = spent * (1.1 * (found.sd / tolerance) ** 2 - 1)
            done = found.sd <= tolerance and spent >= _FIRST
            sweeps = 0 if done else min(sweeps, max(round(min(needed, 2 * spent)), _FIRST))
        if sweeps <= 0:
            break
        # Two rounds check each other, and the second has better samples to fit its path to.
        most = longest if narrow or small or tolerance else min(budget * 9 // 20, longest)
        sweeps = min(sweeps, most)
        result, spent = rest(sweeps), spent + sweeps
        results += [result] if narrow else []
    more = [*hidden_modes(routes.missed), *over_budget(found.sd, tolerance, spent)]
    if spent < _SHORT and any(each.variance >= WEAK for each in pooled) and not found.warnings:
        more = more or [collapsed()]
    return found._replace(warnings=found.warnings + more)


def _checked(result: Result, check: Result, side: int, rounding: float) -> Pooled:
    """Report one result. A check that is higher, or lower if `side` is −1, counts against it."""
    log_z, sd, warnings = found = weighed([result], rounding)
    gap = check.log_z - log_z
    allowed = 3 * math.hypot(sd, weighed([check], rounding).sd) + 0.02
    surely_low = check.lower_bound > log_z + 3 * sd
    if surely_low or gap > min(allowed, 3 * sd + UNLIKELY) or side * gap > allowed:
        return Pooled(log_z, math.hypot(sd, gap), [*warnings, disagreement(check.name, gap)])
    return found
