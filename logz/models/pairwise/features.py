"""The 0/1 features x of the sites, whose products a pairwise model's couplings multiply.

A Potts site has one for each state, and a two-valued site just one. Arrays over the features are
(site, feature), and over their products (pair, feature, feature).
"""

from typing import NamedTuple

import numpy as np

from logz.kernels.pairwise.pairs import add_counts, centre, scale
from logz.models.pairwise.tables import Tables

_CELLS = 2**22  # of the rows that are taken at a time
_DENSE = 0.05  # of all pairs; from there on, one matrix product beats a loop over them


class Moments(NamedTuple):
    """Weighted sums of the features, and of their products along the graph."""

    singles: np.ndarray
    products: np.ndarray


class Features:
    """Those of models with this graph, and so many Potts states, or none."""

    def __init__(self, pairs: np.ndarray, sites: int, states: int) -> None:
        self.pairs, self.shape, self._potts = pairs, (sites, states or 1), bool(states)
        self.levels, self.complete = states or 2, len(pairs) == sites * (sites - 1) // 2
        self._by_matrix = not states and len(pairs) > _DENSE * sites**2 / 2

    def of(self, states: np.ndarray) -> np.ndarray:
        """Return those of some states, along a new last axis."""
        counted = np.arange(self.shape[1]) if self._potts else 1
        return (states[..., None] == counted).astype(np.float32)

    def zeros(self) -> Moments:
        """Return empty sums."""
        blocks = len(self.pairs), self.shape[1], self.shape[1]
        return Moments(np.zeros(self.shape, np.float32), np.zeros(blocks, np.float32))

    def singles(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return ``Σ_n weights_n x(states_n)``."""
        sites, levels = self.shape[0], self.levels
        cells = (states + levels * np.arange(sites)).ravel()
        sums = np.bincount(cells, weights.repeat(sites), sites * levels).reshape(sites, levels)
        return sums[:, -self.shape[1] :].astype(np.float32)

    def add(
        self,
        sums: Moments,
        states: np.ndarray,
        weights: np.ndarray,
        right: np.ndarray | None = None,
    ) -> Moments:
        """Add weighted rows to the sums. A product's second factor may be of other rows."""
        size, (singles, products) = 1 + _CELLS // self.shape[0], sums
        for start in range(0, len(states), size):
            left, shares = states[start:][:size], weights[start:][:size].astype(np.float32)
            first = left.T.copy()  # as (site, row)
            second = first if right is None else right[start:][:size].T.copy()
            singles += self.singles(left, shares)
            if self._potts:
                add_counts(first, second, shares, self.pairs, products)
            elif self._by_matrix:
                products[:, 0, 0] += ((first * shares) @ second.T.astype("f4"))[tuple(self.pairs.T)]
            else:
                counts = np.zeros((len(self.pairs), 2, 2), np.float32)
                add_counts(first, second, shares, self.pairs, counts)
                products += counts[:, 1:, 1:]
        return sums

    def centre(self, slopes: Moments, means: np.ndarray) -> None:
        """Turn the slopes along ``x_i x_j`` into those along ``(x_i − m_i)(x_j − m_j)``."""
        centre(self.pairs, slopes.products, means, slopes.singles)

    def scale(self, steps: np.ndarray, scales: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Scale the couplings' steps in place; return the mean gain of each feature's field."""
        return scale(self.pairs, steps, scales, means)

    def scores(self, couplings: np.ndarray, fields: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return each row's log q under these coefficients of the features."""
        if self._potts:
            return Tables(self.pairs, couplings, fields).log_q(states)
        if not self._by_matrix:
            return Tables.of("binary", self.pairs, couplings.ravel(), fields.ravel()).log_q(states)
        matrix, rows = np.diag(fields.ravel()), states.astype(np.float32)
        matrix[tuple(self.pairs.T)] = couplings.ravel()
        return np.einsum("ni,ni->n", rows @ matrix, rows, dtype=float)
