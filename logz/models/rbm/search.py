"""An RBM's search: look for modes first, then weigh what was found.

Annealing cannot weigh a mode that it never visits. So chains start from data rows, from random
states of every density, and from the best states of the last outings.
"""

import math
from typing import Any

import numpy as np

from logz.models.base import Reference
from logz.models.layers import BINARY, Joint
from logz.models.mixture import Mixture, cluster
from logz.models.paths import Path, even_schedule
from logz.models.rbm import census
from logz.models.rbm.mean_field import SLACK, Modes
from logz.models.rbm.paths import FromMixture
from logz.models.rbm.steady import FIT_SWEEPS, Steady
from logz.models.target import SEARCH_SWEEPS, SURVIVORS, Explorers, Finding, Search, chains_for
from logz.numerics.weights import (
    distinct_rows,
    far_apart,
    log_mean_exp,
    log_sum_exp,
    relative_variance,
    resample,
    resample_groups,
    shares,
)

_SENTINELS = 24
_MARGIN = 0.01  # the least chance that a component gives either value of a unit
_FEWEST_CHAINS, _MOST_CHAINS = 32, 768  # to fit a path; the regression costs their cube
_RARE = 0.03  # of the explorers; the few dozen that fit a path may then hold none of them
_MOST_ROWS = 8192  # to start from at once, which bounds the memory
_GENERATIONS = 3  # of steps from a heavy mode to a heavier neighbour
_FAVOURED = 256  # states; as many as the samples that they are weighed beside
_OUTINGS = 6  # sets of survivors: the peaks and samples of both models, and of one before


