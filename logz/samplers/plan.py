"""The plan: how many sweeps each route gets, from what its variance has cost so far.

It is the one place where estimates steer the default tracking, and it reads variances alone. Each
record says how many sweeps it was given.
"""

import math
from typing import Any

from logz.checks import unpack
from logz.models.target import Target

TRAJECTORY, GAP, LIVE, AVERAGED = ROUTES = "trajectory", "gap", "live", "averaged"
PERIOD = 500  # updates; the trajectory's sweeps are counted for so many
LEAST = 5_000  # sweeps of a route: enough to learn its cost, and to check the others
_TOLERANCE = 0.01  # nats; below this, sampling error is lost in that of any validation set
_BUDGET, _NARROW_BUDGET = 290_000, 70_000  # sweeps of one refinement, with the trajectory to it
_ROUGH, _STRETCH = 0.23, 1.5  # an sd that would blur the choice of model stretches the budget
_ASKED_BUDGET = 20_000_000  # the same, where the user has set a tolerance
_PORTIONS = 40
_RESERVOIR = 0.25  # of the budget, to keep particles that training borrows well mixed
_MEMORY = 0.5  # per refinement; models get harder as they learn, so old costs soon mislead


class Plan:
    """Shares out sweeps until both models' sd should be within a tolerance, or none are left."""

    def __init__(
        self, model: Target, routes: set[str], tolerance: float | None, budget: int | None
    ) -> None:
        usual = _NARROW_BUDGET if model.narrow else _BUDGET * model.breadth
        self.budget = budget or (
            _ASKED_BUDGET * model.breadth if tolerance else round(usual * _STRETCH)
        )
        self._usual = self.budget if budget or tolerance else usual
        self.asked, self.tolerance = tolerance, tolerance or _TOLERANCE
        self.costs = dict.fromkeys([route for route in ROUTES if route in routes], 0.0)
        self.sweeps = dict.fromkeys(self.costs, LEAST)
        self.rugged = 0.0  # as the search reports it at each refinement, before `revise`
        # Training that learns from the particles moves mass to where they are not.
        self.lent = False
        # If its chains are their copies, the trajectory and the gap are biased at any cost.
        self.borrowed = False

    def learn(self, route: str, variance: float, sweeps: float) -> None:
        """Take in the variance that some sweeps of a route gave.

        Past 1 it shows only a least cost, or else the route that was starved would look cheapest.
        """
        cost, memory = min(variance, 1.0) * sweeps, _MEMORY if variance < 1 else 1.0
        self.costs[route] = max(cost, memory * self.costs[route] + (1 - memory) * cost)

    def goal(self, spent: int) -> tuple[float, int]:
        """Return the sd that is worth more than so many sweeps, and how many more it may have."""
        if spent + LEAST <= self._usual:
            return self.tolerance, self._usual - spent
        return max(self.tolerance, _ROUGH), self.budget - spent

    def revise(self) -> None:
        """Give each portion to the route where it lowers the variances by the largest factor."""
        sweeps = dict.fromkeys(self.costs, LEAST)
        if AVERAGED in sweeps:  # no variance shows a mode that has yet to be found
            room = min(self._usual, _BUDGET) - 2 * LEAST
            for route, share in (AVERAGED, max(self.rugged, self.lent)), (LIVE, self.rugged):
                sweeps[route] = max(round(share / 2 * room), LEAST)
        if self.borrowed:
            sweeps[TRAJECTORY] = max(round(_RESERVOIR * min(self._usual, _BUDGET)), LEAST)
        while True:
            goal, left = self.goal(sum(sweeps.values()))
            if left < LEAST or max(self._variances(sweeps)) <= goal**2:
                break
            portion = min(max(sum(sweeps.values()), _BUDGET) // _PORTIONS, left)
            trials = [sweeps | {route: sweeps[route] + portion} for route in sweeps]
            sweeps = min(trials, key=self._loss)
        self.sweeps = sweeps

    def _loss(self, sweeps: dict[str, int]) -> float:
        """Count the averaged model twice, since it is mostly the one that is recommended."""
        averaged, live = self._variances(sweeps)
        return averaged**2 * live

    def _variances(self, sweeps: dict[str, int]) -> tuple[float, float]:
        """Return where the filter's variances would settle, for the averaged and the live model."""
        useful = sweeps.keys() - ({TRAJECTORY, GAP} if self.borrowed else set())
        drift, gap, live, averaged = (
            self.costs[route] / sweeps[route] + 1e-12 if route in useful else 1e3
            for route in ROUTES
        )
        noise = _combined(averaged, live + gap)
        settled = 2 * noise / (1 + math.sqrt(1 + 4 * noise / drift))
        return settled, _combined(live, gap + _combined(settled + drift, averaged))

    def state(self) -> dict[str, Any]:
        """Return the costs, and the sweeps that follow from them."""
        return {"costs": self.costs, "sweeps": self.sweeps}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.costs, self.sweeps = unpack(state, "the plan", "costs", "sweeps")


def _combined(one: float, other: float) -> float:
    return one * other / (one + other)
