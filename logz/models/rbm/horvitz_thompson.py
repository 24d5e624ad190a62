"""Log Z of a model with one narrow layer, by adaptive sampling of that layer's distinct states.

Every state that has been seen counts with its exact weight. The rest is estimated from new draws,
each divided by its chance of being drawn at all (Horvitz and Thompson 1952). For n draws from m:

    Z ≈ Σ_seen q(x) + Σ_new q(x) / π(x)        π(x) = 1 − (1 − m(x))^n

Its variance is ``Σ_new (1 − π) (q / π)²``. Between rounds, the mixture m is fitted to the mass that
has not been seen yet.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logz.models.mixture import Mixture, fit
from logz.numerics.weights import log_sum_exp, normalised, resample

Score = Callable[[np.ndarray], np.ndarray]  # log q of its states, with the other layer summed out
MAX_UNITS = 40
_ROUNDS = (0.1, 0.1, 0.15, 0.45)  # shares of the draws; the last round alone is estimated from
_COMPONENTS, _MODES, _CLIMBS = 48, 96, 2
# On a rugged model, the foot of the heaviest mode can rank below a hundred other states.
_BEST, _DRAWS_EACH = 256, 20  # states to climb from; fewer if the draws are few
_MARGIN, _SEED_MARGIN = 0.02, 0.1  # the least chance of either value of a unit, fitted or seeded
_DEFENCE = 0.15  # the share of the proposal that stays around the best states
_POWER = 0.7  # flattens the weights that the proposal is fitted to


class Total(NamedTuple):
    """An estimate of log Z, the weighted states behind it, and the best state of each region."""

    log_z: float
    variance: float
    states: np.ndarray
    log_weights: np.ndarray
    modes: np.ndarray
    lower_bound: float  # the mass of the states seen


class Seen:
    """The distinct states of a binary layer seen so far, each with its log q."""

    def __init__(self, score: Score, units: int) -> None:
        self.score, self._powers = score, 2.0 ** np.arange(units)
        self.states = np.zeros((0, units), np.uint8)
        self.log_q, self._keys = np.zeros(0), np.array([np.inf])

    def add(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in states; return those that are new, and their log q."""
        keys, first = np.unique(states @ self._powers, return_index=True)
        new = self._keys[np.searchsorted(self._keys, keys)] != keys
        states = states.take(first[new], 0)
        log_q = self.score(states) if len(states) else np.zeros(0)
        self._keys = np.sort(np.concatenate([self._keys, keys[new]]))
        self.states = np.concatenate([self.states, states])
        self.log_q = np.concatenate([self.log_q, log_q])
        return states, log_q

    def climb(self, starts: np.ndarray) -> None:
        """Take in every state that is one flip from these."""
        units = len(self._powers)
        self.add((starts[:, None] ^ np.eye(units, dtype=np.uint8)).reshape(-1, units))

    def ascend(self, count: int) -> None:
        """Climb from so many of the best states, and then from half as many each time.

        `modes` passes over a state near a better one, though it may lead to another mode.
        """
        while count:
            self.climb(self.states[np.argsort(-self.log_q)[:count]])
            count //= 2

    def modes(self, count: int) -> np.ndarray:
        """Return the best states, best first, leaving out any within two flips of one taken."""
        order = np.argsort(-self.log_q)[:4000]
        keys = (self.states[order] @ self._powers).astype(np.uint64)
        chosen: list[int] = []
        while len(keys) and len(chosen) < count:
            chosen.append(order[0])
            apart = np.bitwise_count(keys ^ keys[0]) > 2
            keys, order = keys[apart], order[apart]
        return self.states[chosen]


def estimate(score: Score, starts: np.ndarray, draws: int, rng: np.random.Generator) -> Total:
    """Estimate the sum over a layer, given some states that lie in or near its modes."""
    seen = Seen(score, starts.shape[1])
    seen.add(starts)
    for _ in range(_CLIMBS):
        seen.climb(seen.modes(_COMPONENTS))
    seen.ascend(min(draws // _DRAWS_EACH, _BEST))
    seeds = seen.modes(_COMPONENTS)
    proposal = Mixture(seeds, np.ones(len(seeds)), _SEED_MARGIN)

    estimates = []
    for share in _ROUNDS:
        known = len(seen.log_q)
        top = seen.states[np.unique(resample(0.5 * seen.log_q, 16, rng))]
        proposal = proposal.blended(Mixture(top, np.ones(len(top)), _SEED_MARGIN), _DEFENCE)
        count = int(share * draws) + 1
        states, log_q = seen.add(proposal.draw(count, rng)[0])
        log_density, parts = proposal.explain(states)
        chance = -np.expm1(count * np.log1p(-np.exp(log_density)))
        log_weights = log_q - np.log(chance)
        estimates.append(log_sum_exp(np.concatenate([seen.log_q[:known], log_weights])))
        if len(states) > 10 and len(estimates) < len(_ROUNDS):
            weights = normalised(_POWER * log_weights).astype(np.float32)
            proposal = fit(states, parts * weights, _MARGIN)

    log_weights = np.concatenate([seen.log_q[:known], log_weights])
    variance = (1 - chance) @ np.square(normalised(log_weights)[known:])
    # Late discoveries show that more may be hidden than the last round's weights suggest.
    log_z = float(estimates[-1])
    variance += 0.1 * np.square(np.subtract(estimates[-3:-1], log_z)).sum()
    lower_bound = float(log_sum_exp(seen.log_q))
    return Total(log_z, float(variance), seen.states, log_weights, seen.modes(_MODES), lower_bound)
