"""Samples of the units that a row lacks, given those that it has.

Clamping them all at once would leave each chain in whatever mode it fell into. So this is
sequential imputation, an SMC: particles start as samples of the model, and the known units are
clamped a few at a time, with reweighting by their probability given the hidden layer.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from logz.diagnostics import InputError
from logz.models.rbm.model import RBM, visible_rows
from logz.numerics.progress import swept
from logz.rows.columns import Rows, in_order
from logz.rows.units import has_labels

STAGES = 40
_PARTICLES, _FEWEST, _MOST = 50_000, 16, 2048  # over all rows, and the bounds for each
_CELLS = 2**21  # particles × units at a time


def partial_rows(rbm: RBM, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return checked rows with a stand-in for each missing value, and which cells are known."""
    given = given.to_frame().T if isinstance(given, pd.Series) else given
    if isinstance(given, Rows):  # which has no missing value
        return (rows := visible_rows(rbm, given, "given")), np.ones(rows.shape, bool)
    given = in_order(given, rbm.columns, "given")
    if hasattr(type(given), "detach"):
        given = given.detach().cpu().double()
    cells = np.atleast_2d(np.array(given, object))
    known = ~pd.isna(cells)
    if isinstance(given, np.ma.MaskedArray):
        known &= ~np.atleast_2d(np.ma.getmaskarray(given))
    cells, known = cells.reshape(len(cells), -1), known.reshape(len(cells), -1)
    if cells.shape[1] != rbm.n_visible:
        raise InputError(f"given has {cells.shape[1]} columns, but {rbm.n_visible} are expected.")
    stand_in: Any = int(rbm.visible != "potts")
    if rbm.alphabet and has_labels(cells[known]):
        letters = isinstance(rbm.alphabet, str)
        stand_in = np.array(rbm.alphabet[0] if letters else [s[0] for s in rbm.alphabet], object)
    return visible_rows(rbm, np.where(known, cells, stand_in), "given"), known


def particles_for(rows: int, count: int) -> int:
    """Return the particles of each row, from which `count` samples are to come."""
    return max(min(max(_PARTICLES // rows, _FEWEST), _MOST), count)


def completed(
    model: Any,
    free: np.ndarray,
    rows: np.ndarray,
    known: np.ndarray,
    count: int,
    sweeps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return `count` completions of each row in turn. `free` are samples of the model."""
    each, blocks = particles_for(len(rows), count), []
    size = max(_CELLS // (each * model.n_visible), 1)
    for start in range(0, len(rows), size):
        clamps, fixed = model.encode(rows[start : start + size]), known[start : start + size]
        states = free[rng.integers(len(free), size=len(clamps) * each)]
        states = _clamped_by_stages(model, states, clamps, fixed, rng)
        chosen = np.arange(len(clamps))[:, None] * each + rng.permutation(each)[:count]
        blocks.append(states[chosen.ravel()])
    states, fixed = np.concatenate(blocks), known.repeat(count, 0)
    clamps, mask = states, _columns(model, fixed)
    for _ in range(0 if known.all() else sweeps):
        states = np.where(mask, clamps, model.gibbs(states, rng))
    # Real values come back exactly, and not through their standardised form.
    return np.where(fixed, rows.repeat(count, 0), model.decode(states))


def _clamped_by_stages(
    model: Any, states: np.ndarray, clamps: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    each, stages = len(states) // len(clamps), min(STAGES, known.shape[1])
    clamps, known = clamps.repeat(each, 0), known.repeat(each, 0)
    stage_of, firsts = rng.permutation(known.shape[1]) % stages, np.arange(0, len(states), each)
    for stage in range(stages):
        hidden = model.hidden.draw(model.hidden_fields(states), rng)
        fields, sites = model.visible_fields(hidden), np.flatnonzero(stage_of == stage)
        logs = (_log_chances(model, fields, clamps, sites) * known[:, sites]).sum(axis=1)
        picked = _resampled(logs.reshape(-1, each), rng) + firsts[:, None]
        mask = _columns(model, known & (stage_of <= stage))
        states = np.where(mask, clamps, model.visible.draw(fields[picked.ravel()], rng))
        swept(len(states))
    return states


def _log_chances(model: Any, fields: np.ndarray, states: np.ndarray, sites: np.ndarray) -> Any:
    """Return the log probability of each state at these sites, up to a constant of the site."""
    if model.coding.units.kind == "potts":
        shape = len(fields), model.levels, -1
        fields, states = (each.reshape(shape)[:, :, sites] for each in (fields, states))
        return (fields * states).sum(axis=1) - logsumexp(fields, axis=1)
    fields, states = fields[:, sites], states[:, sites]
    if model.levels:
        return states * fields - np.logaddexp(0, fields)
    precision = model.visible.precision[sites]
    return -0.5 * precision * np.square(states - fields / precision)


def _columns(model: Any, sites: np.ndarray) -> np.ndarray:
    """Turn a mask of sites into one of the states' columns."""
    return np.tile(sites, model.n_visible // sites.shape[1])


def _resampled(logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resample systematically within each row of log weights."""
    rows, each = logs.shape
    shares = np.exp(logs - logs.max(axis=1, keepdims=True), dtype=np.float64).cumsum(axis=1)
    offsets = np.arange(rows)[:, None]
    edges = shares / shares[:, -1:] + offsets
    points = (np.arange(each) + rng.random((rows, 1))) / each + offsets
    return (edges.ravel().searchsorted(points) - offsets * each).clip(0, each - 1)
