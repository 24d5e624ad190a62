"""The samplers of logz, which any observer gets by naming their kind."""

from collections.abc import Collection

from logz.models.backend import Backend
from logz.samplers import plan
from logz.samplers.base import Sampler
from logz.samplers.data import Parameters, Scores
from logz.samplers.levels import Levels
from logz.samplers.probe import Probe
from logz.samplers.record import Fields
from logz.samplers.tempering import Tempering
from logz.samplers.trajectory import Gap, Trajectory

_CLASSES: tuple[type[Sampler], ...] = Trajectory, Gap, Levels, Probe, Tempering, Scores, Parameters
FIELDS: dict[str, Fields] = {cls.kind: cls.fields for cls in _CLASSES}
# The routes of the plan that each kind of sampler takes its sweeps from.
ROUTES = {
    Trajectory.kind: [plan.TRAJECTORY],
    Gap.kind: [plan.GAP],
    Levels.kind: [plan.LIVE, plan.AVERAGED],
}


def built_in(
    kinds: Collection[str], backend: Backend, scores: Scores, borrowed: bool = False
) -> list[Sampler]:
    """Return the samplers of these kinds, and those that they build on, in the order of running."""
    trajectory = gap = probe = None
    if not {Trajectory.kind, Gap.kind, Probe.kind}.isdisjoint(kinds):
        trajectory = Trajectory(backend, borrowed)
        gap = Gap(trajectory) if Gap.kind in kinds else None
    levels = Levels(backend, trajectory, gap) if Levels.kind in kinds else None
    if trajectory and Probe.kind in kinds:
        probe = Probe(trajectory, levels)
    alone = [
        each for each in (scores, Parameters(backend), Tempering(backend)) if each.kind in kinds
    ]
    return [*alone, *filter(None, (trajectory, probe, gap, levels))]
