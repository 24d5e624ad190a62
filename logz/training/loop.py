"""Train a model and track it: the loop that joins the trainer, the monitor and the store."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import xarray as xr

from logz.diagnostics import InputError, option, passing, worded
from logz.estimators.result import Estimate
from logz.estimators.weighting import SETTING, is_alignment
from logz.io.files import PathLike
from logz.io.migrations import current_run
from logz.io.store import RunWriter
from logz.models.base import Model
from logz.models.families import adopt_density, family_of, visible_of
from logz.numerics.device import device_of
from logz.numerics.progress import asked_bar, quiet
from logz.numerics.threads import limit
from logz.observers.base import Observer
from logz.rows.weights import Weights
from logz.settings import Settings, documented
from logz.tracking import presets
from logz.tracking.interrupts import Interrupts
from logz.training import recipe, resuming, summary
from logz.training.batches import Shuffled, is_stream
from logz.training.progress import Progress
from logz.training.run import Run
from logz.training.sinks import Sink
from logz.training.trainer import Inputs

_DIAGNOSE_EVERY = 50  # updates between looks at the ladder


@documented
def train(
    rows: Any,
    valid: Any = None,
    *,
    test: Any = None,
    out: PathLike | None = None,
    resume: bool = False,
    observers: Sequence[Observer] | None = None,
    init: Model | None = None,
    graph: Any = None,
    row_weights: Any = None,
    valid_weights: Any = None,
    test_weights: Any = None,
    device: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    callback: Callable[[dict[str, float]], Any] | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Train a model, by default an RBM; track its log Z and likelihood; recommend its best.

    Unless `updates` is given, the run tunes itself, as a pairwise model's always does: see `tune`.

    Parameters
    ----------
    rows : array_like of shape (rows, visible), callable or iterator
        The training data; or ``source(rng, count)``, which draws a batch with a NumPy generator; or
        an iterator of batches. If it names its columns, the model keeps the names, and other rows
        are matched by them.
    valid : array_like, optional
        Held-out rows, on which the best model is chosen. A tuned run that has none holds out a
        tenth of `rows`, which in an alignment is whole clusters of near-duplicates.
    test : array_like, optional
        Rows that are scored once, under the recommended model.
    out : str or path-like, optional
        The folder of the run. Without it, the run stays in memory.
    resume : bool
        Go on with the run in `out`, or start it if there is none. Settings that are left out are
        the run's own. Only `updates` may differ, to extend it.
    observers : list of Observer, optional
        Track with these, instead of those that `tracking` names.
    init : RBM, Pairwise or DBM, optional
        The model to start from. It sets the family, the kinds of unit and any graph.
    graph : array_like of shape (pairs, 2) or (visible, visible), optional
        The sites that a pairwise model couples, counting from 0: as a list, or as an adjacency
        matrix, which may be sparse. By default it couples them all.
    row_weights, valid_weights, test_weights : array_like of shape (rows,), optional
        The weight of each row, in training and in its likelihood. They replace the sequence weights
        that an alignment has by default.
    device : str or torch.device, optional
        Train and track with PyTorch there, such as on ``"cuda"``.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.
    progress : bool, optional
        Whether a terminal or a notebook gets a progress bar. By default, after a few seconds.
    callback : callable, optional
        Called at each evaluation with one flat dict: the live model's `Estimate.metrics`, and the
        averaged model's under the names that a run has for them, such as ``log_z_averaged_sd``.

    Returns
    -------
    xarray.Dataset
        The run; lazy if `out` is set. ``log_z`` and ``log_z_sd`` along ``step`` describe the live
        model. ``load_model(run)`` is the recommended model, and the ``best_*`` variables hold its
        audited figures.

    Raises
    ------
    InputError
        Before any work, if the data, the settings or the folder cannot be used.
    StoreError
        If the run cannot be written. It then stands as at its last checkpoint.
    KeyboardInterrupt, SystemExit
        On Ctrl-C and SIGTERM; if `out` is set, once the run has been saved.
    """
    if out is not None and not (isinstance(out, str | os.PathLike) and os.fspath(out)):
        raise InputError(f"{option('out')} must be the path of a folder, not {out!r:.60}.")
    if resume and out is None:
        raise InputError("resume needs out, the folder of the run.")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of one dict, not {callback!r:.60}.")
    init = None if init is None else adopt_density(init)
    stored = resuming.stored(out) if resume and out is not None else {}
    implied = family_of(init).settings_of(init) if init and not stored else {}
    given = stored.get("settings", {}) | implied | settings
    if given.get(SETTING) is None:
        given[SETTING] = _weighs_sequences(rows, init, row_weights, stored)
    chosen = Settings.of(recipe.opening(given, own_observers=observers is not None))
    if observers is None and "observers" in stored:
        observers = presets.rebuild(stored["observers"]) or None

    with limit(threads), ExitStack() as stack:
        inputs = Inputs(
            valid=valid,
            test=test,
            weights=Weights(row_weights, valid_weights, test_weights),
            init=init or stored.get("like"),
            graph=graph,
            device=device_of(device),
            given=frozenset(name for name, each in given.items() if each is not None),
            columns=stored.get("columns"),
            held_out=stored.get("held_out"),
        )
        run = Run(rows, chosen, inputs, observers, init)
        if callback and not run.observers:
            raise InputError("callback gets the tracked figures, so tracking cannot be None.")
        if not (progress or progress is None):
            stack.enter_context(quiet())
        # A run that may end early can ask for any number of updates.
        run.check_log(whole=out is None and not chosen.patience and not isinstance(rows, Iterator))
        sink = Sink(None if out is None else stack.enter_context(RunWriter(out, resume)))
        if state := sink.writer and sink.writer.state:
            run.restore(current_run(state))
        if held := run.trainer.held_out:
            warnings.warn(
                f"There are no validation rows, so {len(held.rows):,} of the "
                f"{len(held.rows) + len(run.trainer.rows):,} training rows are held out. Give "
                f"{worded('valid', '--valid')}, or {passing('hold_out', 0)} to train on all.",
                stacklevel=2,
            )
        elif valid is None and chosen.hold_out and isinstance(run.trainer.batches, Shuffled):
            warnings.warn(
                "There are no validation rows, and too few rows to hold any out, so nothing will "
                "show overfitting.",
                stacklevel=2,
            )
        updates = "updates" if run.settings.updates else "updates at most"
        most, done = run.settings.most_updates, max(run.trainer.step, 0)
        with (
            asked_bar(progress, "training", updates, most, done) as bar,
            Interrupts(defer=out is not None) as interrupts,
        ):
            _loop(run, sink, Progress(run, bar), interrupts, callback)
        if interrupts.pending:  # the caller's own handler has returned, but the run is unfinished
            raise KeyboardInterrupt
        summarised = summary.audited(run)
        del run, inputs, state  # finishing reads the checkpoint, which has all their models again
        finished = sink.finish(summarised)
    if chosen.tune and "note" in finished.attrs:  # a user who gave no length could not know
        warnings.warn(finished.attrs["note"], stacklevel=2)
    return finished


