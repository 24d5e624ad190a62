"""The entry point: check everything, train what has not finished, and rank."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from logz.checks import whole
from logz.diagnostics import InputError, worded
from logz.estimators.weighting import weighting
from logz.io.files import PathLike
from logz.models.families import family_named
from logz.models.learner import Task
from logz.models.visible import Visible
from logz.numerics import cluster
from logz.numerics.progress import asked_bar
from logz.rows.columns import names_of, remembered
from logz.rows.units import Units
from logz.rows.weights import Weights
from logz.sweeping.folder import GRAPH, RUNS, SweepFolder
from logz.sweeping.grid import Grid
from logz.sweeping.job import Job
from logz.sweeping.ranking import rank
from logz.tracking.held_rows import packed
from logz.training.resuming import fingerprint

_SOURCE_ROWS = 2000  # drawn from a source, to recognise it by


def sweep(
    rows: Any,
    valid: Any,
    grid: Mapping[str, Sequence[Any]],
    *,
    test: Any = None,
    graph: Any = None,
    row_weights: Any = None,
    valid_weights: Any = None,
    test_weights: Any = None,
    out: PathLike | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Train every combination of some settings on Dask, and rank the runs on validation data.

    Each run has one thread, so the results do not depend on the cluster. A run that diverges,
    fails or keeps killing its worker is reported, and the others go on.

    Parameters
    ----------
    rows : array_like of shape (rows, visible), or callable
        The training data, or ``source(rng, count)`` as for `train`.
    valid : array_like
        Held-out rows. They alone decide the ranks.
    grid : mapping
        Lists of values for settings of `train`: ``{"n_hidden": [20, 50], "seed": [0, 1]}``.
    test : array_like, optional
        Rows to score under each run's model. They are never sent to the workers.
    graph : array_like of shape (pairs, 2) or (visible, visible), optional
        The sites that every run's pairwise model couples, as for `train`.
    row_weights, valid_weights, test_weights : array_like of shape (rows,), optional
        As for `train`.
    out : str or path-like, optional
        The folder of the sweep, for ``sweep.nc``, the winner's ``model.nc`` and the runs. A second
        call skips the runs that have finished and resumes the others.
    scheduler : str or dask.distributed.Client, optional
        The address of a Dask scheduler. The default is a cluster on this machine.
    workers : int, optional
        The most runs at a time. The default is one per core, or per worker of `scheduler`.
    progress : bool, optional
        Whether a terminal or a notebook gets a progress bar. By default, after a few seconds.
    **settings
        Settings of `train` that all runs share. The runs tune themselves only with ``tune=True``,
        or if the model is pairwise.

    Returns
    -------
    xarray.Dataset
        With a dimension for each setting of the grid: ``log_z``, ``valid_likelihood`` and their
        sds, ``status``, ``warnings``, ``rank`` and ``tied``. A run has no rank if it has any
        warning but ``over-budget``.
        ``load_model(result)`` is the winner, and the ``best_*`` variables hold its figures. The
        attribute ``verdict`` says whether it can be told apart from the other leaders.

    Raises
    ------
    InputError
        Before any work, if a run's settings or the data cannot be used, if `out` holds a sweep of
        other data or fixed settings, or if Dask is missing or the scheduler cannot be reached.
    StoreError
        If `out` cannot be written.
    """
    cells = Grid(grid, settings)
    workers = None if workers is None else whole(workers, "workers")
    if isinstance(rows, Iterator):
        raise InputError("Runs cannot share an iterator. Give rows, or a function (rng, count).")
    if valid is None:
        give = worded("validation data", "--valid")
        raise InputError(f"A sweep ranks its runs on held-out rows. Give {give}.")
    shown = rows(np.random.default_rng(0), _SOURCE_ROWS) if callable(rows) else rows
    columns, units = names_of(shown), Units.of(cells.cells[0].visible, shown, valid, test)
    shown = units.rows(shown, "rows")
    valid, test = units.held_out(valid, test, shown.shape[1], columns)
    weights = Weights(row_weights, valid_weights, test_weights)
    weights = weights.checked(None if callable(rows) else shown, valid, test)
    visible, choice = Visible(units, shown.shape[1]), cells.cells[0].sequence_weights
    if not callable(rows):  # as the runs would, so that the ranking has their weights
        splits = zip((shown, valid, test), weights, strict=True)
        weights = Weights(
            *(w if x is None else weighting(x, visible, choice, w)[0] for x, w in splits)
        )
    for cell in cells.cells:
        family_named(cell.model).check_memory(replace(cell, visible=units.kind), visible)
    pairs = None if graph is None else _checked_graph(graph, cells, visible, shown)
    cluster.check(scheduler, rows)

    if units.states and not units.alphabet:  # so that every run has room for the test rows' states
        units = replace(units, alphabet=(tuple(map(str, range(units.states))),) * shown.shape[1])
    sent = [packed(remembered(each, None, alphabet=units.alphabet)) for each in (shown, valid)]
    job = partial(Job, rows if callable(rows) else sent[0], sent[1], columns)
    shared = {"row_weights": weights.rows, "valid_weights": weights.valid, "graph": pairs}
    fingerprints = {
        "the training data": "a source that draws " * callable(rows)
        + fingerprint(shown, weights.rows, ""),
        "the validation data": fingerprint(valid, weights.valid, ""),
    }
    if pairs is not None:
        fingerprints[GRAPH] = fingerprint(pairs, None)
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(SweepFolder(out, cells, fingerprints))
        results: list[Any] = [folder and folder.load(n) for n in range(len(cells.cells))]
        places = [
            (str(folder.run_folder(n)), str(folder.marker)) if folder else (None, None)
            for n in range(len(results))
        ]
        tasks = {
            n: job(cells.given(n) | shared, *places[n]).run
            for n in range(len(results))
            if results[n] is None
        }
        if tasks:
            done = len(results) - len(tasks)
            with (
                cluster.connect(scheduler, workers, len(tasks)) as client,
                closing(cluster.dispatch(client, tasks, workers)) as outcomes,
                asked_bar(progress, "sweep", "runs", len(results), done) as bar,
            ):
                for n, outcome in outcomes:
                    results[n] = outcome
                    if folder and isinstance(outcome, xr.Dataset):
                        folder.store(n, outcome)
                    bar.update()
        ranking = rank(cells, results, _folders(folder, len(results)), valid, test, weights)
        if folder:
            folder.finish(ranking)
    return ranking


def _checked_graph(graph: Any, grid: Grid, visible: Visible, rows: np.ndarray) -> np.ndarray:
    """Return a graph's sorted pairs, by making the first model of each family in the grid."""
    for cell in {cell.model: cell for cell in grid.cells}.values():
        family, settings = family_named(cell.model), replace(cell, visible=visible.units.kind)
        rng = np.random.default_rng(0)
        task = Task(visible, rows[:100], None, settings, None, graph, None, rng, len(rows))
        learner = family.learner(task)
    return family.fixed_arrays(learner.backend.public(learner.model))["pairs"]


def _folders(folder: SweepFolder | None, count: int) -> list[str]:
    """Name the run folders that exist. A worker on another file system makes none."""
    paths = [folder and folder.run_folder(n) for n in range(count)]
    return [f"{RUNS}/{path.name}" if path and path.is_dir() else "" for path in paths]
