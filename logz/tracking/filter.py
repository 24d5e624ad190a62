"""The one step that serves online tracking and offline filtering: a record in, a belief out.

It knows no model, and no entry by name.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from logz.checks import unpack
from logz.diagnostics import Doubt
from logz.observers.base import Observer
from logz.observers.memory import memory_of, restore_memory
from logz.samplers.record import Record
from logz.statespace import kalman
from logz.statespace.model import Belief, Entry, Measurement
from logz.statespace.outcome import Outcome

Check = Callable[[Record, Belief], Iterable[Doubt]]


class Filter:
    """A belief, and the observers that feed it.

    The entries in `always` are in the state at every step. `check` has the last word on each
    refinement, and can only warn.
    """

    def __init__(self, observers: Sequence[Observer], always: Sequence[Entry], check: Check):
        self.observers: dict[str, Observer] = {}
        for observer in copy.deepcopy(list(observers)):
            taken = observer.name in self.observers
            name = f"{observer.name}_{len(self.observers)}" if taken else observer.name
            self.observers[name] = observer
        self.always, self.check = always, check
        self.belief, self.keep_pairs = kalman.empty(), False
        self.standing: list[Doubt] = []  # a refinement's warnings hold until the next

    def step(self, record: Record) -> Outcome:
        """Take in one record."""
        active = {n: o for n, o in self.observers.items() if all(k in record for k in o.needs)}
        entries = [entry for observer in active.values() for entry in observer.entries(record)]
        belief, drift = kalman.declare(self.belief, [*entries, *self.always])
        outcome = Outcome(belief)

        changes: list[Measurement] = []
        for name, observer in active.items():
            changes += outcome.sift(observer.observe_change(record), name, change=True)
        if changes or self.keep_pairs:
            outcome.belief, outcome.pair = kalman.advance(belief, drift, changes)
        else:
            outcome.belief = kalman.diffuse(belief, drift)

        for name, observer in active.items():
            outcome.take_in(observer.observe(record, outcome.belief), name)

        outcome.drop_outvoted()
        if record.refined:
            outcome.doubts += self.check(record, outcome.belief)
            self.standing = outcome.doubts
        else:
            outcome.doubts += self.standing
        self.belief = outcome.belief
        return outcome

    def state(self) -> dict[str, Any]:
        """Return the belief, the standing doubts and the observers' memories."""
        return {
            "names": self.belief.names,
            "mean": self.belief.mean,
            "covariance": self.belief.covariance,
            "standing": [(each.text, each.entry, each.outvoted_below) for each in self.standing],
            "observers": {name: memory_of(each) for name, each in self.observers.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        *belief, standing, memories = unpack(state, "the filter", *self.state())
        self.belief, self.standing = Belief(*belief), [Doubt(*doubt) for doubt in standing]
        memories = unpack(memories, "the observers", *self.observers)
        for observer, memory in zip(self.observers.values(), memories, strict=True):
            restore_memory(observer, memory)
