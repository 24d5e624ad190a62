"""An energy as the samplers work on it, and the path to it."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from logz.diagnostics import InputError
from logz.models.base import Model, Reference
from logz.models.energy.function import Function
from logz.models.energy.moves import LEAPS, MOST_DENSE, Points, accepts, spread_of
from logz.models.energy.references import Fitted
from logz.models.energy.spaces import LARGEST, Reals
from logz.models.energy.tails import faults, no_finite_z
from logz.models.energy.tuning import Tuning, tuned
from logz.models.paths import Chains, TemperedPath, geometric

_FEWEST_CHAINS, _CHAINS_PER_COORDINATE = 96, 3  # of the pilot; a dense frame needs the second
_ROWS = 1024  # that a reference is fitted to
_UNLIKELY = 10.0  # nats, below the range of the pilot's log q
_AROUND = 3.0  # times the samples' distance from their centre, out to which no energy may be NaN


class CompiledEnergy(Model):
    """``q^β`` in the coordinates of its space, where it includes the Jacobian.

    Its move is tuned on first use, by chains that start from the `rows`. They have a seed of their
    own, so the move is a function of the model alone, and a tracker has nothing of it to save.
    """

    def __init__(self, function: Function, rows: np.ndarray, beta: float = 1.0) -> None:
        self.function, self.space, self.rows, self.beta = function, function.space, rows, beta
        self.levels, self._checked = self.space.levels, False

    def parameters(self) -> dict[str, np.ndarray]:
        return self.function.parameters

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        return type(self)(self.function.with_parameters(parameters), self.rows, self.beta)

    def interpolate(self, other: Self, fraction: float) -> Self:
        """Go in a straight line, which leaves a constant tensor exactly as it is."""
        own, goal = self.parameters(), other.parameters()
        return self.rebuild({n: each + fraction * (goal[n] - each) for n, each in own.items()})

    def evaluate(self, states: np.ndarray, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return log q, which is −inf where the energy overflows, and its gradient if `wanted`."""
        rows, slopes, log_jacobian, its_gradient = self.space.rows_of(states)
        log_q, gradient = self.function.evaluate(rows, wanted)
        log_q = np.multiply(self.beta, log_q, np.full(len(rows), -np.inf), where=log_q > -np.inf)
        return log_q + log_jacobian, self.beta * gradient * slopes + its_gradient

    def points(self, states: np.ndarray, powers: Any = 1.0) -> Points:
        """Return states as a move takes them. Each may have a further power of the density."""
        log_q, gradient = self.evaluate(states)
        return Points(states, powers * log_q, (powers * gradient.T).T)

    def log_q(self, states: np.ndarray) -> np.ndarray:
        return np.maximum(self.evaluate(states, False)[0], -LARGEST)

    @cached_property
    def tuning(self) -> Tuning:
        """The outcome of the pilot of its move."""
        rng, space = np.random.default_rng(0), self.space
        dense = not space.levels and space.width <= MOST_DENSE
        count = max(_FEWEST_CHAINS, _CHAINS_PER_COORDINATE * space.width if dense else 0)
        starts = rng.choice(self.rows, count) if len(self.rows) else space.first_states(count, rng)
        allowed = self.log_q(starts) > -LARGEST
        if not allowed.any():
            starts = space.scattered(starts / (1 if space.levels else 30), _ROWS, rng)
            allowed = self.log_q(starts) > -LARGEST
        if not allowed.any():
            self.function.checked_log_q(space.rows_of(starts)[0])
            raise InputError(
                "The energy is +inf at every state that was tried. Give rows where it is finite, "
                "or give logz.Energy the bounds of its states."
            )
        starts = np.resize(starts[allowed], (count, space.width))
        return tuned(self.points, self.points(starts), space.first_move(starts), rng)

    def check(self) -> None:
        """Refuse a function that has changed, has no finite Z, or is NaN around its samples."""
        self.function.check_unchanged()
        if self._checked:
            return
        space, states = self.space, self.tuning.points.states
        if isinstance(space, Reals):
            if reason := next(faults(self.function, space, self.beta, self.tuning), None):
                raise InputError(no_finite_z(reason))
            centre, factors = np.median(states, axis=0), np.linspace(1, _AROUND, 8)[:, None, None]
            states = np.vstack(centre + factors * (states - centre))
        else:
            states = space.first_states(_FEWEST_CHAINS, np.random.default_rng(0))
        self.function.checked_log_q(space.rows_of(np.concatenate([self.rows[:_ROWS], states]))[0])
        self._checked = True

    def plausible(self, log_q: np.ndarray) -> np.ndarray:
        """Say which of these values are not far below those of the pilot's chains."""
        usual = self.tuning.points.log_q
        return log_q > np.median(usual) - 4 * spread_of(usual) - _UNLIKELY

    def plausible_rows(self) -> np.ndarray:
        """Return some of the rows, but none that the model all but rules out."""
        rows = np.random.default_rng(0).permutation(len(self.rows))[:_ROWS]
        return self.rows[rows][self.plausible(self.log_q(self.rows[rows]))]

    def sweep(self, states: np.ndarray, rng: np.random.Generator, sweeps: int) -> np.ndarray:
        """Return the states after moves of so many evaluations in all."""
        points, tuning = self.points(states), self.tuning
        for done in range(0, sweeps, LEAPS):
            steps = tuning.drawn_steps(len(states), rng)
            points = tuning.move(self.points, points, steps, min(sweeps - done, LEAPS), rng)
        return points.states

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.sweep(states, rng, LEAPS)

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Fit one component to its own rows and to the pilot's chains."""
        states = np.concatenate([self.tuning.points.states, self.plausible_rows()])
        return self.space.broad(states).as_reference()


