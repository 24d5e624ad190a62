"""Stochastic maximum likelihood: the training loop, as a generator of records."""

from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option
from logz.models.rbm.choice import target_from
from logz.models.rbm.model import RBM, doubt_of_spins
from logz.numerics.device import Device
from logz.rows.columns import Names
from logz.rows.weights import as_weights, effective_count
from logz.samplers.record import Record
from logz.samplers.tempering import Tempering
from logz.settings import Settings
from logz.training import chains, recipe, start
from logz.training.batches import Reader, Shuffled, batches_of
from logz.training.objectives import WITHOUT_SAMPLES
from logz.training.tuning import Tuning
from logz.training.unlearning import Unlearning
from logz.training.updates import UpdateRule

_STREAM = 100_000  # rows that a source of fresh batches counts for, unless it has a length


class Trainer:
    """A model, its negative-phase sampler and its update rule.

    Tuning replaces the settings that are not among the `given`. Unless the validation rows are
    among the `others`, it holds out the share of the rows that the settings say.

    Attributes
    ----------
    rows, states : ndarray
        The training rows, as the user has them and as the samplers do.
    """

    def __init__(
        self,
        data: Any,
        settings: Settings,
        init: RBM | None = None,
        columns: Names | None = None,
        given: Mapping[str, Any] | None = None,
        others: tuple[Any, Any] = (None, None),
        weights: Any = None,
        device: Device | None = None,
    ) -> None:
        self.step, self.warm = -1, init is not None
        self.rng = np.random.default_rng([settings.seed, 0])
        units = start.units_asked(settings, init)
        reader = Reader(
            columns or (init.columns if init else None), doubt_of_spins(init), units, *others
        )
        self.batches = batches = batches_of(data, settings.batch_size, self.rng, reader)
        self.columns, self.units, self.held_out = reader.columns, reader.units, None
        count = len(data) if callable(data) and isinstance(data, Sized) else _STREAM
        settings = replace(settings, visible=self.units.kind)
        self.weights = as_weights(
            weights, batches.rows if isinstance(batches, Shuffled) else None, "row_weights"
        )
        if isinstance(batches, Shuffled):
            batches.weights = self.weights
            if others[0] is None:
                aligned = isinstance(self.units.alphabet, str)
                self.held_out = batches.hold_out(settings.hold_out, aligned)
            self.weights, count = batches.weights, len(batches.rows)
            count = count if self.weights is None else round(effective_count(self.weights))
        self.rows = batches.rows
        self.coding = start.coding_for(self.units, settings.hidden, self.rows)
        self.states = self.coding.encode(self.rows)
        if settings.tune:
            shape, means = (count, self.rows.shape[1]), self.states.mean(axis=0)
            settings = recipe.sized(settings, given or {}, shape, means)
        self.settings, self.count, width = settings, count, self.states.shape[1]
        self.tuning = Tuning(settings, count, width * settings.n_hidden) if settings.tune else None
        settings.check_memory(width)
        if device and settings.objective != "likelihood":
            raise InputError(f"{option('device')} serves the likelihood, not {settings.objective}.")
        parts = start.first_model(self.coding, self.states, settings.n_hidden, init, self.rng)
        self.model: Any = target_from(parts, self.coding, None, device)
        self.reference = self.model.reference(self.states if settings.reference == "data" else None)
        self.sampler = self._sampler()
        self.ladder = self.sampler if isinstance(self.sampler, chains.Tempered) else None
        self.rule = UpdateRule(settings, self.model, self.states)
        self.unlearning = Unlearning(self.states, self.rng) if settings.unlearn else None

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
            batch, model, rule = self.coding.encode(self.batches.take()), self.model, self.rule
            if self.sampler:
                rule.apply(model, batch, self.sampler.negative(model, batch), *self.schedule())
            else:
                gradient = WITHOUT_SAMPLES[self.settings.objective](model, batch, rule.buffer)
                rule.follow(model, gradient, *self.schedule())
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
            chains.FastPersistent(plain, self.model, s.fast_rate) if s.sampler == "fpcd" else plain
        )
