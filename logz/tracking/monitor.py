"""What `train` and `Tracker` share: samplers, filter, log and selection, behind one step."""

from collections.abc import Sequence

from logz.diagnostics import InputError
from logz.estimators.result import Estimate
from logz.models.rbm.exact import MAX_UNITS
from logz.models.rbm.kernels import Machine
from logz.models.rbm.model import RBM
from logz.observers.base import Observer
from logz.observers.exact import ExactObserver
from logz.samplers.record import AVERAGED, LIVE, Record
from logz.samplers.recorder import Recorder
from logz.tracking.filter import Filter, Outcome
from logz.tracking.log import Log, likelihoods
from logz.tracking.selection import Selection

_BURST = 100  # steps


class Monitor:
    """Follows a model from the outside. With no observers it only keeps the average and the log."""

    saved = ("recorder", "filter", "selection")

    def __init__(self, recorder: Recorder, observers: Sequence[Observer], log: Log) -> None:
        self.recorder, self.filter, self.log = recorder, Filter(observers), log
        self.selection = Selection()
        self._waiting: list[Record] = []

    def step(self, record: Record, live: Machine, refine: bool) -> Outcome | None:
        """Sample one step; return its outcome if it is a refinement.

        Other steps wait and are filtered in bursts. That is much quicker, since sampling pushes the
        filter's code out of the processor's caches.
        """
        self.recorder.follow(record, live)
        self._waiting.append(record)
        if not refine:
            if len(self._waiting) >= _BURST:
                self.catch_up()
            return None
        self.recorder.refine(record, live)
        if outcome := self.catch_up():
            self.selection.consider(self.estimates(record, outcome, model_of(live)))
        return outcome

    def catch_up(self) -> Outcome | None:
        """Filter and log the steps that are waiting; return the outcome of the last."""
        outcome = None
        for record in self._waiting:
            outcome = self.filter.step(record) if self.filter.observers else None
            self.log.add(record, outcome)
        self._waiting.clear()
        return outcome

    def estimates(self, record: Record, outcome: Outcome, live: RBM) -> list[Estimate]:
        """Return the estimate of the live model, and at a refinement that of the averaged too."""
        refined, models = "data" in record, {LIVE: live}
        if refined and AVERAGED in outcome.belief.names:
            models[AVERAGED] = model_of(self.recorder.average.model)
        estimates = []
        for entry, model in models.items():
            log_z, sd = outcome.estimate(entry)
            found = likelihoods(record, outcome, entry) if refined else {}
            estimates.append(
                Estimate(
                    log_z=log_z,
                    sd=sd,
                    warnings=outcome.warnings(entry),
                    model=model,
                    method="refined" if refined else "running",
                    step=record.step,
                    averaged=entry == AVERAGED,
                    train_likelihood=found.get("train_likelihood"),
                    valid_likelihood=found.get("valid_likelihood"),
                )
            )
        return estimates


def kinds_for(observers: Sequence[Observer]) -> set[str]:
    """Return the kinds of record to make for these observers. Likelihoods need the data's."""
    return {kind for observer in observers for kind in ("data", *observer.needs)}


def check_observable(observers: Sequence[Observer], n_visible: int, n_hidden: int) -> None:
    """Refuse a model that an observer would only fail on at the first refinement."""
    exact = any(isinstance(observer, ExactObserver) for observer in observers)
    if exact and min(n_visible, n_hidden) > MAX_UNITS:
        raise InputError(
            f"ExactObserver needs a layer of at most {MAX_UNITS} units, but this model is "
            f"{n_visible} × {n_hidden}. Leave it out."
        )


def model_of(machine: Machine) -> RBM:
    """Return a copy of a sampler's model, for users."""
    return RBM(machine.weights, machine.visible_bias, machine.hidden_bias)
