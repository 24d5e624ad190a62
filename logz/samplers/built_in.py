"""The samplers of logz, which any observer gets by naming their kind."""

from collections.abc import Collection

from logz.models.target import Target
from logz.samplers import plan
from logz.samplers.average import Average
from logz.samplers.base import Sampler
from logz.samplers.data import Parameters, Scores
from logz.samplers.islands.link import Link
from logz.samplers.islands.population import Population
from logz.samplers.islands.scout import Scout
from logz.samplers.levels import Levels
from logz.samplers.probe import Probe
from logz.samplers.record import Fields
from logz.samplers.tempering import Tempering
from logz.samplers.trajectory import Gap, Trajectory

_CLASSES: tuple[type[Sampler], ...] = (
    *(Trajectory, Gap, Levels, Probe, Tempering, Scores, Parameters),
    *(Population, Link, Scout),
)
FIELDS: dict[str, Fields] = {cls.kind: cls.fields for cls in _CLASSES}


def plan_for(
    kinds: Collection[str], model: Target, tolerance: float | None, budget: int | None
) -> plan.Plan | None:
    """Return the plan that the samplers of these kinds share, if they need one."""
    routes = {plan.TRAJECTORY, plan.GAP} if Gap.kind in kinds else {plan.TRAJECTORY} & {*kinds}
    routes |= {plan.LIVE, plan.AVERAGED} if Levels.kind in kinds else set()
    return plan.Plan(model, routes, tolerance, budget) if routes else None


def built_in(
    kinds: Collection[str], average: Average, scores: Scores, planned: plan.Plan | None
) -> list[Sampler]:
    """Return the samplers of these kinds, and those that they build on, in the order of running."""
    trajectory = gap = levels = None
    if planned:
        trajectory = Trajectory(average, planned) if plan.TRAJECTORY in planned.sweeps else None
        gap = Gap(trajectory) if trajectory and Gap.kind in kinds else None
        levels = Levels(planned, trajectory, gap) if Levels.kind in kinds else None
    on_islands = {Population.kind, Link.kind} | (set() if trajectory else {Probe.kind})
    population = None if on_islands.isdisjoint(kinds) else Population(average)
    link = Link(population) if population and Link.kind in kinds else None
    scout = Scout(population, link) if Scout.kind in kinds else None
    follower = trajectory or population
    probe = Probe(follower, levels or scout) if follower and Probe.kind in kinds else None
    plain = [each for each in (scores, Parameters(), Tempering()) if each.kind in kinds]
    others = trajectory, population, probe, gap, levels, link, scout
    return [*plain, *filter(None, others)]
