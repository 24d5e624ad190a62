"""Continue the estimator's replicas along β, from an anchor temperature to others.

Each replica goes on by the same SMC, so it stays independent and its Z stays unbiased. At each β
that is wanted it may pause, and average the energy and its square over further moves.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from logz.checks import number, within
from logz.diagnostics import InputError, option
from logz.models.base import Model
from logz.models.families import AnyModel, family_of
from logz.models.powers import Powers
from logz.sampling.pooling import mean_of
from logz.sampling.regions import SAMPLES
from logz.sampling.rounds import Estimator, Round
from logz.sampling.routes import Run
from logz.sampling.runners import Runner
from logz.sampling.schedule import Profile, Schedule
from logz.sampling.smc import Particles

CALM = 0.3  # nats; replicas that scatter by less are sound, even if they fail further on
_MOST_BETA = 1000
_AT_ANCHOR, _PAUSING = 0.1, 0.65  # shares of a round's time, and the rest travels
_FEWEST, _MOST = 32, 2048  # particles of a replica
_ENOUGH, _MOVES = 4, 32  # steps for each unit of squared length, and a particle's fewest moves
_LEAST_ROUND = 250  # sweeps at the anchor
_WEIGHINGS = 64  # on the way, at least
_LOOKS = 8  # at the energy, in one stride of the path


def checked_beta(beta: Any, name: str, model: AnyModel) -> float:
    """Return an inverse temperature at which this model has a distribution."""
    if (beta := number(beta, name)) > _MOST_BETA:
        raise InputError(f"{option(name)} can be at most {_MOST_BETA:,}, not {beta:g}.")
    if family_of(model).bounded:
        raise InputError(
            f"A {type(model).__name__} has only a bound on the probability of a row, so it cannot "
            f"be tempered by {option(name)}."
        )
    if beta == 0 and not family_of(model).undirected(model).levels:
        raise InputError("At β = 0, real-valued units have no finite Z. Use a β above 0.")
    return beta


class Onward(Estimator):
    """An estimator of the model at the `anchor`, whose replicas end at the last of the `betas`.

    These lead away from the anchor, on one side of it.

    Attributes
    ----------
    model : Model
        The one at the anchor, which `round` is to be given.
    pauses : ndarray or None
        The share of the pausing that each β gets; None for no pauses.
    stops : list of list of Run
        For every replica so far, its estimate at each β. In place of states, the particles have
        their mean energy, its mean square, and the number of evaluations in those means.
    anchored : bool
        Whether the latest round had weighed all the heavy modes at the anchor, and alike in each
        replica.
    """

    def __init__(
        self,
        powers: Powers,
        anchor: float,
        betas: Sequence[float],
        rows: np.ndarray,
        runner: Runner,
        rng: np.random.Generator,
        pausing: bool,
    ) -> None:
        search, self.model = powers.search(anchor, rows, rng)
        super().__init__(search, runner)
        # The path's slope is the energy, which rounding would spoil if the ends were close.
        far = betas[-1]
        end = min(far, 0.8 * anchor) if far < anchor else max(far, 1.25 * anchor) or 1.0
        self._path, self._span = powers.path(powers.at(anchor), powers.at(end)), end - anchor
        self._positions = (np.array([anchor, *betas]) - anchor) / self._span
        self._cheaper = powers.slowdown(far) if anchor == powers.anchor(anchor) else 1.0
        self._schedule, self._hints = Schedule.first(), rows[:0]
        self.pauses = np.full(len(betas), 1 / len(betas)) if pausing else None
        self.stops: list[list[Run]] = []
        self.anchored, self._crowded = True, False  # whether it has ever had too many modes

    def round(
        self,
        model: Model,
        sweeps: float,
        hints: np.ndarray,
        replicas: tuple[int, int] = (1, 1),
        again: bool = False,
    ) -> Round:
        reach, pausing = self._positions[-1], _PAUSING * (self.pauses is not None)
        if not reach:
            first, pausing = 1 - pausing / 2, pausing / 2
        else:
            first, pausing = (0.5, pausing / 2) if self._crowded else (_AT_ANCHOR, pausing)
        effort = max(first * sweeps * self._cheaper, _LEAST_ROUND)
        found = super().round(model, effort, self._hints, replicas, again)
        self.anchored = found.complete and found.scatter < CALM
        self._crowded |= not found.complete
        self._hints = mean_of(found.replicas).particles.resampled(SAMPLES, self.rng).states

        each, travelling = sweeps / len(found.replicas), 1 - first - pausing
        enough = _ENOUGH * self._schedule.length**2 / travelling if reach else 0
        count = within(max(math.sqrt(each) / 2, each / max(enough, _MOVES)), _FEWEST, _MOST)
        steps = max(round(travelling * each / count), 2)
        grid = reach * self._schedule.positions(steps)
        # Each stop starts SMC anew, and it would look at the weights as often as on a whole path.
        self._path.least_stride = within(steps / _WEIGHINGS, 1, self._path.stride)
        runs = [self._go(run, count, grid, pausing * each / count, each) for run in found.replicas]
        found = found._replace(replicas=runs, route=None)
        if not reach:
            return found
        self._schedule = Schedule.measured([run.profile for run in runs if run.profile])
        return found._replace(lower_bound=-math.inf)

    def _go(self, start: Run, count: int, grid: np.ndarray, pausing: float, sweeps: float) -> Run:
        """Anneal `count` of a replica's particles along the grid, with `pausing` more moves."""
        particles, profiles, stops = start.particles.resampled(count, self.rng), [], []
        for place, (last, here) in enumerate(pairwise(self._positions)):
            if here > last:
                positions = np.concatenate([[last], grid[(last < grid) & (grid < here)], [here]])
                profiles.append(particles.anneal(self._path, positions, self.rng))
            variance = start.variance + particles.variance
            if self.pauses is not None:
                moments = self._pause(particles, here, pausing * self.pauses[place])
                seen = particles.log_z, particles.log_weights, particles.ancestors
                stops.append(Run(Particles(moments, *seen), variance, sweeps))
        self.stops.append(stops)
        if not profiles:
            return Run(particles, variance, sweeps)
        ends, squares = map(np.concatenate, zip(*profiles, strict=True))
        return Run(particles, variance, sweeps, Profile(ends / self._positions[-1], squares))

    def _pause(self, particles: Particles, position: float, moves: float) -> np.ndarray:
        """Run MCMC at one β, which keeps the weights valid; return the particles' moments."""
        path, stride = self._path, max(self._path.stride // _LOOKS, 1)
        chains, sums = path.place(particles.states), np.zeros((len(particles.states), 2))
        for _ in range(looks := max(round(moves / stride), 1)):
            chains = path.advance(chains, np.full(stride + 1, position), self.rng)[0]
            energies = -path.reweight(chains, 0.0, 1.0)[0] / self._span
            sums += np.column_stack([energies, energies**2])
        particles.states = chains.states
        return np.column_stack([sums / looks, np.full(len(sums), looks)])
