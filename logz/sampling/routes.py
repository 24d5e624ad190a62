"""Routes: frozen ways to estimate Z without bias, each run of which is independent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from logz.checks import within
from logz.models.search import Proposal, Summation
from logz.numerics.weights import normalised
from logz.sampling.schedule import Profile, Schedule
from logz.sampling.smc import Particles

_FEWEST, _MOST = 32, 2048  # particles of one run; the most is times the back end's breadth
_ENOUGH, _FEWEST_STEPS = 4, 64  # steps for each unit of squared length, and in any case
_BRIEF = 6  # steps for each unit of length, where a path needs many particles to be quick
_FROZEN = 8  # times the variance that a length gives; slow mixing alone makes that 2 to 5
_MOST_SUMMED = 200_000  # draws in one sum over a narrow layer, which keeps every state


class Run(NamedTuple):
    """An estimate of log Z, with the weighted samples behind it.

    Attributes
    ----------
    particles : Particles
    variance : float
        The relative variance of the estimate of Z.
    sweeps : float
    profile : Profile or None
        The lengths that it measured along its path.
    modes : ndarray or None
        The best states of a sum over a narrow layer.
    lower_bound : float
        On log Z.
    """

    particles: Particles
    variance: float
    sweeps: float
    profile: Profile | None = None
    modes: np.ndarray | None = None
    lower_bound: float = -math.inf

    @property
    def log_z(self) -> float:
        """The estimate."""
        return self.particles.log_z

    def reweighted(self, log_factors: np.ndarray) -> "Run":
        """Return its estimate for the density times these factors, one for each particle."""
        own, new = self.particles, self.particles.reweighted(log_factors)
        if self.profile:  # it is one system, whose ancestry gives the variance
            return self._replace(particles=new, variance=new.variance)
        added = np.square(normalised(new.log_weights) - normalised(own.log_weights)).sum()
        return self._replace(particles=new, variance=self.variance + float(added))


class Route(ABC):
    """A way to a model's log Z."""

    @property
    @abstractmethod
    def most_sweeps(self) -> float:
        """The sweeps past which two runs do better than one."""

    @abstractmethod
    def run(self, sweeps: float, rng: np.random.Generator) -> Run:
        """Estimate log Z in about so many sweeps of one chain."""


@dataclass(frozen=True)
class Annealing(Route):
    """SMC from a reference along a path, with steps as a schedule spaces them.

    More particles give a steadier variance, and more steps less of it, so both grow as the square
    root of the sweeps, counted over all the `replicas`. Once a particle's log weight has a variance
    well under 1, further steps gain no more than further particles, and the rest goes to those. A
    path whose calls are costly gets its `Path.batch` of particles as soon as that leaves each
    step's weights fairly even.
    """

    proposal: Proposal
    schedule: Schedule
    breadth: int
    replicas: int = 1

    @property
    def most_sweeps(self) -> float:
        return _MOST * self.breadth * self._enough_steps

    @property
    def _enough_steps(self) -> float:
        return max(_ENOUGH * self.schedule.length**2, _FEWEST_STEPS)

    def run(self, sweeps: float, rng: np.random.Generator) -> Run:
        (_, log_z, draw), path = self.proposal
        balanced = math.sqrt(sweeps * self.breadth / self.replicas) / 2.5
        count = max(balanced, sweeps / self._enough_steps)
        brief = _BRIEF * min(max(self.schedule.length, _BRIEF), _BRIEF**2)
        count = within(max(count, min(path.batch, sweeps / brief)), _FEWEST, _MOST * self.breadth)
        particles, steps = Particles(draw(count, rng), log_z), max(round(sweeps / count), 2)
        profile = particles.anneal(path, self.schedule.positions(steps), rng)
        return Run(particles, particles.variance, sweeps, profile)

    def for_replicas(self, count: int, earlier: Run) -> Self:
        """Return the route for so many runs that are to be pooled, given an earlier estimate.

        If the path's length explains that variance, the chains mix, and the runs gain most from
        the fewer particles and longer anneals of one system that they share. Otherwise modes
        are frozen, which only more particles can weigh.
        """
        mixes = earlier.variance * earlier.sweeps < _FROZEN * self.schedule.length**2
        return replace(self, replicas=count) if mixes else self

    def respaced(self, runs: Sequence[Run]) -> Self:
        """Return the route with the schedule that these runs of it have measured."""
        return replace(self, schedule=Schedule.measured([r.profile for r in runs if r.profile]))


@dataclass(frozen=True)
class Summing(Route):
    """A sum over the states of a narrow layer."""

    summation: Summation

    @property
    def most_sweeps(self) -> float:
        return _MOST_SUMMED

    def run(self, sweeps: float, rng: np.random.Generator) -> Run:
        draws = round(min(sweeps, _MOST_SUMMED))
        found = self.summation(draws, within(draws / _FEWEST_STEPS, 256, _MOST), rng)
        particles = Particles(found.states, found.log_z)
        return Run(particles, found.variance, draws, None, found.modes, found.lower_bound)
