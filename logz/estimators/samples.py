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
from logz.models.families import family_of
from logz.numerics.progress import working
from logz.numerics.threads import limit
from logz.rows.columns import remembered
from logz.sampling.replica import replicate

_LOOK, _WEIGH = 30_000, 150_000  # sweeps that find the modes, and that weigh them
_STARTS, _APART = 2048, 50  # samples that clamping starts from, and sweeps that part their copies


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

    A Gibbs chain rarely leaves the mode that it starts in. So SMC first weighs the modes, and each
    chain starts from one of its particles.

    Parameters
    ----------
    rbm : RBM, Model, DBN, run, path or fitted sklearn.neural_network.BernoulliRBM
    count : int, optional
        The default is 100; with `given` it is the number for each row, by default 1.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    given : array_like of shape (visible,) or (rows, visible), optional
        Rows whose values are clamped, with NaN or None for the units to draw. The result has
        `count` completions of the first row, then of the second, and so on, with the columns in
        the model's order.
    sweeps : int
        Moves of each chain.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of shape (count, visible)
        Rows as the model takes them. Those of Potts units have its ``alphabet``, if it has one.
    """
    if isinstance(rbm, str | os.PathLike | xr.Dataset):
        rbm = load_model(rbm)
    family, seed = family_of(whole_model := families.adopt(rbm)), whole(seed, "seed", 0)
    if (top := family.undirected(whole_model)) is not whole_model and given is not None:
        raise InputError(f"{option('given')} needs an RBM, not a deep belief net.")
    rng, visible = np.random.default_rng([seed, 3]), family.visible(whole_model)
    rows = families.visible_of(top).guide(family.lift(whole_model, rows, rng))
    backend, model = families.compiled(top, rows)
    count = whole((100 if given is None else 1) if count is None else count, "count")
    sweeps, starts, total, work = whole(sweeps, "sweeps"), count, count, _LOOK + _WEIGH
    if given is not None:
        given, known = clamped.partial_rows(visible, given)
        total, each = count * len(given), clamped.particles_for(len(given), count)
        starts, work = max(each, _STARTS), work + clamped.STAGES * each * len(given)
    fits(12 * total * families.units_of(top), f"Drawing {total:,} samples")
    with limit(threads), working("sampling", work + total * sweeps):
        search = backend.search(rows := backend.encode(rows), rng)
        hints = replicate(model, search, _LOOK, rows[:0]).particles.resampled(64, rng).states
        particles = replicate(model, search, _WEIGH, hints, starts).particles
        states = rng.permutation(particles.resampled(starts, rng).states)
        if given is None:
            drawn = backend.decode(backend.sweep(model, states, rng, sweeps))
            drawn = family.lower(whole_model, drawn, rng)
        else:
            states, given = (
                backend.sweep(model, states, rng, min(sweeps, _APART)),
                np.asarray(given),
            )
            drawn = clamped.completed(backend, model, states, given, known, count, sweeps, rng)
    return remembered(
        drawn, None if given is None else visible.columns, False, visible.units.alphabet
    )
