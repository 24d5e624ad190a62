"""Runs the samplers that the observers need, each at its own pace, and fills in the records."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from logz.models.rbm.kernels import Machine
from logz.numerics.weights import distinct_rows, log_sum_exp
from logz.samplers.average import Average
from logz.samplers.ladder import Ladder
from logz.samplers.population import ISLANDS, Population
from logz.samplers.record import Record
from logz.samplers.scout import Scout, is_narrow, scout_for

_MOVE_EVERY = 50  # updates between moves of the population
_TRAIN_ROWS = 5000
_BLOCK = 2048
_FOUND = "log_z", "variance", "floor"
_RESEED_VARIANCE = 0.1**2
# Islands this many nats apart have lost track, and the scout is then given a long outing.
_LOST, _RESCUE_EVERY, _RESCUE_SWEEPS = 0.7, 2000, 300_000


class _Effort(NamedTuple):
    """How the sweeps are shared out."""

    island: int  # particles
    link: int
    scout: int  # for each of the two models


def _effort_for(model: Machine) -> _Effort:
    size = model.weights.size
    if is_narrow(model):  # a census nearly settles log Z by itself
        return _Effort(64, 5_000, 14_000 if size < 10_000 else 9_000)
    scout = min(max(10**9 // size, 7_000), 40_000)  # here it mostly raises alarms
    # Sweeps of the largest models are dear, so they get fewer.
    return _Effort(256, 72_000, scout) if size < 200_000 else _Effort(144, 24_000, scout)


class Recorder:
    """Makes the records of the given kinds, from nothing but the models."""

    saved = (
        "rng",
        "average",
        "population",
        "moved",
        "level",
        "leads",
        "rescued",
        "scout",
        "ladder",
    )

    def __init__(
        self,
        kinds: Collection[str],
        model: Machine,
        rows: np.ndarray,
        valid: np.ndarray | None,
        reference: np.ndarray,
        averaging: int,
        seed: int,
    ) -> None:
        self.kinds, self.valid = kinds, valid
        self.rng = rng = np.random.default_rng([seed, 1])
        self.train = rows
        if len(rows) > _TRAIN_ROWS:
            self.train = rows[rng.choice(len(rows), _TRAIN_ROWS, replace=False)]
        self.distinct = distinct_rows(self.train)
        self.average = Average(model, averaging)
        carried = {"population", "link", "probe"}.intersection(kinds)
        self.effort = _effort_for(model)
        self.population = None
        if carried:
            self.population = Population(reference, model.n_hidden, self.effort.island, rng)
        self.moved, self.level = -1, 0.0  # the population's last step, and its own log Z
        self.leads = np.zeros(ISLANDS)  # what each island has gained since the last good scout
        self.rescued = 0  # the step of the last long outing
        self.scout = scout_for(model, rows, rng) if "scout" in kinds else None
        self.ladder = Ladder(reference, model.n_hidden, rng) if "ladder" in kinds else None

    def follow(self, record: Record, live: Machine) -> None:
        """Add the cheap kinds to this step's record."""
        self.average.follow(live, record.step)
        if self.ladder:
            if not self.ladder.flow.steps:
                self.ladder.burn_in(live)
            record["ladder"] = self.ladder.advance(live)
        if self.population and self._is_due(self.population, record.step):
            self._catch_up(record, live)
        else:
            self._probe(record, live)

    def _is_due(self, population: Population, step: int) -> bool:
        """Say whether to move. The first moves come sooner, since a young model changes quickly."""
        wait = min(10 * (1 + population.moves // 5), _MOVE_EVERY)
        return self.moved < 0 or step - self.moved >= wait

    def _probe(self, record: Record, live: Machine) -> None:
        if self.population and "probe" in self.kinds:
            record["probe"] = probe = self.population.probe(live)
            glance = self.scout.glance(live) if self.scout else (-np.inf, 0.0)
            probe["floor"], probe["peak_spread"] = glance

    def _catch_up(self, record: Record, live: Machine) -> None:
        """Bring the average, and the population with it, up to this step."""
        self.average.follow(live, record.step, now=True)
        if population := self.population:
            record["population"] = population.move(self.average.model)
            self.moved = record.step
            self.level += record["population"]["log_ratio"].mean()
            self.leads = self.leads + record["population"]["log_ratio"]
        self._probe(record, live)

    def refine(self, record: Record, live: Machine) -> None:
        """Add the costly kinds, after `follow`."""
        if "population" not in record:
            self._catch_up(record, live)
        models = {"": live, "_averaged": self.average.model}
        hints = self.train[:0]
        if self.population and "link" in self.kinds:
            record["link"], hints = self.population.link(live, self.effort.link)
        if self.scout:
            record["scout"] = self._scout(self.scout, live, hints[:64], record.step)
        if "data" in self.kinds:
            record["data"] = self._score(models)
        if "model" in self.kinds:
            record["model"] = {
                name + suffix: getattr(model, name).copy()
                for suffix, model in models.items()
                for name in ("weights", "visible_bias", "hidden_bias")
            }

    def _score(self, models: dict[str, Machine]) -> dict[str, Any]:
        record: dict[str, Any] = {"n_visible": self.train.shape[1]}
        for suffix, model in models.items():
            log_q = log_q_rows(model, self.train)
            record[f"train{suffix}"] = log_q.mean()
            record[f"bound{suffix}"] = log_sum_exp(log_q[self.distinct])
            if self.valid is not None:
                record[f"valid{suffix}"] = log_q_rows(model, self.valid).mean()
        return record

    def _scout(self, scout: Scout, live: Machine, hints: np.ndarray, step: int) -> dict[str, Any]:
        found = scout.weigh(live, self.effort.scout, hints, 32)
        record = {name: getattr(found, name) for name in _FOUND}
        if population := self.population:
            sweeps, size = self.effort.scout, len(population.visible)
            lost = not is_narrow(live) and self.leads.std() > _LOST
            if lost and step - self.rescued >= _RESCUE_EVERY:
                sweeps, self.rescued = _RESCUE_SWEEPS, step
            found = scout.weigh(population.model, sweeps, population.sample(64), size, ISLANDS)
            record |= {f"{name}_averaged": getattr(found, name) for name in _FOUND}
            # Particles that have missed a mode would go on measuring the wrong one.
            surplus = found.log_z - population.reference_log_z - self.level
            precise = is_narrow(live) and found.variance < _RESEED_VARIANCE and surplus > -1
            if precise or surplus > 1 + 2 * found.variance**0.5:
                population.adopt(population.model.gibbs(found.visible, self.rng, 2))
                self.level += surplus
            if found.variance < _RESEED_VARIANCE or (lost and found.variance < 0.05):
                self.leads = np.zeros(ISLANDS)
        return record


def log_q_rows(model: Machine, rows: np.ndarray) -> np.ndarray:
    """Return log q of each row, a block at a time."""
    blocks = range(0, len(rows), _BLOCK)
    return np.concatenate([model.log_q_visible(rows[i : i + _BLOCK]) for i in blocks])
