"""The one step that serves online tracking and offline filtering: a record in, a belief out."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.observers.alarms import check_data, disagreement
from logz.observers.base import Doubt, Observer
from logz.samplers.record import AVERAGED, LIVE, Record
from logz.statespace import kalman
from logz.statespace.gating import blame_on_belief
from logz.statespace.model import Belief, Entry, Measurement

_ALWAYS = (Entry(LIVE),)
_HARMLESS = 0.15  # nats; an unresolved clash that widens the sd by less needs no warning


@dataclass(slots=True)
class Outcome:
    """What one step concluded."""

    belief: Belief
    doubts: list[Doubt] = field(default_factory=list)
    innovations: dict[str, float] = field(default_factory=dict)  # by observer, in sd
    outvoted: list[str] = field(default_factory=list)
    pair: kalman.Pair | None = None

    def estimate(self, entry: str) -> tuple[float, float]:
        """Return an entry's mean and sd."""
        return mean_and_sd(self.belief, entry)

    def warnings(self, entry: str) -> list[str]:
        """Return the warnings about one entry."""
        return list(dict.fromkeys(doubt.text for doubt in self.doubts if doubt.entry == entry))


def mean_and_sd(belief: Belief, entry: str) -> tuple[float, float]:
    """Return an entry's mean and sd. That of a log Z includes the samplers' float32 rounding."""
    mean, variance = belief.marginal(entry)
    rounding = 1e-5 + 3e-7 * abs(mean) if entry in (LIVE, AVERAGED) else 0.0
    return mean, math.sqrt(variance + rounding**2)


class Filter:
    """A belief, and the observers that feed it."""

    saved = ("state",)

    def __init__(self, observers: Sequence[Observer], keep_pairs: bool = False) -> None:
        self.observers: dict[str, Observer] = {}
        for observer in copy.deepcopy(list(observers)):
            taken = observer.name in self.observers
            name = f"{observer.name}_{len(self.observers)}" if taken else observer.name
            self.observers[name] = observer
        self.belief, self.keep_pairs = kalman.empty(), keep_pairs
        self.standing: list[Doubt] = []  # a refinement's warnings hold until the next

    def step(self, record: Record) -> Outcome:
        """Take in one record."""
        active = {n: o for n, o in self.observers.items() if all(k in record for k in o.needs)}
        entries = [entry for observer in active.values() for entry in observer.entries(record)]
        belief, drift = kalman.declare(self.belief, [*entries, *_ALWAYS])
        outcome = Outcome(belief)

        changes: list[Measurement] = []
        for name, observer in active.items():
            changes += _measurements(observer.observe_change(record), outcome, name, change=True)
        if changes or self.keep_pairs:
            outcome.belief, outcome.pair = kalman.advance(belief, drift, changes)
        else:
            outcome.belief = kalman.diffuse(belief, drift)

        for name, observer in active.items():
            for measured in _measurements(observer.observe(record, outcome.belief), outcome, name):
                _take_in(measured, outcome, name)

        self._judge(record, outcome)
        self.belief = outcome.belief
        return outcome

    def _judge(self, record: Record, outcome: Outcome) -> None:
        """Drop the doubts that were outvoted, and add those that the data raise."""
        doubts = [d for d in outcome.doubts if outcome.estimate(d.entry)[1] >= d.outvoted_below]
        if "data" in record:
            alarms = [
                Doubt(text, entry)
                for entry in (LIVE, AVERAGED)
                if entry in outcome.belief.names
                for text in check_data(record["data"], entry, *outcome.estimate(entry))
            ]
            self.standing = outcome.doubts = doubts + alarms
        else:
            outcome.doubts = doubts + self.standing

    @property
    def state(self) -> dict[str, Any]:
        """The belief and the observers' memories, as a checkpoint holds them."""
        return {
            "belief": [self.belief.names, self.belief.mean, self.belief.covariance],
            "standing": [tuple(doubt) for doubt in self.standing],
            "observers": {
                name: {key: value for key, value in vars(observer).items() if _is_plain(value)}
                for name, observer in self.observers.items()
            },
        }

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self.belief = Belief(*state["belief"])
        self.standing = [Doubt(*doubt) for doubt in state["standing"]]
        for name, memory in state["observers"].items():
            vars(self.observers[name]).update(memory)


def _measurements(
    findings: Iterable[Any], outcome: Outcome, name: str, change: bool = False
) -> Iterator[Measurement]:
    """Pass on an observer's measurements, and note its doubts."""
    if findings is None or isinstance(findings, Measurement | Doubt):
        findings = () if findings is None else (findings,)
    for finding in findings:
        if isinstance(finding, Doubt):
            outcome.doubts.append(finding)
        elif not isinstance(finding, Measurement):
            raise InputError(f"The observer {name} gave {finding!r:.60}, not a Measurement.")
        elif finding.may_fall_low if change else finding.previous is not None:
            raise InputError(
                f"The observer {name} must yield measurements that have `previous` from "
                "observe_change, and those that may fall low from observe."
            )
        else:
            yield finding


def _take_in(measured: Measurement, outcome: Outcome, name: str) -> None:
    """Condition on a measurement, after settling any clash with one that may fall low."""
    belief = outcome.belief
    gap, expected, noise = kalman.innovation(belief, measured)
    outcome.innovations[name] = gap / math.sqrt(expected + noise)
    blame = blame_on_belief(gap, expected, noise) if measured.may_fall_low else None
    if blame == 0:
        outcome.outvoted.append(name)
        return
    if blame is not None:
        entry = measured.entries[0]
        slack = np.array([blame * gap**2 * (each == entry) for each in belief.names])
        belief = kalman.diffuse(belief, slack)
        if outcome.pair:  # the smoother must not carry the jump back as if it were known
            outcome.pair.covariance[np.diag_indices(len(slack))] += slack
        noise += (1 - blame) * gap**2
        measured = Measurement(measured.entries, measured.value, noise, measured.matrix)
        if blame < 1:
            outcome.doubts.append(Doubt(disagreement(name, gap), entry, _HARMLESS))
    outcome.belief = kalman.condition(belief, measured)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, int | float | str | None)
