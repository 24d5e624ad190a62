"""The path from an RBM to its conditional distribution given some visible units.

Clamping them all at once would leave each chain in whatever mode it fell into. So this is
sequential imputation: the known units are clamped a few at a time, in a random order, and each
chain is weighted by ``p(newly clamped units | h)``.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from logz.models.layers import Gaussian
from logz.models.paths import Chains, StepwisePath
from logz.models.rbm.compiled import CompiledRBM
from logz.numerics.progress import swept


class Clamping(StepwisePath):
    """At position t, a share t of the sites is clamped. Chains cache their visible fields.

    Each chain has its own row of encoded `values`, and of the sites that are `known`.
    """

    def __init__(
        self, model: CompiledRBM, values: np.ndarray, known: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.model, self.values, self.known, self._rng = model, values, known, rng
        self._positions = (rng.permutation(known.shape[1]) + 1) / known.shape[1]  # of each site

    def place(self, states: np.ndarray) -> Chains:
        return self._with_fields(states, self._rng)

    def reweight(self, chains: Chains, before: float, after: float) -> tuple[np.ndarray, Chains]:
        sites = np.flatnonzero((before < self._positions) & (self._positions <= after))
        logs = self._log_probabilities(chains.cache[0], sites)
        return (logs * self.known[:, sites]).sum(axis=1), chains

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        clamped = self.known & (self._positions <= position)
        clamped = np.tile(clamped, self.model.n_visible // clamped.shape[1])  # for Potts states
        drawn = self.model.visible.draw(chains.cache[0], rng)
        swept(len(drawn))
        return self._with_fields(np.where(clamped, self.values, drawn), rng)

    def _with_fields(self, states: np.ndarray, rng: np.random.Generator) -> Chains:
        hidden = self.model.hidden.draw(self.model.hidden_fields(states), rng)
        return Chains(states, (self.model.visible_fields(hidden),))

    def _log_probabilities(self, fields: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Return ``log p(value | h)`` at these sites, up to a constant of the site."""
        if states := self.model.coding.units.states:
            shape = len(fields), states, -1
            fields, values = (each.reshape(shape)[:, :, sites] for each in (fields, self.values))
            return (fields * values).sum(axis=1) - logsumexp(fields, axis=1)
        fields, values = fields[:, sites], self.values[:, sites]
        if isinstance(layer := self.model.visible, Gaussian):
            precision = layer.precision[sites]
            return -0.5 * precision * np.square(values - fields / precision)
        return values * fields - np.logaddexp(0, fields)
