"""Stochastic maximum likelihood: the training loop, as a generator of records."""

from collections.abc import Iterator, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option
from logz.models.base import Model, copied, restored
from logz.models.families import family_named, family_of
from logz.models.learner import NegativeSampler, Resumable, Task
from logz.models.visible import Visible
from logz.numerics.device import Device
from logz.rows.columns import Names
from logz.rows.weights import Weights, as_weights, effective_count
from logz.samplers.record import Record
from logz.samplers.tempering import Tempering
from logz.settings import Settings
from logz.training import chains, recipe
from logz.training.batches import Reader, Shuffled, batches_of
from logz.training.tuning import Tuning

_STREAM = 100_000  # rows that a source of fresh batches counts for, unless it has a length


class Inputs(NamedTuple):
    """What a run is given besides its training data and its settings. Most are as in `train`."""

    valid: Any = None
    test: Any = None
    weights: Weights = Weights()
    init: Model | None = None
    graph: Any = None
    device: Device | None = None
    given: frozenset[str] = frozenset()  # the settings that tuning must leave alone
    columns: Names | None = None  # of a resumed run
    held_out: np.ndarray | None = None  # the positions of the rows that it held out


class Trainer:
    """A family's learner, with its batches and its negative-phase sampler.

    Without validation rows, it holds out the share of the rows that the settings say.

    Attributes
    ----------
    rows : ndarray
        The training rows, as the user has them.
    """

    def __init__(self, data: Any, settings: Settings, inputs: Inputs = Inputs()) -> None:  # noqa: B008
        init, columns, others = inputs.init, inputs.columns, (inputs.valid, inputs.test)
        self.step, self.warm = -1, init is not None
        self.rng = np.random.default_rng([settings.seed, 0])
        self.family = family = family_named(settings.model)
        if init is None:
            reader = Reader(columns, "", settings.visible, *others)
        else:
            own = _visible_of_init(init, settings)
            reader = Reader(columns or own.columns, own.if_spins, own.units, *others)
        self.batches = batches = batches_of(data, settings.batch_size, self.rng, reader)
        self.columns, self.units, self.held_out = reader.columns, reader.units, None
        settings = replace(settings, visible=self.units.kind)
        if isinstance(batches, Shuffled):
            batches.weights = as_weights(inputs.weights.rows, batches.rows, "row_weights")
            if inputs.valid is None:
                aligned = isinstance(self.units.alphabet, str)
                self.held_out = batches.hold_out(settings.hold_out, aligned, inputs.held_out)
            self.weights = batches.weights
            shares = np.ones(len(batches.rows)) if self.weights is None else self.weights
            count = round(effective_count(shares))
            shares = (scaled := shares / shares.max()) / scaled.sum()
        else:
            self.weights = as_weights(inputs.weights.rows, None, "row_weights")  # it refuses any
            count, shares = (
                len(data) if callable(data) and isinstance(data, Sized) else _STREAM,
                None,
            )
        self.rows = batches.rows
        visible = Visible(self.units, self.rows.shape[1], self.columns)
        named = set(inputs.given)
        if settings.tune:
            settings = family.tuned(settings, visible, count, named)
        family.check_memory(settings, visible)
        task = Task(
            visible, self.rows, shares, settings, init, inputs.graph, inputs.device, self.rng, count
        )
        self.learner = learner = family.learner(task)
        if settings.tune:
            settings = recipe.sized(settings, named, count, visible.width, learner)
        self.settings, self.count = settings, count
        self.tuning = Tuning(settings, count, learner.pace) if settings.tune else None
        self.reference = learner.reference(learner.states if settings.reference == "data" else None)
        self.sampler = self._sampler()
        self.ladder = self.sampler if isinstance(self.sampler, chains.Tempered) else None
        self.screen = learner.mode_screen(self.rng) if settings.unlearn else None

    @property
    def model(self) -> Model:
        """The live model, compiled."""
        return self.learner.model

    def public(self) -> Model:
        """Return a copy of the live model that users may keep."""
        return self.learner.backend.public(self.model)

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
            batch = self.learner.backend.encode(self.batches.take())
            negative = self.sampler.negative(self.model, batch) if self.sampler else None
            self.learner.update(batch, negative, *self.schedule())
            yield self._record()

    def go_back(self, model: Model) -> None:
        """Go on from an earlier model, which is left as it is."""
        self.learner.model = copied(self.learner.backend.compile(model))
        if self.ladder:
            self.ladder.burn_in(self.model)
            self.ladder.log_q.fill(np.nan)  # no sample has seen the jump, so none measures it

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
            "rule": self.learner.state(),
            **{name: part.state() for name, part in self._optional().items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        saved = unpack(state, "the trainer", *self.state())
        self.step, model, self.rng.bit_generator.state, batches, sampler, rule = saved[:6]
        self.learner.model = restored(self.model, model)
        self.batches.restore(batches)
        self.learner.restore(rule)
        if self.sampler:
            self.sampler.restore(sampler)
        for name, part in self._optional().items():
            part.restore(state[name])

    def _optional(self) -> dict[str, Resumable]:
        parts: dict[str, Resumable | None] = {"tuning": self.tuning, "unlearning": self.screen}
        return {name: part for name, part in parts.items() if part}

    def _record(self) -> Record:
        self.step += 1
        record = Record(self.step)
        if self.ladder:
            record[Tempering.kind] = self.ladder.advance(self.model)
        return record

    def _sampler(self) -> NegativeSampler | None:
        s, backend = self.settings, self.learner.backend
        if s.objective != "likelihood":
            return None
        if s.tempered:
            adaptive = s.sampler == "apt"
            return (chains.Recycling if s.recycle else chains.Tempered)(
                backend,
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
            return chains.Contrastive(backend, s.sweeps, self.rng)
        arguments = backend, self.reference, s.chain_count, s.sweeps, self.rng
        if s.sampler == "ptt":
            return chains.TrajectoryTempering(*arguments, like=self.model)
        plain = chains.Persistent(*arguments)
        return self.learner.with_fast_weights(plain, s.fast_rate) if s.sampler == "fpcd" else plain


def _visible_of_init(init: Model, settings: Settings) -> Visible:
    """Return the rows that a first model takes, unless it cannot be trained with these settings."""
    family = family_of(init)
    if not family.name:
        raise InputError(
            f"train cannot fit a {type(init).__name__}. Use a Tracker in your own loop."
        )
    if doubt := family.divergence(init):
        raise InputError(f"{option('init')} cannot be trained, since it has {doubt}")
    for name, own in family.settings_of(init).items():
        if isinstance(own, str) and (asked := getattr(settings, name)) not in (None, own):
            what = f"is of the family {own}" if name == "model" else f"has {own} units"
            raise InputError(f"{option('init')} {what}, but {option(name)} is {asked}.")
    return family.visible(init)