class GradientPath(TemperedPath):
    """The geometric path to an energy, from a reference or from another energy.

    The chains cache both ends' log q and gradient. Curvature is linear along the path, so the step
    size goes as ``ε_t⁻² = (1 − t) ε_0⁻² + t ε_1⁻²``. From a reference, each move also offers the
    chain a fresh draw of that, by which it can pass between modes.
    """

    stride = least_stride = LEAPS
    batch = 512
    doomed = 0.1  # slow steps would save the far tail of a reference, at more than its worth

    def __init__(self, start: Fitted | CompiledEnergy, end: CompiledEnergy) -> None:
        self.start, self.end, self._tuning = start, end, end.tuning
        if isinstance(start, Fitted):
            self._first_steps = end.tuning.move.steps_for(start.precision)

    def place(self, states: np.ndarray) -> Chains:
        return Chains(states, (*self.start.evaluate(states), *self.end.evaluate(states)))

    def log_q(self, chains: Chains, positions: Any) -> np.ndarray:
        return geometric(chains.cache[0], chains.cache[2], positions)

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        start, end = np.maximum(chains.cache[::2], -LARGEST)
        return (after - before) * (end - start), chains

    def move(
        self, chains: Chains, position: Any, rng: np.random.Generator, leaps: int = LEAPS
    ) -> Chains:
        count, t = len(chains.states), np.reshape(position, (-1, 1))
        target = partial(self._target, position)
        points, steps = self._points(chains, position), self._tuning.drawn_steps(count, rng)
        if isinstance(self.start, Fitted):
            first = self._first_steps * rng.uniform(0.6, 1, (count, 1))
            steps = ((1 - t) / first**2 + t / steps**2) ** -0.5
            offered = target(self.start.draw(count, rng))
            with np.errstate(invalid="ignore"):  # from one forbidden state to another
                gain = offered.log_q - offered.cache[0] - (points.log_q - points.cache[0])
            points = points.after(offered, accepts(gain, rng))
        points = self._tuning.move(target, points, steps, leaps, rng)
        return Chains(points.states, points.cache)

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Take several positions at once, and then one move with a leap for each."""
        log_weights = np.zeros(len(chains.states))
        for first in range(0, len(positions) - 1, LEAPS):
            block = positions[first : first + LEAPS + 1]
            log_weights += self.reweight(chains, block[0], block[-1])[0]
            chains = self.move(chains, block[-1], rng, len(block) - 1)
        log_weights[chains.cache[2] == -np.inf] = -np.inf
        return chains, log_weights

    def _target(self, position: Any, states: np.ndarray) -> Points:
        return self._points(self.place(states), position)

    def _points(self, chains: Chains, position: Any) -> Points:
        t = np.reshape(position, (-1, 1))
        gradient = (1 - t) * chains.cache[1] + t * chains.cache[3]
        return Points(chains.states, self.log_q(chains, position), gradient, chains.cache)
