"""The plan: how many sweeps each route of the default tracking gets.

A route's variance is about its cost over its sweeps. The planner learns the costs from the records,
and the samplers read their sweeps from the context. It is the one place where results steer the
sampling, and it reads variances alone.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any

from logz.checks import unpack
from logz.models.backend import Backend
from logz.samplers.record import SUFFIXES
from logz.sampling.convergence import FIRST

TRAJECTORY, GAP, LIVE, AVERAGED = ROUTES = "trajectory", "gap", "live", "averaged"
PERIOD = 500  # updates; the trajectory's sweeps are counted for so many
LEAST = 5_000  # sweeps of a route: enough to learn its cost, and to check the others
_TOLERANCE = 0.01  # nats; below this, sampling error is lost in that of any validation set
_BUDGET, _NARROW_BUDGET = 290_000, 70_000  # sweeps of one refinement, with the trajectory to it
_ROUGH, _STRETCH = 0.27, 1.5  # an sd that would blur the choice of model stretches the budget
_BELIEVED = 0.5 / 3  # the sd at which a tuned run's curve is within half a nat
_ASKED_BUDGET = 20_000_000  # the same, where the user has set a tolerance
_ROUND = 2_000_000  # the most sweeps between two looks at the sd
_PORTIONS = 40
_RESERVOIR = 0.25  # of the budget, to keep particles that training borrows well mixed
_MEMORY = 0.5  # per refinement; models get harder as they learn, so old costs soon mislead


class Planner:
    """Shares out sweeps until both models' sd should be within a tolerance, or none are left.

    Training that learns from the trajectory's particles, which are then `lent`, moves mass to where
    they are not. If its chains are their copies, they are `borrowed`, and the trajectory and the
    gap are biased at any cost.

    A model whose sd proves rough gets more sweeps than were planned, up to `affordable` in all.

    Attributes
    ----------
    sweeps : mapping
        Of each route, for the next refinement.
    budget : int
        The most sweeps of one refinement.
    asked : float or None
        The user's tolerance.
    """

    def __init__(
        self,
        backend: Backend,
        routes: Collection[str],
        tolerance: float | None,
        budget: int | None,
        lent: bool = False,
        borrowed: bool = False,
        affordable: int = 0,
    ) -> None:
        usual = (
            _NARROW_BUDGET if backend.narrow else round(_BUDGET * backend.breadth * backend.effort)
        )
        self._planned = budget or (
            _ASKED_BUDGET * backend.breadth if tolerance else round(usual * _STRETCH)
        )
        self._usual = self._planned if budget or tolerance else usual
        self.budget = self._planned if budget or tolerance else max(self._planned, affordable)
        self._rough = min(_BELIEVED / min(backend.effort, 1), _ROUGH) if affordable else _ROUGH
        self.asked, self._tolerance = tolerance, tolerance or _TOLERANCE
        self._round, self._lent, self._borrowed = _ROUND * backend.breadth, lent, borrowed
        self._first = FIRST * backend.breadth
        self._costs = dict.fromkeys([route for route in ROUTES if route in routes], 0.0)
        self.sweeps: Mapping[str, int] = dict.fromkeys(self._costs, LEAST)
        self._moves = [0.0, 0.0, 0.0]  # since the last refinement: variance, sweeps and updates

    def note_move(self, move: Mapping[str, Any]) -> None:
        """Take in a record of the trajectory."""
        for number, field in enumerate(("variance", "sweeps", "updates")):
            self._moves[number] += move[field]

    def more(self, level: Mapping[str, Any], sds: Mapping[str, float]) -> dict[str, int]:
        """Return further sweeps for the models whose sd is above the goal, if any are left."""
        spent = {model: level[f"sweeps{suffix}"] for model, suffix in SUFFIXES.items()}
        goal, left = self._goal(sum({**self.sweeps, **spent}.values()), self.budget)
        left = min(left, self._round)
        # Precisions add up, and a level's grows in proportion to its sweeps.
        costs = {m: min(level[f"variance{s}"], 1) * spent[m] for m, s in SUFFIXES.items()}
        wanted = {
            model: 1 + cost * (goal**-2 - sds[model] ** -2)
            for model, cost in costs.items()
            if sds.get(model, 0) > goal
        }
        if not wanted or left < LEAST:
            return {}
        if self.asked:
            # One heavy weight makes the need look greater than it is, so a round at most doubles
            # the sweeps. One that added under half would be mostly pilot.
            wanted = {m: min(each, max(spent[m], self._first)) for m, each in wanted.items()}
            ample = {m: max(each, spent[m] / 2) for m, each in wanted.items()}
            wanted = ample if sum(ample.values()) <= left else wanted
        # Where not all can be had, equal shares lower the variances by the largest factor.
        most = max(left - min(wanted.values()), left / 2) if len(wanted) > 1 else left
        return {model: max(round(min(each, most)), LEAST) for model, each in wanted.items()}

    def revise(self, record: Mapping[str, Mapping[str, Any]]) -> None:
        """Learn the costs from a finished refinement, and plan the next."""
        (variance, sweeps, updates), self._moves = self._moves, [0.0, 0.0, 0.0]
        if updates:
            self._learn(TRAJECTORY, variance, sweeps * (PERIOD / updates) ** 2)
        if gap := record.get("gap"):
            self._learn(GAP, gap["ancestry_variance"], gap["inflation"] * self.sweeps[GAP])
        if level := record.get("level"):
            for model, suffix in SUFFIXES.items():
                self._learn(model, level[f"variance{suffix}"], level[f"sweeps{suffix}"])
        self.sweeps = self._shared_out(level["ruggedness"] if level else 0.0)

    def _learn(self, route: str, variance: float, sweeps: float) -> None:
        """Update a cost. A variance above 1 shows only a least cost, so it never lowers one."""
        cost, memory = min(variance, 1.0) * sweeps, _MEMORY if variance < 1 else 1.0
        self._costs[route] = max(cost, memory * self._costs[route] + (1 - memory) * cost)

    def _goal(self, spent: int, most: int) -> tuple[float, int]:
        """Return the sd that is worth more than so many sweeps, and how many more it may have."""
        if spent + LEAST <= self._usual:
            return self._tolerance, self._usual - spent
        return max(self._tolerance, self._rough), most - spent

    def _shared_out(self, ruggedness: float) -> dict[str, int]:
        """Give each portion of the sweeps to the route where it lowers `_loss` most."""
        sweeps = dict.fromkeys(self._costs, LEAST)
        if AVERAGED in sweeps:  # no variance shows a mode that has yet to be found
            room = min(self._usual, _BUDGET) - 2 * LEAST
            for route, share in (AVERAGED, max(ruggedness, self._lent)), (LIVE, ruggedness):
                sweeps[route] = max(round(share / 2 * room), LEAST)
        if self._borrowed:
            sweeps[TRAJECTORY] = max(round(_RESERVOIR * min(self._usual, _BUDGET)), LEAST)
        while True:
            goal, left = self._goal(sum(sweeps.values()), self._planned)
            if left < LEAST or max(self._variances(sweeps)) <= goal**2:
                return sweeps
            portion = min(max(sum(sweeps.values()), _BUDGET) // _PORTIONS, left)
            trials = [sweeps | {route: sweeps[route] + portion} for route in sweeps]
            sweeps = min(trials, key=self._loss)

    def _loss(self, sweeps: dict[str, int]) -> float:
        """Multiply both models' variances. The averaged counts twice, since it mostly wins."""
        enough = (self.asked or 0) ** 2  # a lower variance is of no use to the user
        averaged, live = (max(each, enough) for each in self._variances(sweeps))
        return averaged**2 * live

    def _variances(self, sweeps: dict[str, int]) -> tuple[float, float]:
        """Return the filter's steady-state variances, for the averaged and the live model.

        A random walk of variance q a step, measured with variance r, settles at
        ``2 r / (1 + √(1 + 4 r / q))``.
        """
        useful = sweeps.keys() - ({TRAJECTORY, GAP} if self._borrowed else set())
        drift, gap, live, averaged = (
            self._costs[route] / sweeps[route] + 1e-12 if route in useful else 1e3
            for route in ROUTES
        )
        noise = _combined(averaged, live + gap)
        settled = 2 * noise / (1 + math.sqrt(1 + 4 * noise / drift))
        return settled, _combined(live, gap + _combined(settled + drift, averaged))

    def state(self) -> dict[str, Any]:
        """Return the costs, the sweeps that follow from them, and the totals of recent moves."""
        return {"costs": self._costs, "sweeps": dict(self.sweeps), "moves": self._moves}

    def restore(self, state: dict[str, Any]) -> None:
        self._costs, self.sweeps, self._moves = unpack(state, "the plan", *self.state())


def _combined(one: float, other: float) -> float:
    """Return the variance of the best linear combination of two independent estimates."""
    return one * other / (one + other)
