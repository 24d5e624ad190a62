"""What a checkpoint keeps of an observer: its attributes that hold plain values.

Built-in observers give theirs fixed names, in `Observer._stored_as`.
"""

import inspect
from typing import Any

from logz.checks import is_plain, unpack
from logz.diagnostics import SavedStateError
from logz.observers.base import Observer


def memory_of(observer: Observer) -> dict[str, Any]:
    """Return the plain attributes, and the names of the others."""
    named = {observer._stored_as.get(name, name): each for name, each in vars(observer).items()}
    kept = {name: value for name, value in named.items() if is_plain(value)}
    return {"kept": kept, "left_out": sorted(named.keys() - kept.keys())}


def restore_memory(observer: Observer, memory: dict[str, Any]) -> None:
    """Give a fresh observer what `memory_of` returned, unless some of its memory would be reset."""
    who = type(observer).__name__
    kept, left_out = unpack(memory, who, "kept", "left_out")
    if left_out is not None:  # None means that the file does not say
        # An argument that is new since then is a setting, which the caller has just given.
        known = {*kept, *left_out, *_arguments(type(observer))}
        for name in memory_of(observer)["kept"]:
            if name not in known and name.lstrip("_") not in known:
                raise SavedStateError(
                    f"The saved state of {who} lacks {name!r}, which would start afresh. Go on "
                    "with the code that saved it."
                )
    attributes = {stored: name for name, stored in observer._stored_as.items()}
    vars(observer).update({attributes.get(name, name): value for name, value in kept.items()})


def _arguments(cls: type) -> set[str]:
    return {name for base in cls.__mro__[:-1] for name in inspect.signature(base).parameters}
