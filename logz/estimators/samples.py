"""Samples of one fixed model, with its modes in proportion."""

import os
from typing import Any

import numpy as np
import xarray as xr

from logz.checks import fits, whole
from logz.diagnostics import InputError, option
from logz.estimators import clamped
from logz.io.models import load_model
from logz.models import families
from logz.models.dbn import DBN, Directed, lifted
from logz.models.rbm.model import as_rbm
from logz.numerics.progress import working
from logz.numerics.threads import limit
from logz.rows.columns import remembered

_LOOK, _WEIGH = 30_000, 150_000  # sweeps that find the modes, and that weigh them
_STARTS, _APART = (
    2048,
    50,
)  # samples that clamping starts from, and the sweeps that part their copies


def sample(
    rbm: Any,
    count: int | None = None,
    rows: Any = None,
    *,
    given: Any = None,
    sweeps: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Draw visible states from a model.

    A Gibbs chain rarely leaves the mode that it starts in. So a search first weighs the modes, and
    each chain starts in one with that probability.

    Parameters
    ----------
    rbm : RBM, DBN, run, path or fitted sklearn.neural_network.BernoulliRBM
    count : int, optional
        The default is 100; with `given` it is the number for each row, by default 1.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    given : array_like of shape (visible,) or (rows, visible), optional
        Rows whose values are clamped, with NaN or None for the units to draw. The result has
        `count` completions of the first row, then of the second, and so on, with the columns in
        the model's order.
    sweeps : int
        Gibbs sweeps of each chain.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of shape (count, visible)
        Rows as the model takes them. Those of Potts units have its ``alphabet``, if it has one.
    """
    if isinstance(rbm, str | os.PathLike | xr.Dataset):
        rbm = load_model(rbm)
    if isinstance(rbm, DBN):
        if given is not None:
            raise InputError(f"{option('given')} needs an RBM, not a deep belief net.")
        rng = np.random.default_rng([whole(seed, "seed", 0), 8])
        options: Any = {"sweeps": sweeps, "seed": seed, "threads": threads}
        above = sample(rbm.layers[-1], count, lifted(rbm, rows, rng), **options)
        drawn = Directed(rbm.layers[:-1]).down(np.asarray(above), rng)
        return remembered(drawn, None, False, rbm.layers[0].alphabet)
    rbm = as_rbm(rbm)
    rows = families.guide(rbm, rows)
    model = families.checked_target_of(rbm, rows)
    count = whole((100 if given is None else 1) if count is None else count, "count")
    sweeps, starts, work = whole(sweeps, "sweeps"), count, _LOOK + _WEIGH
    total = count
    if given is not None:
        given, known = clamped.partial_rows(rbm, given)
        total, each = count * len(given), clamped.particles_for(len(given), count)
        starts, work = max(each, _STARTS), work + clamped.STAGES * each * len(given)
    fits(12 * total * (rbm.visible_bias.size + rbm.n_hidden), f"Drawing {total:,} samples")
    rng = np.random.default_rng([whole(seed, "seed", 0), 3])
    with limit(threads), working("sampling", work + total * sweeps):
        search = model.search(rows := model.encode(rows), rng)
        hints = search.weigh(model, _LOOK, rows[:0], 64).states
        states = search.weigh(model, _WEIGH, hints, starts).states
        if given is None:
            drawn = model.decode(model.sweep(states, rng, sweeps))
        else:
            states = model.sweep(states, rng, min(sweeps, _APART))
            drawn = clamped.completed(model, states, np.asarray(given), known, count, sweeps, rng)
    return remembered(drawn, None if given is None else rbm.columns, False, rbm.alphabet)
