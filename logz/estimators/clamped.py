"""Samples of the units that a row lacks, given those that it has.

Each row has a system of particles, which SMC carries to the row's conditional distribution.
"""

from typing import Any

import numpy as np
import pandas as pd

from logz.checks import within
from logz.diagnostics import InputError
from logz.models.backend import Backend
from logz.models.base import Model
from logz.models.visible import Visible
from logz.numerics.weights import resample
from logz.rows.columns import Rows, in_order
from logz.rows.units import has_labels
from logz.sampling.smc import anneal

STAGES = 40
_PARTICLES, _FEWEST, _MOST = 50_000, 16, 2048  # over all rows, and the bounds for each
_CELLS = 2**21  # particles × units at a time


def partial_rows(visible: Visible, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return checked rows with a stand-in for each missing value, and which cells are known."""
    given = given.to_frame().T if isinstance(given, pd.Series) else given
    if isinstance(given, Rows):  # which has no missing value
        return (rows := visible.rows(given, "given")), np.ones(rows.shape, bool)
    given = visible.units.labelled(in_order(given, visible.columns, "given"))
    if hasattr(type(given), "detach"):
        given = given.detach().cpu().double()
    cells = np.atleast_2d(np.array(given, object))
    known = ~pd.isna(cells)
    if isinstance(given, np.ma.MaskedArray):
        known &= ~np.atleast_2d(np.ma.getmaskarray(given))
    cells, known = cells.reshape(len(cells), -1), known.reshape(len(cells), -1)
    if cells.shape[1] != visible.width:
        raise InputError(f"given has {cells.shape[1]} columns, but {visible.width} are expected.")
    stand_in: Any = visible.some_value
    if (alphabet := visible.units.alphabet) and has_labels(cells[known]):
        letters = isinstance(alphabet, str)
        stand_in = np.array(alphabet[0] if letters else [site[0] for site in alphabet], object)
    return visible.rows(np.where(known, cells, stand_in), "given"), known


def particles_for(rows: int, count: int) -> int:
    """Return the particles of each row, from which `count` samples are to come."""
    return max(within(_PARTICLES // rows, _FEWEST, _MOST), count)


def completed(
    backend: Backend,
    model: Model,
    samples: np.ndarray,
    rows: np.ndarray,
    known: np.ndarray,
    count: int,
    sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `count` completions of each row in turn, given some samples of the model."""
    each, blocks = particles_for(len(rows), count), []
    size = max(_CELLS // (each * samples.shape[1]), 1)
    for start in range(0, len(rows), size):
        values, fixed = backend.encode(rows[start : start + size]), known[start : start + size]
        repeated = values.repeat(each, 0), fixed.repeat(each, 0)
        path, states = backend.clamping(model, samples, *repeated, rng)
        found = anneal(path, states, np.zeros((len(values), each)), STAGES, rng)
        chosen = rng.permuted(resample(found.log_weights, count, rng), axis=1)
        blocks.append(found.states[(np.arange(len(values))[:, None] * each + chosen).ravel()])
    states, fixed = np.concatenate(blocks), known.repeat(count, 0)
    chains = (path := backend.clamping(model, samples, states, fixed, rng)[0]).place(states)
    for _ in range(0 if known.all() else sweeps):
        chains = path.move(chains, 1.0, rng)
    # Real values come back exactly, and not through their standardised form.
    return np.where(fixed, rows.repeat(count, 0), backend.decode(chains.states))
