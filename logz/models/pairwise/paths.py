"""The paths of pairwise models. Log q is linear in the parameters, so all are geometric."""

from typing import Any, Self

import numpy as np

from logz.kernels.pairwise.sweeps import sweep
from logz.models.layers import Potts
from logz.models.mixture import Mixture, MixturePath
from logz.models.pairwise.compiled import CompiledPairwise
from logz.models.paths import Chains, TemperedPath

_KEPT_EXPONENT = 0.8  # of 1 − t, down to which a chain keeps its component of a mixture


class Linear(TemperedPath):
    """From one model to another, on any two graphs. Chains cache ``log q_end − log q_start``.

    Forbidden pairs have a finite penalty on the way, and no weight at its end.
    """

    stride, least_stride = 32, 1

    def __init__(self, start: CompiledPairwise, end: CompiledPairwise) -> None:
        self.start, self.end = start, end

    def _gap(self, chains: Chains) -> np.ndarray:
        if chains.cache:
            return chains.cache[0]
        return self.end.soft_log_q(chains.states) - self.start.soft_log_q(chains.states)

    def _sweep(self, chains: Chains, positions: np.ndarray, rng: Any) -> tuple[Chains, np.ndarray]:
        ends = self.start.layout, self.end.layout
        states, gaps = sweep(chains.states, *ends, self.end.levels, positions, rng)
        return Chains(states, (gaps[-1],)), gaps

    def log_q(self, chains: Chains, positions: np.ndarray) -> np.ndarray:
        barrier = self.end.barrier(chains.states)
        return (positions.T * self._gap(chains) + (positions.T == 1) * barrier).T

    def energies(self, states: np.ndarray, betas: np.ndarray, rng: np.random.Generator) -> Any:
        """Return those that each rung samples by: only the coldest has the barrier."""
        return -self._gap(Chains(states)) - (betas == 1) * self.end.barrier(states)

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        return self._sweep(chains, np.reshape(position, (1, -1)), rng)[0]

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        first, (chains, gaps) = self._gap(chains), self._sweep(chains, positions[1:, None], rng)
        steps = np.diff(positions)
        log_weights = steps[0] * first + steps[1:] @ gaps[:-1]
        return chains, log_weights + (self.end.barrier(chains.states) if positions[-1] == 1 else 0)


class Sites(Potts):
    """One-hot sites that may lack some states."""

    def __init__(self, allowed: np.ndarray) -> None:
        super().__init__(allowed.shape[1])
        self._uniform = (allowed / allowed.sum(axis=1, keepdims=True)).T.ravel()

    def natural(self, means: np.ndarray) -> np.ndarray:
        """Return the log probabilities, kept finite."""
        return np.log(np.maximum(means, 1e-30))

    def inside(self, means: np.ndarray, margin: float) -> np.ndarray:
        """Spread twice the `margin` over the states that a site has."""
        return 2 * margin * self._uniform + (1 - 2 * margin) * means


class FromMixture(MixturePath):
    """From a mixture of independent sites."""

    stride = Linear.stride

    def __init__(self, mixture: Mixture, model: CompiledPairwise, sites: Sites) -> None:
        self.mixture, self.model, self.sites = mixture, model, sites
        logits = mixture.logits.reshape(len(mixture.weights), model.levels, -1)
        self._components = model.uncoupled_layout(logits.swapaxes(1, 2))

    def with_mixture(self, mixture: Mixture) -> Self:
        return type(self)(mixture, self.model, self.sites)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.sites.codes(super().draw(count, rng))

    def features(self, states: np.ndarray) -> np.ndarray:
        return self.sites.one_hot(states)

    def score(self, states: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        return self.model.soft_log_q(states), ()

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        change, chains = super().reweight(chains, before, after)
        return change + (self.model.barrier(chains.states) if after == 1 else 0), chains

    def sweep(self, chains: Chains, position: float, component: np.ndarray, rng: Any) -> np.ndarray:
        return self._sweeps(chains, np.array([position]), component, rng)[0]

    def _sweeps(
        self, chains: Chains, positions: np.ndarray, component: np.ndarray, rng: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        ends = self._components, self.model.layout
        return sweep(chains.states, *ends, self.model.levels, positions[:, None], rng, component)

    def advance(
        self, chains: Chains, positions: np.ndarray, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray]:
        """Keep each chain's component for as long as the mixture's exponent changes little.

        Those steps then need only the kernel. They are AIS on the pair of state and component.
        """
        log_weights, at = np.zeros(len(chains.states)), 1
        while at < len(positions):
            change, chains = self.reweight(chains, positions[at - 1], positions[at])
            rest = positions[at:]
            some = rest[: np.count_nonzero(1 - rest >= _KEPT_EXPONENT * (1 - rest[0]))]
            states, gaps = self._sweeps(chains, some, self.components_of(chains, rng), rng)
            chains, at = Chains(states), at + len(some)
            log_weights += change + np.diff(some) @ gaps[:-1]
        return chains, log_weights
