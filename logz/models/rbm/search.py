"""An RBM's search for modes.

Chains start from data rows, from random states of every density, and from the cached modes.
"""

import math
from functools import partial

import numpy as np

from logz.checks import within
from logz.models.layers import BINARY, Joint, Layer
from logz.models.mixture import over_modes
from logz.models.rbm import horvitz_thompson
from logz.models.rbm.bias_paths import FIT_LOOKS, Rounded, plain_path, weight_preserving_path
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.mean_field import SLACK, Modes, slack_of
from logz.models.rbm.paths import FromMixture
from logz.models.search import (
    CACHED,
    FAVOURED,
    PLAIN,
    SEARCH_SWEEPS,
    Found,
    Modal,
    ModeSearch,
    Proposal,
    Summation,
    Summed,
)
from logz.numerics.weights import resample

_NEAR = 9.0  # nats; modes that are further below log Z have never held much of it
_FIT = 0.11  # of the sweeps; with less, the path fits too few of the modes of a hard model
_FIT_ROOT = 0.6  # chains for the root of the sweeps, since their Gram matrix costs their square
_CLOSEST, _FURTHEST = 2, 16  # sweeps between looks; chains that lag behind β mislead the fit
_WATCHED = 24  # cached modes of a narrow layer that are weighed again at every update
_FEWEST_CHAINS, _MOST_CHAINS = 32, 768  # to fit a path; the regression costs their cube
_RARE = 0.03  # of the chains; the few dozen that fit a path may then hold none of them
_MOST_ROWS = 8192  # to start from at once, which bounds the memory
_GENERATIONS = 2  # of steps from a heavy mode to a heavier one
_TRIED = 16  # states that recombination weighs in about the time of settling one neighbour


def narrow_layer(visible: Layer, hidden: Layer, n_visible: int, n_hidden: int) -> str | None:
    """Return the binary layer that is narrow enough to sum over, if there is one."""
    sides = {"hidden": (hidden, n_hidden), "visible": (visible, n_visible)}
    binary = {side: units for side, (layer, units) in sides.items() if layer is BINARY}
    side = min(binary, key=binary.__getitem__, default=None)
    return side if side and binary[side] <= horvitz_thompson.MAX_UNITS else None


