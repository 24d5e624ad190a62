"""The online hook, for anyone's training loop."""

import copy
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from logz.checks import whole
from logz.diagnostics import InputError
from logz.estimators.result import Estimate
from logz.io.files import PathLike, is_logz_file, plain
from logz.io.state import load_state, save_state
from logz.io.store import join
from logz.models.rbm.kernels import Machine
from logz.models.rbm.model import RBM, as_rbm, parameters
from logz.numerics.threads import limit
from logz.observers import alarms, presets
from logz.observers.base import Observer
from logz.rows import as_rows, check_columns
from logz.samplers.record import Record
from logz.samplers.recorder import Recorder
from logz.samplers.reference import data_logits
from logz.tracking.filter import Filter, Outcome
from logz.tracking.interrupts import Interrupts
from logz.tracking.log import Log
from logz.tracking.monitor import Monitor, check_observable, kinds_for
from logz.tracking.snapshot import restore, snapshot

_LAST_STEP = 10**15  # the log holds it exactly, even as a float
_SEGMENT = 1000  # steps; packed into arrays, they take far less memory


class Tracker:
    """Tracks log Z and likelihood through your own training loop.

    It needs only the parameters. It copies them, and leaves your random state alone.

    Parameters
    ----------
    rows : array_like of shape (rows, visible)
        The training data, or a few thousand rows of it.
    valid : array_like of shape (rows, visible), optional
        Held-out rows, for validation likelihood and early stopping.
    observers : list of Observer, optional
        The default is `default_observers`. ``[AISObserver(), BridgeObserver()]`` is the method of
        Desjardins et al. (2011), on a private ladder.
    seed : int
    eval_every : int
        The most updates between refinements. `estimate` refines at other steps too.
    averaging : int
        The time constant of the averaged model, in updates.
    chain_log : bool
        Keep the samplers' records in `history`, so that `filter_log` can filter it again.
    threads : int, optional
        The most threads to use. The default is ``OMP_NUM_THREADS``, or else every core.
    """

    def __init__(
        self,
        rows: Any,
        valid: Any = None,
        *,
        observers: Sequence[Observer] | None = None,
        seed: int = 0,
        eval_every: int = 500,
        averaging: int = 500,
        chain_log: bool = False,
        threads: int | None = None,
    ) -> None:
        check_columns(rows, valid=valid)
        self._rows = as_rows(rows, "rows").copy()
        self._valid = None if valid is None else as_rows(valid, "valid", self._rows.shape[1]).copy()
        chosen = presets.default_observers() if observers is None else presets.checked(observers)
        self._observers = copy.deepcopy(chosen)
        self._options = {
            "seed": whole(seed, "seed", 0),
            "eval_every": whole(eval_every, "eval_every"),
            "averaging": whole(averaging, "averaging"),
            "chain_log": bool(chain_log),
        }
        self._threads = None if threads is None else whole(threads, "threads")
        self._segments: list[xr.Dataset] = []
        self._refined_at = -math.inf
        self._latest: _Step | None = None
        self._diverged: Estimate | None = None
        self._midway = False

    def update(self, rbm: RBM, step: int | None = None) -> None:
        """Take in the latest model.

        Parameters
        ----------
        rbm : RBM or fitted sklearn.neural_network.BernoulliRBM
        step : int, optional
            Its number of updates, if you do not call this after every one. The default is one more
            than at the last call. The samplers keep pace by it, so give it if you skip updates.
        """
        self._require_whole()
        rbm, last = as_rbm(rbm), self._latest
        newest = self._diverged.step if self._diverged else last.record.step if last else None
        least = 0 if newest is None else newest + 1
        step = max(least, 1) if step is None else whole(step, "step", least, _LAST_STEP)
        shape = self._rows.shape[1], last.rbm.n_hidden if last else rbm.n_hidden
        if rbm.weights.shape != shape:
            raise InputError(
                f"The model has {rbm.n_visible} × {rbm.n_hidden} weights, but the tracker's rows "
                f"and earlier models call for {shape[0]} × {shape[1]}."
            )
        check_observable(self._observers, *shape)
        if alarms.has_diverged(rbm):
            self._diverged = _unknown(rbm, self._rows, step)
            return
        with self._changing():
            monitor = self._close(last) if last else self._start(rbm)
            self._latest, self._diverged = _Step(monitor, Record(step), rbm), None
            monitor.recorder.follow(self._latest.record, self._latest.machine)
            if step - self._refined_at >= self._options["eval_every"]:
                self._refine(self._latest)

    def estimate(self, *, refine: bool = True, averaged: bool = False) -> Estimate:
        """Return the estimate for the latest model.

        Parameters
        ----------
        refine : bool
            Spend the time of some hundred updates on it, and get the likelihoods too. Otherwise
            take the running estimate, which is rougher and says so in its sd.
        averaged : bool
            Describe the moving average of the parameters instead. This always refines.

        Returns
        -------
        Estimate
        """
        if self._diverged:
            return self._diverged
        latest = self._require_model()
        if (refine or averaged) and "data" not in latest.record:
            with self._changing():
                self._refine(latest)
        with limit(self._threads):
            estimates = latest.estimates()
        if averaged and len(estimates) == 1:
            raise InputError("These observers do not track the averaged model.")
        return estimates[1 if averaged else 0]

    def should_stop(self, patience: int = 10) -> bool:
        """Say whether validation likelihood has gone `patience` refinements without a new best."""
        if self._valid is None:
            raise InputError("Early stopping needs held-out rows: Tracker(rows, valid).")
        stale = self._latest.monitor.selection.since_best if self._latest else 0
        return stale >= whole(patience, "patience") or self._diverged is not None

    def best(self, budget: int | None = None) -> Estimate:
        """Return the best model so far, live or averaged, with an independent estimate of it.

        The best has the highest validation likelihood among the refined estimates that had no
        warning. Without validation rows it is the better of the latest two on the training rows.

        Parameters
        ----------
        budget : int, optional
            That of `estimate_log_z`, which makes the audit.

        Returns
        -------
        Estimate
        """
        selection = self._require_model().monitor.selection
        self.estimate()
        with limit(self._threads):
            return selection.audit(self._rows, self._options["seed"], budget)[0]

    @property
    def history(self) -> xr.Dataset:
        """Every estimate so far, in the form of a run."""
        latest = self._require_model()
        tail = Log(latest.monitor.log.kinds)
        tail.add(latest.record, latest.filtered()[1])
        attrs = {
            "settings": json.dumps(self._options),
            "observers": json.dumps(presets.describe(self._observers)),
            "warnings": json.dumps(self.estimate(refine=False).warnings),
        }
        segments = [*self._segments, latest.monitor.log.segment(), tail.segment()]
        return join(segments, xr.Dataset(attrs=attrs))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Save the tracker, with its rows and history, as a netCDF file.

        Parameters
        ----------
        path : str or path-like
        overwrite : bool
            Replace a file of another kind too. An earlier tracker is always replaced, atomically.
        """
        self._require_whole()
        if Path(path).exists() and not overwrite and is_logz_file(path) != "tracker":
            raise InputError(f"{path} exists, and is not a tracker. Choose another name.")
        state: dict[str, Any] = {
            "options": self._options,
            "observers": presets.describe(self._observers),
            "width": self._rows.shape[1],
            "rows": [np.packbits(r, 1) for r in (self._rows, self._valid) if r is not None],
            "refined_at": self._refined_at,
        }
        if latest := self._latest:
            state["latest"] = [latest.record.step, dict(latest.record), parameters(latest.rbm)]
            state["monitor"] = snapshot(latest.monitor)
            log = join([*self._segments, latest.monitor.log.segment()], xr.Dataset())
            state["log"] = {n: (v.dims, v.values, plain(v.attrs)) for n, v in log.variables.items()}
        if self._diverged:
            state["diverged"] = [self._diverged.step, parameters(self._diverged.model)]
        save_state(state, path, "tracker")

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        observers: Sequence[Observer] | None = None,
        threads: int | None = None,
    ) -> Self:
        """Restore a saved tracker. It goes on exactly as the original would have.

        Parameters
        ----------
        path : str or path-like
        observers : list of Observer, optional
            The same as before; needed only if some were your own.
        threads : int, optional
        """
        state = load_state(path, "tracker")
        observers = presets.same_as(state["observers"], observers)
        rows = [np.unpackbits(packed, 1, state["width"]) for packed in state["rows"]]
        tracker = cls(*rows, observers=observers, threads=threads, **state["options"])
        tracker._refined_at = state["refined_at"]
        if "latest" in state:
            step, kinds, arrays = state["latest"]
            monitor = restore(tracker._start(rbm := RBM(*arrays)), state["monitor"])
            tracker._latest = _Step(monitor, Record(step, **kinds), rbm)
            tracker._segments = [xr.Dataset(state["log"])]
        if "diverged" in state:
            step, arrays = state["diverged"]
            tracker._diverged = _unknown(RBM(*arrays), tracker._rows, step)
        return tracker

    def _start(self, rbm: RBM) -> Monitor:
        kinds, options = kinds_for(self._observers), self._options
        recorder = Recorder(
            kinds,
            Machine(*parameters(rbm)),
            self._rows,
            self._valid,
            data_logits(self._rows),
            options["averaging"],
            options["seed"],
        )
        return Monitor(
            recorder, self._observers, Log(sorted(kinds) if options["chain_log"] else ())
        )

    def _close(self, last: "_Step") -> Monitor:
        """Make the latest step final, now that no refinement of it can follow."""
        monitor = last.monitor
        monitor.filter, outcome = last.filtered(final=True)
        monitor.log.add(last.record, outcome)
        if len(monitor.log) >= _SEGMENT:
            self._segments.append(monitor.log.flush())
        return monitor

    def _refine(self, latest: "_Step") -> None:
        latest.refine()
        self._refined_at = latest.record.step

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Guard a change: samplers that moved without the filter would bias all that follows."""
        with Interrupts(fatal=False), limit(self._threads):
            self._midway = True
            yield
            self._midway = False

    def _require_whole(self) -> None:
        if self._midway:
            raise InputError(
                "An earlier call to this tracker did not finish, so its estimates would be wrong. "
                "Load a saved tracker, or make a new one."
            )

    def _require_model(self) -> "_Step":
        self._require_whole()
        if not self._latest:
            raise InputError(
                alarms.diverged() if self._diverged else "Call tracker.update(rbm) first."
            )
        return self._latest


