"""An RBM's search for modes.

Chains start from data rows, from random states of every density, and from the cached modes.
"""

import math

import numpy as np

from logz.models.base import Reference
from logz.models.layers import BINARY, Joint, Layer
from logz.models.mixture import Mixture, cluster
from logz.models.paths import Path, even_schedule
from logz.models.rbm import horvitz_thompson
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.mean_field import SLACK, Modes
from logz.models.rbm.paths import FromMixture
from logz.models.rbm.weight_preserving import FIT_SWEEPS, WeightPreserving
from logz.models.search import CACHED, SEARCH_SWEEPS, Found, ModeSearch, Summed
from logz.numerics.weights import far_apart, normalised, resample

_WATCHED = 24  # cached modes of a narrow layer that are weighed again at every update
_MARGIN = 0.01  # the least chance that a component gives either value of a unit
_FEWEST_CHAINS, _MOST_CHAINS = 32, 768  # to fit a path; the regression costs their cube
_RARE = 0.03  # of the chains; the few dozen that fit a path may then hold none of them
_MOST_ROWS = 8192  # to start from at once, which bounds the memory
_GENERATIONS = 3  # of steps from a heavy mode to a heavier neighbour
_FAVOURED = 256  # states; as many as the samples that they are weighed beside
_CACHED_SETS = 6  # the modes and the samples of both models, and of one before


def narrow_layer(visible: Layer, hidden: Layer, n_visible: int, n_hidden: int) -> str | None:
    """Return the binary layer that is narrow enough to sum over, if there is one."""
    sides = {"hidden": (hidden, n_hidden), "visible": (visible, n_visible)}
    binary = {side: units for side, (layer, units) in sides.items() if layer is BINARY}
    side = min(binary, key=binary.__getitem__, default=None)
    return side if side and binary[side] <= horvitz_thompson.MAX_UNITS else None


