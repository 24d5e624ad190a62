"""Stochastic maximum likelihood: the training loop, as a generator of records."""

from collections.abc import Iterator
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
from logz.training.batches import Reader, batches_of
from logz.training.chains import Contrastive, FastPersistent, Persistent, Tempered, contrast
from logz.training.settings import Settings
from logz.training.updates import UpdateRule

_INITIAL_SD = 0.01


class Trainer:
    """A model, its negative-phase sampler and its update rule."""

    def __init__(
        self, data: Any, settings: Settings, init: RBM | None = None, columns: Names | None = None
    ) -> None:
        self.settings, self.step, self.warm = settings, -1, init is not None
        self.rng = np.random.default_rng([settings.seed, 0])
        reader = Reader(columns or (init.columns if init else None), doubt_of_spins(init))
        self.batches = batches_of(data, settings.batch_size, self.rng, reader)
        self.columns = reader.columns
        self.rows = self.batches.rows
        shape = self.rows.shape[1], settings.n_hidden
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
        self.ladder = self.sampler if isinstance(self.sampler, Tempered) else None
        self.rule = UpdateRule(settings, self.model, self.rows)

    @property
    def done(self) -> bool:
        """Whether the updates or the batches have run out."""
        return self.step >= self.settings.updates or self.batches.exhausted

    def records(self) -> Iterator[Record]:
        """Yield a record of the first model, as step 0, and one after every update."""
        if self.step < 0:
            if self.ladder and self.warm:
                self.ladder.burn_in(self.model)
            yield self._record()
        while not self.done:
            batch = self.batches.take()
            negative = self.sampler.negative(self.model, batch)
            phases = contrast(batch, self.model.hidden_fields(batch), *negative)
            self.rule.apply(self.model, *phases)
            yield self._record()

    def state(self) -> dict[str, Any]:
        """Return the model, and all that its next updates depend on."""
        return {
            "step": self.step,
            "model": self.model.parameters(),
            "generator": self.rng.bit_generator.state,
            "batches": self.batches.state(),
            "chains": self.sampler.state(),
            "rule": self.rule.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        saved = unpack(state, "the trainer", *self.state())
        self.step, model, self.rng.bit_generator.state, batches, chains, rule = saved
        self.model = self.model.restored(model)
        self.batches.restore(batches)
        self.sampler.restore(chains)
        self.rule.restore(rule)

    def _record(self) -> Record:
        self.step += 1
        record = Record(self.step)
        if self.ladder:
            record[Tempering.kind] = self.ladder.advance(self.model)
        return record

    def _sampler(self) -> Tempered | Contrastive | Persistent | FastPersistent:
        s = self.settings
        if s.tempered:
            adaptive = s.sampler == "apt"
            return Tempered(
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
            return Contrastive(s.sweeps, self.rng)
        chains = Persistent(self.reference, s.chain_count, s.sweeps, self.rng)
        return FastPersistent(chains, s.n_hidden, s.fast_rate) if s.sampler == "fpcd" else chains
