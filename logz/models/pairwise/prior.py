"""The penalty on a pairwise model's couplings, which is minus the log of a prior for each pair.

    penalty = strength × (k² / 2) log(1 + r² / k²)      r² = trace(U K⁻¹ Uᵀ K⁻¹)
    U(a, b) = J(a, b) (1 + 4 J(a, b)²)^(−1/4) w_i(a) w_j(b)

Weak pairs have an L2 penalty, and the few whose norm r is well above the knee k have almost none.
Likewise a single large entry, such as that of two neighbouring gaps, counts only in proportion to
its size. The weight w falls for rare states, whose couplings the data move least. K says which
states behave alike, as amino acids of one kind do: it is the covariance of the sites' log
frequencies, shrunk towards the identity.
"""

import numpy as np

# Times the median norm, which is that of a pair that is not coupled. Among many states, a moderate
# excess is more often a clade than a contact, so there it is this factor times their root.
_KNEE, _PER_ROOT = 3.0, 1.7
_LARGE = 0.5  # a coupling, above which its penalty is linear
_RARE = 0.05  # a frequency; rarer states have about the same weight
_UNSEEN = 0.005  # a frequency, added before the logarithm
_ALIKE = 0.7  # the share of K that the sites' frequencies decide


class Prior:
    """The penalty for features with these frequencies, as (site, feature)."""

    def __init__(self, frequencies: np.ndarray) -> None:
        states = frequencies.shape[1]
        self._weights, self._inverse = np.ones_like(frequencies), np.eye(states, dtype=np.float32)
        self._knee = max(_KNEE, _PER_ROOT * (states - 1) ** 0.5)
        if states > 1:
            self._weights = ((frequencies + _RARE) / (1 / states + _RARE)) ** 0.25
            profiles = np.log(frequencies + _UNSEEN)
            profiles -= profiles.mean(axis=1, keepdims=True)
            profiles -= profiles.mean(axis=0)
            # One more site, with no preference, keeps it regular where sites are few or alike.
            covariance = profiles.T @ profiles + np.eye(states) - 1 / states
            covariance *= (states - 1) / covariance.trace()
            alike = _ALIKE * (covariance + 1 / states) + (1 - _ALIKE) * np.eye(states)
            self._inverse = np.linalg.inv(alike).astype(np.float32)

    @property
    def curvature(self) -> float:
        """About the largest second derivative of the penalty, at a strength of 1."""
        return float(np.linalg.norm(self._inverse, 2) ** 2)

    def slopes(self, pairs: np.ndarray, couplings: np.ndarray) -> np.ndarray:
        """Return its gradient at a strength of 1, for a fair sample of the pairs."""
        squares = np.square(couplings) / (2 * _LARGE**2)
        spread = 1 + 2 * squares
        scales = self._weights[pairs[:, 0], :, None] * self._weights[pairs[:, 1], None, :]
        scales /= np.sqrt(np.sqrt(spread))
        scaled = scales * couplings
        pulls = self._inverse @ (scaled.reshape(-1, len(self._inverse)) @ self._inverse).reshape(
            scaled.shape
        )
        norms = np.einsum("nab,nab->n", scaled, pulls)
        pulls /= (1 + norms / (self._knee**2 * np.median(norms) + 1e-12))[:, None, None]
        return pulls * scales * (1 + squares) / spread