class _Step:
    """The latest step. It may yet be refined, so for now it goes through copies of the filter.

    That leaves one record per step, and so the history can be filtered again to the same result.
    """

    def __init__(self, monitor: Monitor, record: Record, rbm: RBM) -> None:
        self.monitor, self.record, self.rbm = monitor, record, rbm
        self.machine = Machine(*parameters(rbm))
        self._filtered: tuple[Filter, Outcome] | None = None

    def filtered(self, final: bool = False) -> tuple[Filter, Outcome]:
        if not self._filtered:
            stepped = self.monitor.filter if final else copy.deepcopy(self.monitor.filter)
            self._filtered = stepped, stepped.step(self.record)
        return self._filtered

    def estimates(self) -> list[Estimate]:
        return self.monitor.estimates(self.record, self.filtered()[1], self.rbm)

    def refine(self) -> None:
        self.monitor.recorder.refine(self.record, self.machine)
        self._filtered = None
        self.monitor.selection.consider(self.estimates())


def _unknown(rbm: RBM, rows: np.ndarray, step: int) -> Estimate:
    """Return all that can be said of a diverged model: a lower bound, of unknown slack."""
    with np.errstate(all="ignore"):
        bound = float(np.nan_to_num(-rbm.free_energy(rows[:100]).min()))
    warnings = [alarms.diverged()]
    return Estimate(
        log_z=bound, sd=math.inf, warnings=warnings, model=rbm, method="running", step=step
    )