class CensusSearch(Search):
    """Takes a census of the narrow layer. Its survivors are states of that layer."""

    def weigh(
        self, model: Any, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too."""
        ends, rng = _explore(self, model, sweeps // 40, [hints]), self.rng
        flipped, score = model.counted == "visible", _narrow_score(model)
        if many := min(len(self.rows), sweeps, _MOST_ROWS):
            # A row in a thousand may lead to the heaviest mode, and each costs at most a sweep.
            screened = self.rows[rng.choice(len(self.rows), many, replace=False)]
            ends = np.concatenate([ends, model.placed(screened)])
        if not flipped:
            ends = model.hidden.draw(model.hidden_fields(ends), rng)
        starts = np.concatenate([np.asarray(ends), *self.survivors])
        count = census.estimate(score, starts, sweeps, rng)
        self.survivors = [count.peaks, *self.survivors[:7]]
        self.heights = score(count.peaks[:_SENTINELS])
        states = count.states[rng.permutation(resample(count.log_weights, samples, rng))]
        visible = states if flipped else model.sample_visible(states, rng)
        return Finding(count.log_z, count.variance, visible, count.floor)

    def glance(self, model: Any) -> tuple[float, float]:
        """Return a lower bound on a nearby model's log Z, and how unevenly the peaks moved."""
        if not self.survivors:
            return -np.inf, 0.0
        heights = _narrow_score(model)(self.survivors[0][:_SENTINELS])
        moves = heights - self.heights
        moves -= moves.sum() / len(moves)
        return float(np.logaddexp.reduce(heights)), math.sqrt(moves @ moves / len(moves))


class MixtureSearch(Search):
    """Anneals from a mixture fitted to the modes found. Its survivors are visible states."""

    fit_share = 0.125  # with less, the path fits too few of the modes of a hard model

    def weigh(
        self, model: Any, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too."""
        ends, rng = _explore(self, model, sweeps // 80, [hints, *self.survivors]), self.rng
        log_q = model.log_q(ends := ends[distinct_rows(ends)])
        ends, log_q = ends[order := np.argsort(-log_q)], log_q[order]
        visible, log_weights = _weigh_around(model, ends, sweeps, rng)
        log_z, variance = float(log_mean_exp(log_weights)), float(relative_variance(log_weights))

        self.survivors = [_far_apart(model, np.concatenate([visible[:32], ends]))]
        floor = float(log_sum_exp(log_q)) if model.levels else -np.inf
        if floor > log_z + variance**0.5:
            # There are more modes than components, and how many more is unknown.
            log_z, variance, visible, log_weights = floor, 1.0, ends, log_q
        chosen = resample_groups(log_weights, samples, groups, rng)
        return Finding(log_z, variance, visible[chosen], floor)

    def approach(
        self, model: Any, starts: np.ndarray, sweeps: float, again: bool
    ) -> tuple[Reference, Path]:
        """Return a path along which the modes of these states keep their weights."""
        chains = min(max(round(sweeps / FIT_SWEEPS), _FEWEST_CHAINS), _MOST_CHAINS)
        path = Steady(model, starts[:chains], self.fit if again else {}, self.rng)
        self.fit = path.fit if again else self.fit
        return path.reference, path

    def explore(self, model: Any, count: int, more: int) -> Explorers:
        """Run short chains, and weigh the mode of each by mean field."""
        rng, known = self.rng, sum(map(len, self.survivors))
        ends = model.gibbs(_explore(self, model, count, self.survivors), rng, SEARCH_SWEEPS)
        found = Modes.of(model, ends)
        fresh = found.bounds[known:]
        if more and len(self.rows):
            # After one sweep, the bound already shows which rows lead to a heavy mode.
            rows = rng.choice(self.rows, min(2 * more, len(self.rows), _MOST_ROWS), False)
            found = found.joined(Modes.of(model, model.gibbs(rows, rng, 1)).best())
        if rare := bool(np.mean(fresh > found.bounds.max() - SLACK) < _RARE):
            children = min(count // 2 + more, _MOST_ROWS) // (2 * _GENERATIONS)
            for _ in range(_GENERATIONS):
                found = found.joined(found.neighbours(model, children, rng))
            self._keep(found.best().states[:SURVIVORS])
        floor = max(float(found.bounds.max()), self.floor(model, found.states))
        return Explorers(ends, found.favoured(_FAVOURED, rng), floor, rare)

    def around(self, model: Any, starts: np.ndarray, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return importance samples from the modes of these states, and their log weights."""
        return _weigh_around(model, starts, sweeps, self.rng)

    def remember(self, model: Any, states: np.ndarray) -> None:
        """Keep some of these samples that lie far apart."""
        self._keep(_far_apart(model, states))

    def _keep(self, states: np.ndarray) -> None:
        self.survivors = [states, *self.survivors][:_OUTINGS]


def _narrow_score(model: Any) -> census.Score:
    if model.counted == "visible":
        return model.log_q
    return lambda hidden: model.log_q_hidden(hidden) + model.constant


def _explore(search: Search, model: Any, count: int, hints: list[np.ndarray]) -> np.ndarray:
    """Return the ends of short chains that start all over the space."""
    rng, rows, count = search.rng, search.rows, min(max(count, 48), 4096)
    density = np.linspace(0, 1, count // 3)[:, None]
    hidden = model.hidden.scattered(rng.random((len(density), model.n_hidden)), density)
    density = density[::4]
    visible = model.visible.scattered(rng.random((len(density), model.n_visible), "f4"), density)
    starts = [*hints, model.sample_visible(hidden, rng), visible]
    if len(rows):
        starts.append(rows[rng.integers(len(rows), size=count // 2)])
    return model.gibbs(np.concatenate(starts), rng, SEARCH_SWEEPS)


def _weigh_around(
    model: Any, starts: np.ndarray, sweeps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal from a mixture that is fitted to these states; return states and log weights."""
    chains, fields = chains_for(sweeps, model.breadth), model.hidden_fields(starts)
    visible = model.visible.mean(model.visible_fields(model.hidden.draw(fields, rng)))
    alike = model.visible is model.hidden is BINARY
    layer = BINARY if alike else Joint(model.visible, model.hidden, model.n_visible)
    means = np.hstack([visible, model.hidden.mean(fields)])
    mixture = cluster(means, min(chains // 3, 48), _MARGIN, layer)

    # A short pilot finds which components lead to the mass.
    steps = max(sweeps // (5 * chains), 1)
    _, log_weights, origin = _anneal(model, mixture, chains, steps, rng)
    found = np.bincount(origin, shares(log_weights), len(mixture.weights))
    mixture = Mixture(mixture.means, 0.7 * found + 0.3 * mixture.weights, 0.0, layer)
    return _anneal(model, mixture, chains, 4 * steps, rng)[:2]


def _anneal(
    model: Any, mixture: Mixture, chains: int, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Anneal from a mixture; return visible states, log weights and the components of origin."""
    states, origin = mixture.draw(chains, rng)
    path = FromMixture(mixture, model)
    states, log_weights = path.anneal(states, even_schedule(steps), rng)
    return path.layers(states)[0], log_weights, origin


def _far_apart(model: Any, visible: np.ndarray) -> np.ndarray:
    """Return the most probable state, and then each time the one farthest from those taken."""
    first = int(model.log_q_visible(visible).argmax())
    return visible[np.unique(far_apart(visible, first, SURVIVORS)[0])]
