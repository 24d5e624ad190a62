"""An energy's search for modes, and the reference that it fits to them."""

from functools import partial

import numpy as np

from logz.checks import within
from logz.models.energy.compiled import CompiledEnergy
from logz.models.energy.moves import Hamiltonian, Points, spread_of, times
from logz.models.energy.references import Fitted
from logz.models.energy.tuning import Tuning
from logz.models.search import Found, ModeSearch, Proposal, Summation

_HEATED, _SETTLING = 12, 6  # iterations of a chain: at a power of its own, and then at 1
_HOTTEST = 0.25  # such a power
_DEARER = 5  # times the work that a round allows a chain
_FEWEST_CHAINS, _MOST_CHAINS = 192, 1024
_GENERATIONS, _POPULATION, _PARENTS = 14, 32, 8  # that climb, and as many that descend
_HINTED = 2.0, 0.3  # times the weight of the search's states, which samples may get beside them
_BEARABLE, _PER_FACTOR = 2.0, 0.5  # nats a state, by which the samples may worsen the fit to those
_HELD_OUT = 4  # one of so many of the search's states judges the fits
_CLEARLY = 0.05  # nats a state, by which a fit must beat a simpler one


class EnergySearch(ModeSearch[CompiledEnergy]):
    """Runs chains from the rows and from far around, and fits a mixture to where they end."""

    def explore(
        self, model: CompiledEnergy, count: int, more: int, hints: np.ndarray, thorough: bool
    ) -> Found:
        model.check()
        rng, space, tuning = self.rng, model.space, model.tuning
        count = within(count / _DEARER, _FEWEST_CHAINS, _MOST_CHAINS) // 2
        known = np.concatenate([tuning.points.states, hints])
        near = rng.choice(self.rows if len(self.rows) else tuning.points.states, count)
        starts = np.concatenate([*self.cached_modes, near, space.scattered(known, count, rng)])
        # At first half of the chains are hot, to cross barriers.
        powers = np.minimum(_HOTTEST ** rng.uniform(-1, 1, len(starts)), 1)
        heated = partial(model.points, powers=powers)
        chains = Tuning(heated(starts), tuning.move, rng.choice(tuning.steps, len(starts)))
        chains = chains.advanced(heated, _HEATED, rng)
        chains = chains._replace(points=model.points(chains.points.states))
        points = chains.advanced(model.points, _SETTLING, rng).points
        ends = points.states[model.plausible(points.log_q + _room(points, model))]
        ends = np.concatenate([ends, tuning.points.states, model.plausible_rows()])
        if not space.levels:
            ends = np.concatenate([ends, _extremes(model, known, rng)])
        self._ends, self._hints = rng.permutation(ends), hints
        return Found(ends, ends, self.lower_bound(model, ends))

    def propose(
        self, name: str, model: CompiledEnergy, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        """Temper from the mixture that best predicts where chains ended that it was not fitted to.

        The chains show where the modes are, and the hints show their weights. Only the chains
        judge, since hints that share a few ancestors would favour a mixture that has collapsed.
        """
        ends, hints = self._ends, self._hints
        states, judged = np.concatenate([ends, hints]), np.arange(len(ends)) % _HELD_OUT == 0

        def weights(of_ends: np.ndarray, hinted: float) -> np.ndarray:
            return np.append(of_ends, np.full(len(hints), hinted * len(ends) / max(len(hints), 1)))

        def score(fitted: Fitted) -> float:
            return fitted.log_q(ends[judged]).mean()

        fitters = [*model.space.references.fitters(states, model.tuning.move)]
        fits = [fit(weights(~judged, 0)) for fit in fitters]
        best = np.argmax([score(each) - _CLEARLY * n for n, each in enumerate(fits)])
        fit, least = fitters[best], score(fits[best]) - _BEARABLE - _PER_FACTOR * fits[best].factors
        bearable = (each for each in _HINTED if score(fit(weights(~judged, each))) > least)
        hinted = next(bearable, 0) if len(hints) else 0
        reference = fit(weights(np.ones(len(ends)), hinted)).as_reference()
        return Proposal(reference, self.backend.tempering(reference, model)), 0.0


def _room(points: Points, model: CompiledEnergy) -> np.ndarray | float:
    """Return the log of the volume around each point, over that around the pilot's chains.

    A broad mode has a low density for its mass, and shows itself by its gentle slopes.
    """
    if not isinstance(move := model.tuning.move, Hamiltonian):
        return 0.0
    own, usual = (
        np.linalg.norm(times(each.gradient, move.frame), axis=1) + 1e-9
        for each in (points, model.tuning.points)
    )
    return model.space.width * np.log(np.maximum(np.median(usual) / own, 1))


def _extremes(model: CompiledEnergy, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return states whose log q lies beyond the range of these samples' own, on either side.

    A move changes log q by only about √d, so chains are slow to reach a narrow neck or a wide
    mouth. Here one population keeps its highest states after each move, and another its lowest.
    Each takes steps of 1 over its own typical gradient in each coordinate.
    """
    points, width = model.points(samples), samples.shape[1]
    low, high = np.quantile(points.log_q, [0.05, 0.95])
    order, found = points.log_q.argsort(), []
    parents, steps = np.concatenate([order[:_PARENTS], order[-_PARENTS:]]), np.full(len(order), 0.3)
    for _ in range(_GENERATIONS):
        chosen = parents.repeat(_POPULATION // _PARENTS)
        before = Points(*(each[chosen] for each in points[:3]))
        squares = np.square(before.gradient).reshape(2, _POPULATION, width).mean(axis=1)
        reach = np.hypot(spread_of(samples), abs(before.states - np.median(samples, axis=0)))
        scales = (squares.repeat(_POPULATION, axis=0) + reach**-2 / 4) ** -0.5
        chains = Tuning(before, Hamiltonian(np.ones(width)), steps[chosen])
        points, _, steps = chains.advanced(model.points, 1, rng, scales=scales)
        found.append(points)
        lowest, highest = points.log_q.reshape(2, _POPULATION).argsort(axis=1)
        parents = np.concatenate([lowest[:_PARENTS], _POPULATION + highest[-_PARENTS:]])
    states, log_q = (np.concatenate([each[n][::2] for each in found]) for n in (0, 1))
    # A population that has not got far is no more than copies of a few samples.
    bottom, top = np.median(points.log_q.reshape(2, _POPULATION), axis=1)
    far = 3 + 2 * width**0.5
    return states[((log_q < low) & (bottom < low - far)) | ((log_q > high) & (top > high + far))]