def _weighs_sequences(rows: Any, init: Model | None, weights: Any, stored: Any) -> bool | None:
    """Return the default: yes for an alignment, but a run that has begun goes on as it began."""
    if not stored:
        aligned = is_alignment(rows) or (init is not None and is_alignment(visible_of(init)))
        return aligned and not is_stream(rows)
    if stored["settings"].get(SETTING) is not None:
        return stored["settings"][SETTING]
    return True if weights is None else None  # it had weights, of a kind that it does not record


def _loop(run: Run, sink: Sink, bar: Progress, interrupts: Interrupts, callback: Any) -> None:
    """Train until the end, an early stop or a signal, and leave everything committed."""
    settings, trainer, monitor = run.settings, run.trainer, run.monitor
    # No gradient is large enough to overflow between two of these looks.
    look_every = int(min(max(1 / (settings.rate(0) + 1e-9), 1), 100))
    first = min(settings.eval_every, settings.checkpoint_every)
    for record in () if run.stopped else run.records():
        step = record.step
        refine = step % settings.eval_every == 0 or trainer.done
        if (refine or step % look_every == 0) and trainer.family.divergence(trainer.model):
            run.stopped = "diverged"
            break
        monitor.step(record, trainer.model, refine)
        run.feed_back(record)
        estimates = monitor.estimates() if refine and run.observers else []
        bar.show(step, estimates)
        if callback and estimates:
            callback(_metrics(*estimates))
        if step % _DIAGNOSE_EVERY == 0 and (ladder := run.ladder):
            monitor.log.note("tempering", step, ladder.diagnostics())
        if settings.patience and monitor.selection.since_best >= settings.patience:
            run.stopped = "patience"
            break
        if interrupts.pending:
            break
        # With the first evaluation too, or a run that is killed early keeps no trained model.
        if (step % settings.checkpoint_every == 0 or step == first) and not trainer.done:
            sink.commit(run)
    sink.commit(run)


def _metrics(live: Estimate, averaged: Estimate | None = None) -> dict[str, float]:
    found = live.metrics()
    for name, value in averaged.metrics().items() if averaged else ():
        if name != "step":
            stem = name.removesuffix("_sd")
            found[f"{stem}_averaged{name.removeprefix(stem)}"] = value
    return found
