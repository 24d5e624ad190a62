"""Sets of observers: ours and the user's, what they need, and how a choice of them is stored."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from logz.diagnostics import ContractError, InputError, option, worded
from logz.models.base import as_array
from logz.observers.ais import AISObserver
from logz.observers.alarms import check_data
from logz.observers.base import Observer
from logz.observers.bridge import BridgeObserver
from logz.observers.entries import LIVE
from logz.observers.exact import ExactObserver
from logz.observers.ladder import LadderObserver
from logz.observers.probe import ProbeObserver
from logz.observers.routes import GapObserver, LevelObserver, TrajectoryObserver
from logz.samplers.base import Sampler
from logz.samplers.built_in import FIELDS
from logz.samplers.checked import check_sampler
from logz.samplers.data import Scores
from logz.samplers.levels import Levels
from logz.statespace.model import Entry
from logz.tracking.filter import Filter

_DEFAULT = TrajectoryObserver, GapObserver, LevelObserver, LadderObserver, ProbeObserver
_CLASSES: list[Any] = [*_DEFAULT, AISObserver, BridgeObserver, ExactObserver]
_BUILT_IN = {cls.__name__: cls for cls in _CLASSES}


def default_observers(ladder: bool = False) -> list[Observer]:
    """Return the observers of the default tracking, for adding your own to.

    Parameters
    ----------
    ladder : bool
        Include `LadderObserver`, as `train` does when its sampler has a ladder.
    """
    return [cls() for cls in _DEFAULT if ladder or cls is not LadderObserver]


def preset(tracking: str | None, ladder: bool) -> list[Observer]:
    """Return the observers that a value of ``tracking`` stands for."""
    if tracking == "paper":
        return [AISObserver(), BridgeObserver()]
    return default_observers(ladder) if tracking else []


def checked(observers: Any) -> list[Observer]:
    """Return a user's choice of observers as a list, or say what is wrong with it."""
    chosen = list(observers) if isinstance(observers, Iterable) else []
    if not chosen or not all(isinstance(observer, Observer) for observer in chosen):
        raise InputError(
            "observers must be a list of Observer instances, such as "
            f"[logz.AISObserver(), logz.BridgeObserver()]; got {observers!r:.80}."
        )
    known = [*FIELDS, *(sampler.kind for sampler in samplers_for(chosen))]
    for observer in chosen:
        if isinstance(observer.needs, str) or not set(known) >= set(observer.needs):
            raise ContractError(
                f"{type(observer).__name__}.needs is {observer.needs!r}, but must be a tuple of "
                f"kinds of record: {', '.join(known)}. For another, return its sampler from the "
                "observer's samplers method."
            )
    kinds = [type(observer) for observer in chosen]
    for kind in {GapObserver, ProbeObserver}.intersection(kinds):
        if not any(isinstance(each, TrajectoryObserver) for each in chosen):
            raise InputError(
                f"{kind.__name__} measures from the averaged model: add TrajectoryObserver."
            )
    return chosen


def check_tolerance(observers: Sequence[Observer], tolerance: float | None) -> None:
    """Refuse a tolerance that no sampler of these observers can work towards."""
    if tolerance and Levels.kind not in kinds_for(observers):
        raise InputError(
            f"{option('tolerance')} needs the default tracking{worded(', or a LevelObserver', '')}."
        )


def samplers_for(observers: Sequence[Observer]) -> list[Sampler]:
    """Return the samplers that these observers bring, one of each kind."""
    brought: dict[str, Sampler] = {}
    for observer in observers:
        some = observer.samplers()
        for sampler in some if isinstance(some, Iterable) else [some]:
            check_sampler(sampler)
            first = brought.setdefault(sampler.kind, sampler)
            if not _alike(first, sampler):
                raise ContractError(
                    f"Two different samplers make {sampler.kind!r} records. Give the observers "
                    "the same one, or give each its own kind."
                )
    return list(brought.values())


def _alike(one: Any, other: Any, seen: frozenset[int] = frozenset()) -> bool:
    """Say whether two objects are of one class and hold equal values, at any depth."""
    if one is other or id(one) in seen:
        return True
    if type(one) is not type(other):
        return False
    seen |= {id(one)}
    if isinstance(one, Mapping):
        return one.keys() == other.keys() and all(_alike(one[k], other[k], seen) for k in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(partial(_alike, seen=seen), one, other))
    if hasattr(one, "__array__"):
        return np.array_equal(as_array(one), as_array(other))
    if hasattr(one, "__dict__") and not inspect.isroutine(one) and not inspect.isclass(one):
        return _alike(vars(one), vars(other), seen)
    return bool(one == other)


def kinds_for(observers: Sequence[Observer]) -> set[str]:
    """Return the kinds of record to make for these observers. Likelihoods need the data's."""
    return {kind for observer in observers for kind in (Scores.kind, *observer.needs)} | {
        sampler.kind for sampler in samplers_for(observers)
    }


def filter_for(observers: Sequence[Observer]) -> Filter:
    """Return the filter of the live model's log Z, and of whatever else these observers declare."""
    return Filter(observers, [Entry(LIVE)], check_data)


def describe(observers: Sequence[Observer]) -> list[dict[str, Any]]:
    """Return the class and the arguments of each observer, in JSON's terms."""
    described = []
    for observer in observers:
        cls = type(observer)
        ours = _BUILT_IN.get(cls.__name__) is cls
        names = inspect.signature(cls).parameters if ours else ()
        arguments = {name: getattr(observer, name) for name in names}
        described.append({"class": cls.__name__, "arguments": arguments if ours else None})
    return described


def rebuild(described: Sequence[dict[str, Any]]) -> list[Observer]:
    """Return fresh observers from what `describe` gave."""
    if foreign := [each["class"] for each in described if each["arguments"] is None]:
        raise InputError(
            f"This was tracked with {', '.join(foreign)}, whose code is not stored. Pass "
            f"{worded('the observers again', 'them again in Python')}, as observers=[...]."
        )
    return [_BUILT_IN[each["class"]](**each["arguments"]) for each in described]


def same_as(described: Sequence[dict[str, Any]], observers: Any) -> list[Observer]:
    """Return the observers that were described: those given, if they match, or else fresh ones."""
    if observers is None:
        return rebuild(described)
    if describe(observers := checked(observers)) != list(described):
        names = ", ".join(each["class"] for each in described)
        raise InputError(f"The observers must be as they were when this was saved: {names}.")
    return observers
