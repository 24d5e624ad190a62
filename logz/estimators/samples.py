"""Samples of one fixed model, with its modes in proportion."""

from typing import Any

import numpy as np

from logz.checks import fits, whole
from logz.models import families
from logz.models.dbn import DBN, Directed, lifted
from logz.models.rbm.model import RBM, as_rbm
from logz.numerics.threads import limit
from logz.rows.columns import remembered


def sample(
    rbm: RBM | DBN,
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
    rbm : RBM, DBN or fitted sklearn.neural_network.BernoulliRBM
    count : int
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    sweeps : int
        Gibbs sweeps of each chain.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of shape (count, visible)
        Rows as the model takes them. Those of Potts units have its ``alphabet``, if it has one.
    """
    if isinstance(rbm, DBN):
        rng = np.random.default_rng([whole(seed, "seed", 0), 8])
        options: Any = {"sweeps": sweeps, "seed": seed, "threads": threads}
        above = sample(rbm.layers[-1], count, lifted(rbm, rows, rng), **options)
        drawn = Directed(rbm.layers[:-1]).down(np.asarray(above), rng)
        return remembered(drawn, None, False, rbm.layers[0].alphabet)
    rbm = as_rbm(rbm)
    rows = families.guide(rbm, rows)
    model = families.checked_target_of(rbm, rows)
    count, sweeps = whole(count, "count"), whole(sweeps, "sweeps")
    fits(12 * count * (rbm.visible_bias.size + rbm.n_hidden), f"Drawing {count:,} samples")
    rng = np.random.default_rng([whole(seed, "seed", 0), 3])
    with limit(threads):
        search = model.search(rows := model.encode(rows), rng)
        hints = search.weigh(model, 30_000, rows[:0], 64).states
        states = model.sweep(search.weigh(model, 150_000, hints, count).states, rng, sweeps)
    return remembered(model.decode(states), None, False, rbm.alphabet)
