"""The factorised natural gradient's model of the Fisher matrix (Grosse and Salakhutdinov 2015).

The units have their full covariance. Each product ``v_i h_j`` is its regression on its own two
units, plus independent noise. The moments are those of both phases, and not of the chains alone:
chains that are caught in one mode have no variance, and the step would then be without bound.

A checkpoint must hold no training rows. So only the negative phase waits for the next inversion,
and the rows that stand for the positive phase are drawn when it comes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import inv

from logz.checks import unpack
from logz.models.learner import Task
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.training.objectives import Phases
from logz.settings import RIDGE

_PERIOD, _EARLY_PERIOD = 250, 25  # updates between two inversions; each costs tens of updates
_TAKEN = 12  # rows of each update
_MEMORY = _PERIOD * _TAKEN  # the rows that the earlier moments count for

# From the present model and a count: so many visible states of the positive phase, drawn afresh.
Draw = Callable[[Any, int], np.ndarray]


class Curvature:
    """Moving moments of the units, and what the step needs of them.

    If the chains are `started_at_rows`, their states are all but copies of the data. Then none is
    kept, and `draw` stands for both phases.

    Attributes
    ----------
    inverse : ndarray
        Of the covariance of all the units, the visible first.
    slopes : tuple of ndarray
        The regression of each product on its visible and on its hidden unit.
    scales : ndarray
        The inverse of the variance that is left.
    """

    def __init__(
        self, model: CompiledRBM, rows: np.ndarray, draw: Draw, started_at_rows: bool
    ) -> None:
        self._split, self._draw, self._started_at_rows = model.n_visible, draw, started_at_rows
        self._samples: list[np.ndarray] = []
        self._to_draw = 0
        self._moments = _moments(_with_hidden(model, rows[:: 1 + len(rows) // _MEMORY]))
        self._placed = model.placed
        self._factorise()

    def take(self, model: CompiledRBM, phases: Phases, step: int) -> None:
        """Take in a few rows of an update, and renew the moments if it is time to."""
        count = len(phases.signs)
        stride = max(count // _TAKEN, 1)
        left_out = range(step % stride, count if self._started_at_rows else phases.positive, stride)
        self._to_draw += len(left_out)
        if (first := left_out.start + len(left_out) * stride) < count:
            units = phases.visible[first::stride], phases.hidden[first::stride]
            self._samples.append(np.concatenate(units, axis=1))
        if step % (_PERIOD if step > _PERIOD else _EARLY_PERIOD) == 0:
            self._renew(model, step)

    def _renew(self, model: CompiledRBM, step: int) -> None:
        drawn = [_with_hidden(model, self._draw(model, self._to_draw))] if self._to_draw else []
        rows, self._samples, self._to_draw = np.concatenate(self._samples + drawn), [], 0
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
        """Return the moments, the samples that have yet to enter them, and the rows to draw."""
        return {"moments": self._moments, "samples": self._samples, "to_draw": self._to_draw}

    def restore(self, state: dict[str, Any]) -> None:
        saved = unpack(state, "the natural gradient", *self.state())
        self._moments, self._samples, self._to_draw = saved
        self._factorise()


def drawn_rows(task: Task, count: int) -> np.ndarray:
    """Draw so many training rows, each as often as its weight says."""
    return task.rows[task.rng.choice(len(task.rows), count, p=task.shares)]


def _with_hidden(model: CompiledRBM, states: np.ndarray) -> np.ndarray:
    return np.hstack([states, model.hidden.mean(model.hidden_fields(states))])


def _moments(means: np.ndarray) -> np.ndarray:
    """Return the second moments of binary units that have these means, given each row."""
    means = np.asarray(means)
    moments = means.T @ means / np.float32(len(means))
    np.fill_diagonal(moments, means.mean(axis=0))
    return moments
