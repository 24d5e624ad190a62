"""Samples of one fixed model, with its modes in proportion."""

from typing import Any

import numpy as np

from logz.checks import fits, whole
from logz.models import families
from logz.models.rbm.model import RBM, as_rbm
from logz.numerics.threads import limit


def sample(
    rbm: RBM,
    count: int = 100,
    rows: Any = None,
    *,
    sweeps: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Draw visible states from a model.

    A Gibbs chain rarely leaves the mode that it starts in. So a search first weighs the modes, and
    each chain starts in one with that probability.

    Parameters
    ----------
    rbm : RBM or fitted sklearn.neural_network.BernoulliRBM
    count : int
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    sweeps : int
        Gibbs sweeps of each chain.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of uint8, of shape (count, visible)
    """
    rbm = as_rbm(rbm)
    model = families.checked_target_of(rbm)
    count, sweeps = whole(count, "count"), whole(sweeps, "sweeps")
    fits(12 * count * (rbm.n_visible + rbm.n_hidden), f"Drawing {count:,} samples")
    rng = np.random.default_rng([whole(seed, "seed", 0), 3])
    rows = families.no_states(rbm) if rows is None else families.as_states(rbm, rows, "rows")
    with limit(threads):
        search = model.search(rows, rng)
        hints = search.weigh(model, 30_000, rows[:0], 64).states
        return model.sweep(search.weigh(model, 150_000, hints, count).states, rng, sweeps)
