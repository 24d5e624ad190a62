"""Train an RBM and track it: the loop that joins the trainer, the monitor and the store."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import xarray as xr

from logz.checks import fits
from logz.diagnostics import InputError
from logz.io.files import PathLike
from logz.models.rbm.model import RBM, as_rbm
from logz.numerics.threads import limit
from logz.observers import alarms, presets
from logz.observers.base import Observer
from logz.rows import as_rows, check_columns
from logz.samplers.recorder import Recorder
from logz.tracking.interrupts import Interrupts
from logz.tracking.log import Log
from logz.tracking.monitor import Monitor, check_observable, kinds_for
from logz.tracking.snapshot import restore, snapshot
from logz.training import resuming, summary
from logz.training.progress import Progress
from logz.training.settings import Settings, documented
from logz.training.sinks import Folder, Memory
from logz.training.trainer import Trainer

_DIAGNOSE_EVERY = 50  # updates between looks at the ladder
_MOST_KEPT_WEIGHTS = 100_000
_STEP_BYTES, _OBJECT_BYTES = 200, 2000  # a step's estimates as arrays, and before they are packed


@documented
def train(
    rows: Any,
    valid: Any = None,
    *,
    test: Any = None,
    out: PathLike | None = None,
    resume: bool = False,
    observers: Sequence[Observer] | None = None,
    init: RBM | None = None,
    threads: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> xr.Dataset:
    """Train an RBM, track its log Z and likelihood, and recommend its best model.

    Parameters
    ----------
    rows : array_like of shape (rows, visible), callable or iterator
        The training data; or ``source(rng, count)``, which draws a batch with a NumPy generator; or
        an iterator of batches.
    valid : array_like, optional
        Held-out rows, on which the best model is chosen.
    test : array_like, optional
        Rows that are scored once, under the recommended model.
    out : str or path-like, optional
        The folder of the run. Without it, the run stays in memory.
    resume : bool
        Go on with the run in `out`, or start it if there is none. Settings that are left out are
        the run's own. Only `updates` may differ, to extend it.
    observers : list of Observer, optional
        Track with these, instead of those that `tracking` names.
    init : RBM, optional
        The model to start from.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.
    progress : bool
        Show a progress bar on standard error.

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
        raise InputError(f"out must be the path of a folder, not {out!r:.60}.")
    if resume and out is None:
        raise InputError("resume needs out, the folder of the run.")
    check_columns(rows, valid=valid, test=test)
    init = None if init is None else as_rbm(init)
    stored = resuming.stored(out) if resume and out is not None else {}
    chosen = Settings.of(stored.get("settings", {}) | _implied(init, stored) | settings)
    if observers is None and "observers" in stored:
        observers = presets.rebuild(stored["observers"]) or None

    with limit(threads), ExitStack() as stack:
        run = Run(rows, valid, test, chosen, observers, init)
        # A run that may end early can ask for any number of updates.
        run.check_log(whole=out is None and not chosen.patience and not isinstance(rows, Iterator))
        sink = Memory() if out is None else stack.enter_context(Folder(out, resume))
        if state := sink.state:
            step = state["run"]["trainer"]["step"]
            run.identity = resuming.continued(state["identity"], run.identity, step)
            restore(run, state["run"])
        with Progress(run, progress) as bar, Interrupts(defer=out is not None) as interrupts:
            run.loop(sink, bar, interrupts)
        if interrupts.pending:  # the caller's own handler has returned, but the run is unfinished
            raise KeyboardInterrupt
        return sink.finish(summary.audited(run))


class Run:
    """A trainer with its monitor."""

    saved = ("trainer", "monitor", "stopped")

    def __init__(
        self,
        data: Any,
        valid: Any,
        test: Any,
        settings: Settings,
        observers: Sequence[Observer] | None,
        init: RBM | None,
    ) -> None:
        self.settings, self.trainer = settings, Trainer(data, settings, init)
        rows, model = self.trainer.rows, self.trainer.model
        self.valid = None if valid is None else as_rows(valid, "valid", model.n_visible)
        self.test = None if test is None else as_rows(test, "test", model.n_visible)
        if settings.patience and valid is None:
            raise InputError("patience needs held-out rows to watch. Give validation data.")
        if observers is None:
            self.observers = presets.preset(settings.tracking, settings.tempered)
        else:
            self.observers = presets.checked(observers)
        check_observable(self.observers, model.n_visible, model.n_hidden)
        self.identity = resuming.identity(settings, self.observers, rows, self.valid, init)
        self.stopped = ""  # why it ended early

        kinds = kinds_for(self.observers)
        logged = kinds | {"ladder"} if settings.chain_log else set()
        small = settings.chain_log and model.weights.size <= _MOST_KEPT_WEIGHTS
        if small if settings.keep_models is None else settings.keep_models:
            kinds, logged = kinds | {"model"}, logged | {"model"}
        made = kinds - {"ladder"} if settings.tempered else kinds
        reference, averaging = self.trainer.reference, settings.averaging
        recorder = Recorder(made, model, rows, self.valid, reference, averaging, settings.seed)
        self.monitor = Monitor(recorder, self.observers, Log(sorted(logged)))

    def check_log(self, whole: bool) -> None:
        """Refuse a log that would outgrow memory: all of it, or else that of one segment."""
        settings, kinds = self.settings, self.monitor.log.kinds
        per_step = _STEP_BYTES
        if "ladder" in kinds and settings.tempered:
            per_step += 12 * settings.rungs * settings.chain_count
        if "model" in kinds:
            per_step += 8 * self.trainer.model.weights.size // settings.eval_every
        steps = min(settings.checkpoint_every, settings.updates)
        fits(steps * (2 * per_step + _OBJECT_BYTES), "The log of checkpoint_every updates")
        if whole:
            fits(settings.updates * 2 * per_step, "Without a folder (out), the log of this run")

    def loop(self, sink: Folder | Memory, bar: Progress, interrupts: Interrupts) -> None:
        """Train until the end, an early stop or a signal, and leave everything committed."""
        settings, trainer, monitor = self.settings, self.trainer, self.monitor
        ladder = trainer.ladder or monitor.recorder.ladder
        # No gradient is large enough to overflow between two of these looks.
        look_every = int(min(max(1 / (settings.rate(0) + 1e-9), 1), 100))
        for record in () if self.stopped else trainer.records():
            step = record.step
            refine = step % settings.eval_every == 0 or trainer.done
            if (refine or step % look_every == 0) and alarms.has_diverged(trainer.model):
                self.stopped = "diverged"
                break
            bar.show(record, monitor.step(record, trainer.model, refine))
            if ladder and step % _DIAGNOSE_EVERY == 0:
                monitor.log.note("tempering", step, ladder.diagnostics())
            if settings.patience and monitor.selection.since_best >= settings.patience:
                self.stopped = "patience"
                break
            if interrupts.pending:
                break
            if step % settings.checkpoint_every == 0 and not trainer.done:
                monitor.catch_up()
                sink.commit(self)
        monitor.catch_up()
        sink.commit(self)

    def state(self) -> dict[str, Any]:
        """Return all that resuming needs."""
        return {"identity": self.identity, "run": snapshot(self)}


def _implied(init: RBM | None, stored: dict[str, Any]) -> dict[str, Any]:
    return {"n_hidden": init.n_hidden} if init and not stored else {}
