"""Mean-field lower bounds on log Z, which weigh a sharp mode to within a few nats."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from logz.models.rbm.compiled import CompiledRBM
from logz.numerics.threads import side_by_side
from logz.numerics.weights import far_apart, resample, squared_distances

SLACK = 3.0  # nats; about what a bound falls short by, so not a reason to drop a mode
_MAY_COUNT = 3 * SLACK  # a mode whose bound is further behind holds under 1% of the best's mass
_RANKED = 256  # states; the rest are too far behind to matter
_SAME_MODE = 2.0  # squared distance of hidden means; that is two units
_FLIPPED = 0.3  # at most, of the hidden units: enough to leave a mode, but not its neighbourhood
_PARTS, _HEIRS = 16, 4  # that are recombined in turn, and the states that are kept of each
_CHAINS = 32  # that stand for what the chains of a training have
_BLOCK = 384  # states that are bounded at a time, on one thread
_SETTLE = 10  # sweeps

# A large model's bounds fall further short: by so many nats for each unit past so many.
_SHORTFALL, _SMALL = 0.015, 500


def slack_of(model: CompiledRBM) -> float:
    """Return about how many nats the bound of a mode of this model falls short by."""
    units = model.n_visible // (model.coding.units.states or 1) + model.n_hidden
    return SLACK + _SHORTFALL * max(units - _SMALL, 0)


class Modes(NamedTuple):
    """Visible states, with the bound and the hidden means of the mode around each."""

    states: np.ndarray
    bounds: np.ndarray
    hidden: np.ndarray

    @classmethod
    def of(cls, model: CompiledRBM, states: np.ndarray) -> Self:
        """Any factorised q(h) gives ``log Z ≥ E[c·h] + H(q) + log Z_visible(b + W E[h])``."""
        on_host = isinstance(model.weights, np.ndarray)
        blocks = np.array_split(states, 1 + len(states) // _BLOCK) if on_host else [states]
        found = side_by_side(partial(_bounds, model), [*map(model.hidden_fields, blocks)])
        return cls(states, *map(np.concatenate, zip(*found, strict=True)))

    def joined(self, other: Self) -> Self:
        """Return both."""
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))

    def best(self) -> Self:
        """Return the heaviest, in order, and each once: a wide basin makes a mode no heavier."""
        ranked = np.argsort(-self.bounds)[:_RANKED]
        together = squared_distances(self.hidden[ranked], self.hidden[ranked]) < _SAME_MODE
        chosen = ranked[~np.tril(together, -1).any(axis=1)]
        return type(self)(*(each[chosen] for each in self))

    def favoured(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return so many states, mostly of the heavy modes."""
        best = self.best()
        return best.states[resample(best.bounds / SLACK, count, rng)]

    def varied(self, model: CompiledRBM, count: int) -> np.ndarray:
        """Return states of modes that lie far apart, among all those that may be heavy.

        Distances are between hidden means, each times the norm of its weights. There the noise
        within a broad mode does not drown the gap between two sharp ones.
        """
        near = np.flatnonzero(self.bounds > self.bounds.max() - _MAY_COUNT)
        fields = self.hidden[near] * np.sqrt(np.square(model.weights).sum(axis=0))
        chosen = far_apart(fields, int(self.bounds[near].argmax()), count)[0]
        return self.states[near[np.unique(chosen)]]

    def neighbours(self, model: CompiledRBM, count: int, rng: np.random.Generator) -> Self:
        """Return so many modes near the heavy ones, which often have a heavier one nearby."""
        fields = model.hidden_fields(self.favoured(count, rng))
        chosen = rng.random(fields.shape) < _FLIPPED * rng.random((count, 1)) ** 0.5
        starts = model.sample_visible(model.hidden.turned(fields, chosen), rng)
        return self.of(model, model.gibbs(starts, rng, _SETTLE))

    def recombined(self, model: CompiledRBM, count: int, rng: np.random.Generator) -> Self:
        """Return modes that join parts of these, after trying about so many hidden states.

        A start seldom suits all of a large model at once, but each part is suited by some start.
        A part is the hidden units whose weights overlap most with those of one. For one part after
        another, the heaviest state takes the values that raise its log q most.
        """
        donors = np.asarray(model.hidden.draw(model.hidden_fields(self.states), rng))
        best, donors = donors[self.bounds.argmax()], rng.permutation(donors).astype(np.float32)
        sizes = abs(np.asarray(model.weights))
        sizes /= np.linalg.norm(sizes, axis=0) + 1e-9
        visits, kept = rng.random(model.n_hidden), []
        for _ in range(_PARTS):
            overlaps = sizes[:, unit := visits.argmin()] @ sizes
            (part := overlaps > rng.choice(overlaps))[unit] = True
            keys = donors @ (part * rng.random(len(part), np.float32))  # alike where the part is
            tried = donors[np.sort(np.unique(keys, return_index=True)[1])[: count // _PARTS]]
            hybrids = np.where(part, np.vstack([best, tried]).astype(best.dtype), best)
            kept.append(hybrids[np.argsort(-model.log_q_hidden(hybrids))[:_HEIRS]])
            best, visits = kept[-1][0], visits + part
        return self.of(model, model.sample_visible(np.concatenate(kept), rng))


def _bounds(model: CompiledRBM, hidden_fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds and the hidden means, after one mean-field update of both layers."""
    weights, visible, hidden = model.weights, model.visible, model.hidden
    first = hidden.mean(hidden_fields)
    fields = visible.mean(first @ weights.T + model.visible_bias) @ weights + model.hidden_bias
    means = hidden.mean(fields)
    own = (means * (model.hidden_bias - fields)).sum(axis=1, dtype=float)
    own += hidden.log_partition(fields)
    bounds = own + visible.log_partition(means @ weights.T + model.visible_bias)
    return np.asarray(bounds) + model.constant, means


def excess_of(
    model: CompiledRBM, states: np.ndarray, chains: np.ndarray, log_z: float
) -> np.ndarray:
    """Return by how much each state's mode nears log Z, and outweighs those of the chains."""
    bounds, least = Modes.of(model, states).bounds, log_z - slack_of(model)
    if bounds.max() >= least:
        least = max(least, Modes.of(model, chains[:_CHAINS]).bounds.max() + 1)
    return bounds - least