class _RBMSearch(ModeSearch[CompiledRBM]):
    """Proposes plain tempering on the fused kernels."""

    _rounded: Rounded | None = None
    _start: tuple[np.ndarray, CompiledRBM] | None = None  # with its rows, which are slow to add up

    def propose(
        self, name: str, model: CompiledRBM, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        if model.visible.shape or model.hidden.shape:  # the kernels keep the layers' shapes
            return super().propose(name, model, starts, sweeps)
        if not self._start or self._start[0] is not self.rows:  # a DBM draws new ones
            self._start = self.rows, model.reference(self.rows if len(self.rows) else None).model
        path = plain_path(self._rounded_copy(model), self._start[1])
        return Proposal(path.reference, path), 0.0

    def _rounded_copy(self, model: CompiledRBM) -> Rounded:
        """Return the copy that the paths of one round share."""
        self._rounded = self._rounded or Rounded(model)
        return self._rounded


class NarrowSearch(_RBMSearch):
    """Proposes a sum over the narrow layer. Its cached modes are states of that layer."""

    path_names = PLAIN, "sum"

    def explore(
        self, model: CompiledRBM, count: int, more: int, hints: np.ndarray, thorough: bool
    ) -> Found:
        self._rounded, ends = None, _chain_ends(self, model, count, [hints[:64]])
        return Found(ends, ends[:0], -np.inf)

    def propose(
        self, name: str, model: CompiledRBM, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        if name == PLAIN:
            return super().propose(name, model, starts, sweeps)
        if many := min(len(self.rows), round(sweeps), _MOST_ROWS):
            # A row in a thousand may lead to the heaviest mode, and each costs at most a sweep.
            screened = self.rows[self.rng.choice(len(self.rows), many, replace=False)]
            starts = np.concatenate([starts, model.placed(screened)])
        if not _narrow_score(model)[0]:
            starts = model.hidden.draw(model.hidden_fields(starts), self.rng)
        return partial(_summed, model, np.concatenate([np.asarray(starts), *self.cached_modes])), 0

    def remember(self, model: CompiledRBM, states: np.ndarray, modes: np.ndarray | None) -> None:
        if modes is not None:
            self.cached_modes = [modes, *self.cached_modes[:7]]
            self.cached_log_q = _narrow_score(model)[1](modes[:_WATCHED])

    def reweigh_cached(self, model: CompiledRBM) -> tuple[float, float]:
        if not self.cached_modes:
            return -np.inf, 0.0
        log_q = _narrow_score(model)[1](self.cached_modes[0][:_WATCHED])
        changes = log_q - self.cached_log_q
        changes -= changes.sum() / len(changes)
        return float(np.logaddexp.reduce(log_q)), math.sqrt(changes @ changes / len(changes))


class WideSearch(_RBMSearch):
    """Ranks modes by their mean-field bounds. Its cached modes are visible states."""

    path_names = PLAIN, "weight-preserving"

    def propose(
        self, name: str, model: CompiledRBM, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        if name == PLAIN:
            return super().propose(name, model, starts, sweeps)
        looks = _FIT * sweeps / FIT_LOOKS
        chains = min(looks / _CLOSEST, _FIT_ROOT * math.sqrt(sweeps))
        chains = within(chains, _FEWEST_CHAINS, _MOST_CHAINS)
        spacing = within(looks / chains, _CLOSEST, _FURTHEST)
        rounded, earlier = self._rounded_copy(model), self.fit.get("slopes")
        path, fit = weight_preserving_path(rounded, starts[:chains], spacing, earlier, self.rng)
        self.fit = {"slopes": fit}
        return Proposal(path.reference, path), chains * spacing * FIT_LOOKS

    def explore(
        self, model: CompiledRBM, count: int, more: int, hints: np.ndarray, thorough: bool
    ) -> Found:
        """Run short chains. If `thorough`, or few reach the heaviest modes, search around those."""
        rng, cached, self._rounded = self.rng, self.cached_modes, None
        ends = model.gibbs(_chain_ends(self, model, count, cached), rng, SEARCH_SWEEPS)
        found = Modes.of(model, ends)
        fresh = found.bounds[sum(map(len, cached)) :]
        if more and len(self.rows):
            # After one sweep, the bound already shows which rows lead to a heavy mode.
            rows = rng.choice(self.rows, min(2 * more, len(self.rows), _MOST_ROWS), False)
            found = found.joined(Modes.of(model, model.gibbs(rows, rng, 1)))
        if thorough or _are_rare(fresh, found):
            children = min(count // 2 + more, _MOST_ROWS) // (3 * _GENERATIONS)
            for _ in range(_GENERATIONS):
                found = found.joined(found.neighbours(model, children, rng))
                found = found.joined(found.recombined(model, _TRIED * children, rng))
        if rare := _are_rare(fresh, found):
            self._keep(found.best().states[:CACHED])
        bound = max(float(found.bounds.max()), self.lower_bound(model, found.states))
        return Found(
            ends,
            np.concatenate([found.varied(model, CACHED), found.favoured(FAVOURED, rng)]),
            bound,
            rare,
            slack_of(model) + _NEAR,
        )

    def mixture(
        self, model: CompiledRBM, starts: np.ndarray, sweeps: float, rng: np.random.Generator
    ) -> Modal:
        """Cluster the conditional means of both layers, given these states."""
        fields = model.hidden_fields(starts)
        visible = model.visible.mean(model.visible_fields(model.hidden.draw(fields, rng)))
        alike = model.visible is model.hidden is BINARY
        layer = BINARY if alike else Joint(model.visible, model.hidden, model.n_visible)
        means = np.hstack([visible, model.hidden.mean(fields)])
        return FromMixture(over_modes(means, sweeps, layer), model)


def _are_rare(bounds: np.ndarray, found: Modes) -> bool:
    """Say whether few of the chains with these bounds came near the heaviest mode."""
    return bool(np.mean(bounds > found.bounds.max() - SLACK) < _RARE)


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


def _summed(
    model: CompiledRBM, starts: np.ndarray, draws: int, samples: int, rng: np.random.Generator
) -> Summed:
    of_visible, score = _narrow_score(model)
    total = horvitz_thompson.estimate(score, starts, draws, rng)
    states = total.states[rng.permutation(resample(total.log_weights, samples, rng))]
    visible = states if of_visible else model.sample_visible(states, rng)
    return Summed(total.log_z, total.variance, visible, total.modes, total.lower_bound)