class NarrowSearch(ModeSearch[CompiledRBM]):
    """Sums over the narrow layer. Its cached modes are states of that layer."""

    def sum_states(
        self, model: CompiledRBM, sweeps: int, hints: np.ndarray, samples: int
    ) -> Summed:
        ends, rng = _chain_ends(self, model, sweeps // 40, [hints]), self.rng
        of_visible, score = _narrow_score(model)
        if many := min(len(self.rows), sweeps, _MOST_ROWS):
            # A row in a thousand may lead to the heaviest mode, and each costs at most a sweep.
            screened = self.rows[rng.choice(len(self.rows), many, replace=False)]
            ends = np.concatenate([ends, model.placed(screened)])
        if not of_visible:
            ends = model.hidden.draw(model.hidden_fields(ends), rng)
        starts = np.concatenate([np.asarray(ends), *self.cached_modes])
        total = horvitz_thompson.estimate(score, starts, sweeps, rng)
        self.cached_modes = [total.modes, *self.cached_modes[:7]]
        self.cached_log_q = score(total.modes[:_WATCHED])
        states = total.states[rng.permutation(resample(total.log_weights, samples, rng))]
        visible = states if of_visible else model.sample_visible(states, rng)
        return Summed(total.log_z, total.variance, visible, total.lower_bound)

    def reweigh_cached(self, model: CompiledRBM) -> tuple[float, float]:
        if not self.cached_modes:
            return -np.inf, 0.0
        log_q = _narrow_score(model)[1](self.cached_modes[0][:_WATCHED])
        changes = log_q - self.cached_log_q
        changes -= changes.sum() / len(changes)
        return float(np.logaddexp.reduce(log_q)), math.sqrt(changes @ changes / len(changes))


class WideSearch(ModeSearch[CompiledRBM]):
    """Ranks modes by their mean-field bounds. Its cached modes are visible states."""

    fit_share = 0.125  # with less, the path fits too few of the modes of a hard model

    def path_to(
        self, model: CompiledRBM, starts: np.ndarray, sweeps: float, refit: bool
    ) -> tuple[Reference, Path]:
        """Return the weight-preserving path for the modes of these states."""
        chains = min(max(round(sweeps / FIT_SWEEPS), _FEWEST_CHAINS), _MOST_CHAINS)
        path = WeightPreserving(model, starts[:chains], self.fit if refit else {}, self.rng)
        self.fit = path.fit if refit else self.fit
        return path.reference, path

    def explore(self, model: CompiledRBM, count: int, more: int) -> Found:
        """Run short chains. If few reach the heaviest modes, search around those too."""
        rng, cached = self.rng, self.cached_modes
        ends = model.gibbs(_chain_ends(self, model, count, cached), rng, SEARCH_SWEEPS)
        found = Modes.of(model, ends)
        fresh = found.bounds[sum(map(len, cached)) :]
        if more and len(self.rows):
            # After one sweep, the bound already shows which rows lead to a heavy mode.
            rows = rng.choice(self.rows, min(2 * more, len(self.rows), _MOST_ROWS), False)
            found = found.joined(Modes.of(model, model.gibbs(rows, rng, 1)).best())
        if rare := bool(np.mean(fresh > found.bounds.max() - SLACK) < _RARE):
            children = min(count // 2 + more, _MOST_ROWS) // (2 * _GENERATIONS)
            for _ in range(_GENERATIONS):
                found = found.joined(found.neighbours(model, children, rng))
            self._keep(found.best().states[:CACHED])
        bound = max(float(found.bounds.max()), self.lower_bound(model, found.states))
        return Found(ends, found.favoured(_FAVOURED, rng), bound, rare)

    def weigh_modes(
        self, model: CompiledRBM, starts: np.ndarray, sweeps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run AIS from a mixture of independent units that is fitted to these states."""
        rng, breadth = self.rng, self.backend.breadth
        # Enough chains for a variance, and then longer ones.
        chains = min(max(round((sweeps * breadth) ** 0.5 / 2), 48), 256 * breadth)
        fields = model.hidden_fields(starts)
        visible = model.visible.mean(model.visible_fields(model.hidden.draw(fields, rng)))
        alike = model.visible is model.hidden is BINARY
        layer = BINARY if alike else Joint(model.visible, model.hidden, model.n_visible)
        means = np.hstack([visible, model.hidden.mean(fields)])
        mixture = cluster(means, min(chains // 3, 48), _MARGIN, layer)

        # A short pilot finds which components lead to the mass.
        steps = max(sweeps // (5 * chains), 1)
        _, log_weights, origin = _ais_from(mixture, model, chains, steps, rng)
        found = np.bincount(origin, normalised(log_weights), len(mixture.weights))
        mixture = Mixture(mixture.means, 0.7 * found + 0.3 * mixture.weights, 0.0, layer)
        return _ais_from(mixture, model, chains, 4 * steps, rng)[:2]

    def remember(self, model: CompiledRBM, states: np.ndarray) -> None:
        """Keep the most probable state, and then each time the one farthest from those kept."""
        first = int(model.log_q_visible(states).argmax())
        self._keep(states[np.unique(far_apart(states, first, CACHED)[0])])

    def _keep(self, states: np.ndarray) -> None:
        self.cached_modes = [states, *self.cached_modes][:_CACHED_SETS]


def _narrow_score(model: CompiledRBM) -> tuple[bool, horvitz_thompson.Score]:
    """Return whether the narrow layer is the visible one, and log q of its states."""
    if narrow_layer(model.visible, model.hidden, model.n_visible, model.n_hidden) == "visible":
        return True, model.log_q
    return False, lambda hidden: model.log_q_hidden(hidden) + model.constant


def _chain_ends(
    search: ModeSearch, model: CompiledRBM, count: int, hints: list[np.ndarray]
) -> np.ndarray:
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


def _ais_from(
    mixture: Mixture, model: CompiledRBM, chains: int, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return visible states, their log weights, and the component that each came from."""
    states, origin = mixture.draw(chains, rng)
    path = FromMixture(mixture, model)
    states, log_weights = path.ais(states, even_schedule(steps), rng)
    return path.layers(states)[0], log_weights, origin
