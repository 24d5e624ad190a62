"""A run in progress: a trainer with its monitor, and all that resuming needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from logz.checks import fits, unpack
from logz.diagnostics import InputError, option, worded
from logz.estimators.exact import check_enumerable
from logz.models.rbm.model import RBM
from logz.numerics.device import Device
from logz.observers.base import Observer
from logz.rows.columns import Names
from logz.rows.weights import Weights
from logz.samplers.data import Parameters
from logz.samplers.record import Record
from logz.samplers.recorder import Recorder
from logz.samplers.tempering import Ladder, Tempering
from logz.samplers.trajectory import Trajectory
from logz.settings import Settings
from logz.tracking import presets
from logz.tracking.monitor import Monitor
from logz.training import resuming
from logz.training.chains import Exchanging
from logz.training.trainer import Trainer
from logz.training.tuning import Score
from logz.version import FORMAT_VERSION

_MOST_KEPT_WEIGHTS = 100_000
_UNLEARN_EVERY = 10  # updates; a screening costs about as much as one
_FOUND = 16  # of the tracker's particles, that are screened too
_STEP_BYTES, _OBJECT_BYTES = 200, 2000  # a step's estimates as arrays, and before they are packed


class Run:
    """A trainer with its monitor."""

    def __init__(
        self,
        data: Any,
        valid: Any,
        test: Any,
        settings: Settings,
        observers: Sequence[Observer] | None,
        init: RBM | None,
        columns: Names | None = None,
        given: Mapping[str, Any] | None = None,
        weights: Weights = Weights(),  # noqa: B008
        device: Device | None = None,
    ) -> None:
        trainer = Trainer(data, settings, init, columns, given, (valid, test), weights.rows, device)
        self.trainer, self.device = trainer, device
        self.settings = settings = trainer.settings
        rows, model, columns = trainer.rows, trainer.model, trainer.columns
        self.valid, self.test = trainer.units.held_out(valid, test, rows.shape[1], columns)
        self.weights = weights._replace(rows=trainer.weights).checked(rows, self.valid, self.test)
        if held := trainer.held_out:
            valid, self.valid = held.rows, held.rows
            self.weights = self.weights._replace(valid=held.weights)
        if settings.patience and valid is None:
            raise InputError(
                f"{option('patience')} needs held-out rows to watch. Give "
                f"{worded('validation data', '--valid')}."
            )
        if observers is None:
            self.observers = presets.preset(settings.tracking, settings.tempered)
        else:
            self.observers = presets.checked(observers)
        presets.check_tolerance(self.observers, settings.tolerance)
        check_enumerable(self.observers, model.public())
        self.identity = resuming.identity(
            settings, self.observers, rows, self.valid, init, columns, self.weights
        )
        self.stopped = ""  # why it ended early
        self.scores: list[Score] = []

        kinds = presets.kinds_for(self.observers)
        logged = kinds | {Tempering.kind} if settings.chain_log else set()
        small = settings.chain_log and model.weights.size <= _MOST_KEPT_WEIGHTS
        if small if settings.keep_models is None else settings.keep_models:
            kinds, logged = kinds | {Parameters.kind}, logged | {Parameters.kind}
        borrowed = isinstance(self.trainer.sampler, Exchanging)
        if lent := borrowed or settings.unlearn:
            kinds = kinds | {Trajectory.kind}
        recorder = Recorder(
            kinds - {Tempering.kind} if settings.tempered else kinds,
            presets.samplers_for(self.observers),
            model,
            self.trainer.reference,
            trainer.states,
            None if self.valid is None else model.encode(self.valid),
            weights=self.weights,
            averaging=settings.averaging,
            seed=settings.seed,
            tolerance=settings.tolerance,
        )
        if recorder.plan:
            recorder.plan.lent, recorder.plan.borrowed = lent, borrowed
        self.monitor = Monitor(recorder, self.observers, logged)

    def feed_back(self, record: Record) -> None:
        """Lend the trainer what the tracking has found. Nothing else passes that way."""
        trainer, monitor = self.trainer, self.monitor
        chains, model, recorder = trainer.sampler, trainer.model, monitor.recorder
        if isinstance(chains, Exchanging) and Trajectory.kind in record:
            count = len(chains.reservoir) // 2 if record.refined else len(chains.visible)
            chains.renew(*recorder.checkpoint(count, trainer.rng))
        if trainer.unlearning and (record.refined or record.step % _UNLEARN_EVERY == 0):
            found = recorder.particles(record, _FOUND, trainer.rng)
            log_z = recorder.rough_log_z(model)
            if len(lacking := trainer.unlearning.lacking(model, chains.visible, log_z, found)):
                chains.adopt(model, lacking)
        if record.refined and self.observers:
            self.scores.append(score := Score.of(record, monitor.outcome()))
            if trainer.tuning:
                rate, l1 = trainer.tuning.values(max(record.step - 1, 0))
                monitor.log.note("tuning", record.step, {"tuning_rate": rate, "tuning_l1": l1})
                trainer.tuning.consider(score)

    def check_log(self, whole: bool) -> None:
        """Refuse a log that would outgrow memory: all of it, or else that of one segment."""
        settings, kinds = self.settings, self.monitor.log.kept
        per_step = _STEP_BYTES
        if Tempering.kind in kinds and settings.tempered:
            per_step += 12 * settings.rungs * settings.chain_count
        if Parameters.kind in kinds:
            per_step += 8 * self.trainer.model.weights.size // settings.eval_every
        steps = min(settings.checkpoint_every, settings.most_updates)
        fits(
            steps * (2 * per_step + _OBJECT_BYTES),
            f"The log of {option('checkpoint_every')} updates",
        )
        if whole:
            fits(
                settings.most_updates * 2 * per_step, "Without a folder (out), the log of this run"
            )

    @property
    def ladder(self) -> Ladder | None:
        """The trainer's ladder, or else the tracking's own."""
        private = self.monitor.recorder.samplers.get(Tempering.kind)
        return private.ladder if isinstance(private, Tempering) else self.trainer.ladder

    def state(self) -> dict[str, Any]:
        """Return all that resuming needs, once the monitor has settled."""
        return {
            "format": FORMAT_VERSION,
            "identity": self.identity,
            "trainer": self.trainer.state(),
            "monitor": self.monitor.state(),
            "stopped": self.stopped,
            "scores": self.scores,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave, unless that was another run."""
        names = "format", "identity", "trainer", "monitor", "stopped", "scores"
        _, identity, trainer, monitor, self.stopped, scores = unpack(state, "the run", *names)
        self.scores = [Score(*each) for each in scores]
        self.identity = resuming.continued(identity, self.identity, trainer.get("step", 0))
        self.trainer.restore(trainer)
        self.monitor.restore(monitor)
