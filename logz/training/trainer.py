"""Stochastic maximum likelihood: the training loop, as a generator of records."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option
from logz.models.families import diverged_rbm
from logz.models.rbm.model import RBM, doubt_of_spins, has_diverged
from logz.models.rbm.reference import data_logits
from logz.models.rbm.target import RBMTarget
from logz.rows.columns import Names
from logz.samplers.record import Record
from logz.samplers.tempering import Tempering
from logz.training import chains, recipe
from logz.training.batches import Reader, Shuffled, batches_of
from logz.training.objectives import contrast, ratio_gradient
from logz.training.settings import Settings
from logz.training.tuning import Tuning
from logz.training.unlearning import Unlearning
from logz.training.updates import UpdateRule

_INITIAL_SD = 0.01
_STREAM = 100_000  # rows that a source of fresh batches counts for


class Trainer:
    """A model, its negative-phase sampler and its update rule.

    Tuning replaces the settings that are not among the `given`. Unless `validated` already, it
    holds out the share of the rows that the settings say.
    """

    def __init__(
        self,
        data: Any,
        settings: Settings,
        init: RBM | None = None,
        columns: Names | None = None,
        given: Mapping[str, Any] | None = None,
        validated: bool = True,
    ) -> None:
        self.step, self.warm = -1, init is not None
        self.rng = np.random.default_rng([settings.seed, 0])
        reader = Reader(columns or (init.columns if init else None), doubt_of_spins(init))
        self.batches = batches_of(data, settings.batch_size, self.rng, reader)
        self.columns, self.held_out, count = reader.columns, None, _STREAM
        if isinstance(self.batches, Shuffled):
            self.held_out = None if validated else self.batches.hold_out(settings.hold_out)
            count = len(self.batches.rows)
        self.rows = self.batches.rows
        if settings.tune:
            settings = recipe.sized(settings, given or {}, count, self.rows.mean(axis=0))
        self.settings, self.count, shape = settings, count, (self.rows.shape[1], settings.n_hidden)
        self.tuning = Tuning(settings, count, shape[0] * shape[1]) if settings.tune else None
        settings.check_memory(shape[0])
        logits = data_logits(self.rows)
        if init is not None and has_diverged(init):
            raise InputError(f"{option('init')} cannot be trained, since it has {diverged_rbm()}")
        if init is None:
            self.model = RBMTarget(
                self.rng.normal(0, _INITIAL_SD, shape), logits, np.zeros(shape[1])
            )
        elif init.weights.shape == shape:
            self.model = RBMTarget(init.weights, init.visible_bias, init.hidden_bias)
        else:
            raise InputError(
                f"{option('init')} has {init.n_visible} × {init.n_hidden} weights, but the "
                f"data and {option('n_hidden')} call for {shape[0]} × {shape[1]}."
            )
        self.reference = self.model.reference(self.rows if settings.reference == "data" else None)
        self.sampler = self._sampler()
        self.ladder = self.sampler if isinstance(self.sampler, chains.Tempered) else None
        self.rule = UpdateRule(settings, self.model, self.rows)
        self.unlearning = Unlearning(self.rows, self.rng) if settings.unlearn else None

    @property
    def done(self) -> bool:
        """Whether the updates or the batches have run out."""
        if self.tuning and self.tuning.finished and self.settings.updates is None:
            return True
        return self.step >= self.settings.most_updates or self.batches.exhausted

    def records(self) -> Iterator[Record]:
        """Yield a record of the first model, as step 0, and one after every update."""
        if self.step < 0:
            if self.ladder and self.warm:
                self.ladder.burn_in(self.model)
            yield self._record()
        while not self.done:
            batch, model, rule = self.batches.take(), self.model, self.rule
            if self.sampler:
                phases = contrast(model, batch, self.sampler.negative(model, batch))
                rule.apply(model, phases, *self.schedule())
            else:
                rule.follow(model, ratio_gradient(model, batch, rule.buffer), *self.schedule())
            yield self._record()

    def schedule(self) -> tuple[float, float]:
        """Return the rate and the L1 penalty of the next update."""
        if self.tuning:
            return self.tuning.values(self.step)
        return self.settings.rate(self.step), self.settings.l1 or 0.0

    def state(self) -> dict[str, Any]:
        """Return the model, and all that its next updates depend on."""
        return {
            "step": self.step,
            "model": self.model.parameters(),
            "generator": self.rng.bit_generator.state,
            "batches": self.batches.state(),
            "chains": self.sampler and self.sampler.state(),
            "rule": self.rule.state(),
            **{name: part.state() for name, part in self._optional().items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        saved = unpack(state, "the trainer", *self.state())
        self.step, model, self.rng.bit_generator.state, batches, sampler, rule = saved[:6]
        self.model = self.model.restored(model)
        self.batches.restore(batches)
        self.rule.restore(rule)
        if self.sampler:
            self.sampler.restore(sampler)
        for name, part in self._optional().items():
            part.restore(state[name])

    def _optional(self) -> dict[str, Tuning | Unlearning]:
        parts = {"tuning": self.tuning, "unlearning": self.unlearning}
        return {name: part for name, part in parts.items() if part}

    def _record(self) -> Record:
        self.step += 1
        record = Record(self.step)
        if self.ladder:
            record[Tempering.kind] = self.ladder.advance(self.model)
        return record

    def _sampler(self) -> Any:
        s = self.settings
        if s.objective != "likelihood":
            return None
        if s.tempered:
            adaptive = s.sampler == "apt"
            return (chains.Recycling if s.recycle else chains.Tempered)(
                self.reference,
                self.rng,
                rungs=s.rungs,
                chains=s.chain_count,
                max_rungs=s.max_rungs if adaptive else s.rungs,
                beta_rate=s.beta_rate if adaptive else 0.0,
                swaps=s.swaps,
                sweeps=s.sweeps,
            )
        if s.sampler == "cd":
            return chains.Contrastive(s.sweeps, self.rng)
        kind = chains.Exchanging if s.sampler == "ptt" else chains.Persistent
        plain = kind(self.reference, s.chain_count, s.sweeps, self.rng)
        return (
            chains.FastPersistent(plain, s.n_hidden, s.fast_rate) if s.sampler == "fpcd" else plain
        )
