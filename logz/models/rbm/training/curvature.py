"""The factorised natural gradient's model of the Fisher matrix (Grosse and Salakhutdinov 2015).

The units have their full covariance. Each product ``v_i h_j`` is its regression on its own two
units, plus independent noise. The moments are those of both phases, and not of the chains alone:
chains that are caught in one mode have no variance, and the step would then be without bound.
"""

from typing import Any

import numpy as np
from scipy.linalg import inv

from logz.checks import unpack
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.training.objectives import Phases
from logz.settings import RIDGE

_PERIOD, _EARLY_PERIOD = 250, 25  # updates between two inversions; each costs tens of updates
_TAKEN = 12  # rows of each update
_MEMORY = _PERIOD * _TAKEN  # the rows that the earlier moments count for


class Curvature:
    """Moving moments of the units, and what the step needs of them.

    Attributes
    ----------
    inverse : ndarray
        Of the covariance of all the units, the visible first.
    slopes : tuple of ndarray
        The regression of each product on its visible and on its hidden unit.
    scales : ndarray
        The inverse of the variance that is left.
    """

    def __init__(self, model: CompiledRBM, rows: np.ndarray) -> None:
        some, self._split = rows[:: 1 + len(rows) // _MEMORY], model.n_visible
        self._pending: list[np.ndarray] = []
        self._moments = _moments(np.hstack([some, model.hidden.mean(model.hidden_fields(some))]))
        self._placed = model.placed
        self._factorise()

    def take(self, phases: Phases, step: int) -> None:
        """Take in a few rows of an update, and renew the model if it is time to."""
        stride = max(len(phases.signs) // _TAKEN, 1)
        some = slice(step % stride, None, stride)
        self._pending.append(np.concatenate([phases.visible[some], phases.hidden[some]], axis=1))
        if step % (_PERIOD if step > _PERIOD else _EARLY_PERIOD) == 0:
            rows, self._pending = np.concatenate(self._pending), []
            share = np.float32(len(rows) / (len(rows) + min(_MEMORY, _TAKEN * step)))
            self._moments += share * (_moments(rows) - self._moments)
            self._factorise()

    def _factorise(self) -> None:
        split, ridge = self._split, np.float32(RIDGE)
        means = self._moments.diagonal()
        covariance = self._moments - np.outer(means, means)
        np.fill_diagonal(covariance, variances := means * (1 - means) + ridge)
        self.inverse = self._placed(inv(covariance, check_finite=False))
        both, cross = self._moments[:split, split:], covariance[:split, split:]
        of_v, of_h = variances[:split, None], variances[split:]
        with_v, with_h = both * (1 - means[:split, None]), both * (1 - means[split:])
        determinant = of_v * of_h - cross**2
        p, q = (
            (of_h * with_v - cross * with_h) / determinant,
            (of_v * with_h - cross * with_v) / determinant,
        )
        self.slopes = self._placed(p), self._placed(q)
        self.scales = self._placed(1 / (both * (1 - both) + ridge - p * with_v - q * with_h))

    def state(self) -> dict[str, Any]:
        """Return the moments, and the rows that have yet to enter them."""
        return {"moments": self._moments, "pending": self._pending}

    def restore(self, state: dict[str, Any]) -> None:
        self._moments, self._pending = unpack(state, "the natural gradient", *self.state())
        self._factorise()


def _moments(means: np.ndarray) -> np.ndarray:
    """Return the second moments of binary units that have these means, given each row."""
    means = np.asarray(means)
    moments = means.T @ means / np.float32(len(means))
    np.fill_diagonal(moments, means.mean(axis=0))
    return moments
