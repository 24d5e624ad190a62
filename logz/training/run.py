"""A run in progress: a trainer with its monitor, and all that resuming needs."""

from collections.abc import Sequence
from typing import Any

from logz.checks import fits, unpack
from logz.diagnostics import InputError, option, worded
from logz.estimators.exact import check_enumerable
from logz.models.rbm.model import RBM
from logz.observers.base import Observer
from logz.rows import held_out
from logz.rows.columns import Names
from logz.samplers.data import Parameters
from logz.samplers.recorder import Recorder
from logz.samplers.tempering import Ladder, Tempering
from logz.tracking import presets
from logz.tracking.monitor import Monitor
from logz.training import resuming
from logz.training.settings import Settings
from logz.training.trainer import Trainer
from logz.version import FORMAT_VERSION

_MOST_KEPT_WEIGHTS = 100_000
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
    ) -> None:
        self.settings, self.trainer = settings, Trainer(data, settings, init, columns)
        rows, model, columns = self.trainer.rows, self.trainer.model, self.trainer.columns
        self.valid, self.test = held_out(valid, test, model.n_visible, columns)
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
        self.identity = resuming.identity(settings, self.observers, rows, self.valid, init, columns)
        self.stopped = ""  # why it ended early

        kinds = presets.kinds_for(self.observers)
        logged = kinds | {Tempering.kind} if settings.chain_log else set()
        small = settings.chain_log and model.weights.size <= _MOST_KEPT_WEIGHTS
        if small if settings.keep_models is None else settings.keep_models:
            kinds, logged = kinds | {Parameters.kind}, logged | {Parameters.kind}
        recorder = Recorder(
            kinds - {Tempering.kind} if settings.tempered else kinds,
            presets.samplers_for(self.observers),
            model,
            self.trainer.reference,
            rows,
            self.valid,
            averaging=settings.averaging,
            seed=settings.seed,
            tolerance=settings.tolerance,
        )
        self.monitor = Monitor(recorder, self.observers, logged)

    def check_log(self, whole: bool) -> None:
        """Refuse a log that would outgrow memory: all of it, or else that of one segment."""
        settings, kinds = self.settings, self.monitor.log.kept
        per_step = _STEP_BYTES
        if Tempering.kind in kinds and settings.tempered:
            per_step += 12 * settings.rungs * settings.chain_count
        if Parameters.kind in kinds:
            per_step += 8 * self.trainer.model.weights.size // settings.eval_every
        steps = min(settings.checkpoint_every, settings.updates)
        fits(
            steps * (2 * per_step + _OBJECT_BYTES),
            f"The log of {option('checkpoint_every')} updates",
        )
        if whole:
            fits(settings.updates * 2 * per_step, "Without a folder (out), the log of this run")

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
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave, unless that was another run."""
        names = "format", "identity", "trainer", "monitor", "stopped"
        _, identity, trainer, monitor, self.stopped = unpack(state, "the run", *names)
        self.identity = resuming.continued(identity, self.identity, trainer.get("step", 0))
        self.trainer.restore(trainer)
        self.monitor.restore(monitor)
