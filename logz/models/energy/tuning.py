"""The pilot of a move: chains that find the density's scale, and whose states count for nothing."""

from typing import Any, NamedTuple

import numpy as np

from logz.models.energy.moves import LEAPS, GradientMove, Points, Target, accepts, spread_of

_WINDOW, _MOST_WINDOWS = 6, 40  # iterations between two looks at whether the chains have settled
_SETTLED = np.log(2)  # the change in a log scale that still counts as none
_FARTHEST = 1e18  # a spread at which chains have surely run away
_LOST, _PER_COORDINATE = 30.0, 5.0  # nats below the highest chain, at which another is no sample
_SMOOTH, _WILD = 0.02, 100.0  # errors in the log Metropolis ratio


class Tuning(NamedTuple):
    """Chains, with a move and the step size that each has found for it."""

    points: Points
    move: GradientMove
    steps: np.ndarray

    def drawn_steps(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a column of step sizes. None depends on a state, so the move stays valid.

        They vary as the chains' own did. A few are far smaller, for where the density is narrow.
        """
        shrunk = np.minimum(rng.uniform(0.6, 1, (count, 1)), rng.uniform(0.01, 5, (count, 1)))
        return rng.choice(self.steps, (count, 1)) * shrunk

    def advanced(
        self,
        target: Target,
        iterations: int,
        rng: np.random.Generator,
        reshaping: bool = False,
        scales: Any = 1.0,
    ) -> "Tuning":
        """Move the chains, while each adapts its step until about three moves in four succeed."""
        points, move, steps = self
        for _ in range(iterations):
            tried = scales * steps[:, None] * rng.uniform(0.6, 1, (len(steps), 1))
            offered, log_ratios = move.propose(target, points, tried, LEAPS, rng)
            accepted = accepts(log_ratios, rng)
            move = move.reshaped(points, offered) if reshaping else move
            points = points.after(offered, accepted)
            cases = [abs(log_ratios) < _SMOOTH, accepted, log_ratios > -_WILD]
            steps = np.minimum(steps * np.select(cases, [1.6, 1.1, 0.6], 0.3), move.largest_step)
        return Tuning(points, move, steps)

    def replaced(self, lost: np.ndarray, rng: np.random.Generator) -> "Tuning":
        """Return the chains, with copies of the others in the place of the lost ones."""
        order = np.where(lost, rng.choice(np.flatnonzero(~lost), len(lost)), np.arange(len(lost)))
        states, log_q, gradient = (each[order] for each in self.points[:3])
        return Tuning(Points(states, log_q, gradient), self.move, self.steps[order])


def tuned(target: Target, points: Points, move: GradientMove, rng: np.random.Generator) -> Tuning:
    """Run chains until their log q has stopped rising, and their spread and steps are steady.

    Some may then be stuck far below the rest. They would mislead the move, the search and the tests
    of Z, so copies of the others take their place, and the pilot goes on.
    """
    tuning, before = Tuning(points, move, np.full(len(points.states), 0.3)), None
    for _ in range(_MOST_WINDOWS):
        tuning = tuning.advanced(target, _WINDOW, rng, reshaping=True)
        states, log_q = tuning.points[:2]
        scales = np.log([*spread_of(states.astype(float)), np.median(tuning.steps)])
        level, noise = np.median(log_q), 0.5 + min(spread_of(log_q), len(scales) ** 0.5) / 2
        if scales.max() > np.log(_FARTHEST):
            break
        if before and abs(scales - before[0]).max() < _SETTLED and level - before[1] < noise:
            if not (lost := log_q < log_q.max() - _LOST - _PER_COORDINATE * states.shape[1]).any():
                break
            tuning = tuning.replaced(lost, rng)
        before = scales, level
    return tuning
