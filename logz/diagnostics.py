"""Errors and warnings, with codes to branch on, and the wording that messages share.

This module is light, so that the command line can import it before it knows what to run.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Self


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause.

    Attributes
    ----------
    code : str
        ``"bad-input"``, or a narrower kind of it.
    """

    code = "bad-input"


class MissingSplitError(InputError):
    """A data file lacks the split or array that was asked for."""

    code = "missing-split"


class SavedStateError(InputError):
    """A checkpoint or saved tracker lacks state, or has some that nothing here can take."""

    code = "saved-state"


class ContractError(InputError):
    """A model, sampler or observer of the user's does not keep to its contract."""

    code = "broken-contract"


class UnstatedUnitsError(InputError):
    """The data are ±1, and the model does not say whether its own units are."""

    code = "unstated-units"


class NotEnumerableError(InputError):
    """A model's log Z cannot be summed exactly."""


class StoreError(OSError):
    """A file of logz cannot be written, or is damaged. The message names the file.

    Attributes
    ----------
    code : str
        ``"store"``.
    """

    code = "store"


class Doubt(str):
    """A warning about an estimate. Observers yield them, and results hold them as strings.

    Parameters
    ----------
    text : str
        ``"code: what is wrong, and what to change"``. Files hold just this.
    entry : str
        The entry of the filter's state that it concerns.
    outvoted_below : float
        Drop the warning if other measurements bring that entry's sd below this in the same step.
    """

    entry: str
    outvoted_below: float

    def __new__(cls, text: str, entry: str = "log_z", outvoted_below: float = 0.0) -> Self:
        doubt = super().__new__(cls, text)
        doubt.entry, doubt.outvoted_below = entry, outvoted_below
        return doubt

    @property
    def text(self) -> str:
        """The whole warning, as a plain string."""
        return str(self)

    @property
    def code(self) -> str:
        """The part before the colon, which no release changes."""
        return self.partition(":")[0]

    @property
    def message(self) -> str:
        """The part after it, which may be reworded."""
        return self.partition(":")[2].strip()


class Code(StrEnum):
    """The codes of logz's own warnings. ``Code.DIVERGED("why")`` makes a `Doubt`."""

    NO_OVERLAP = "no-overlap"
    COLLAPSED_WEIGHTS = "collapsed-weights"
    DISAGREEMENT = "disagreement"
    PROBABILITY_ABOVE_1 = "probability-above-1"
    DIVERGED = "diverged"
    NO_WINNER = "no-winner"
    OVER_BUDGET = "over-budget"
    INCOMPLETE = "incomplete"  # of a sweep
    # Notes on how a run ended, which say nothing against its figures:
    STILL_IMPROVING = "still-improving"
    OVERFITTING = "overfitting"
    # Of other programs' tempering logs:
    CHAINS_DISAGREE = "chains-disagree"
    TRANSIENT = "transient"
    MISMATCH = "mismatch"
    TOO_SHORT = "too-short"
    HEAVY_TAILS = "heavy-tails"
    REORDERED = "reordered"
    EMPTY_RUNG = "empty-rung"
    DUPLICATES = "duplicates"
    UNWRITTEN = "unwritten"
    SKIPPED = "skipped"

    def __call__(self, message: str) -> Doubt:
        """Return the warning with this code."""
        return Doubt(f"{self}: {message}")


# The bits of a run's variable `warning`, lowest first. An observer's own codes count as "other".
FLAGGED = (
    Code.NO_OVERLAP,
    Code.COLLAPSED_WEIGHTS,
    Code.DISAGREEMENT,
    Code.PROBABILITY_ABOVE_1,
    Code.DIVERGED,
    "other",
)

_flags: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


@contextmanager
def command_line(flags: Mapping[str, str]) -> Iterator[None]:
    """Make the messages in this block name a command's flags, and not Python's options."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def option(name: str) -> str:
    """Return what the user calls a Python option: its name, or its flag on the command line."""
    return (_flags.get() or {}).get(name, name)


def worded(python: str, shell: str) -> str:
    """Return the part of a message that suits the user: in Python, or on the command line."""
    return python if _flags.get() is None else shell


def passing(name: str, value: object, typed: str | None = None) -> str:
    """Spell an option with a value, for a remedy. `typed` is the value as a shell takes it."""
    flag = f"--{name.replace('_', '-')} {typed or value}"
    return worded(f"{name}={value if typed is None else repr(value)} ({flag})", flag)


def plus_minus(value: float, sd: float) -> str:
    """Format an estimate, so that a small sd does not read as none."""
    digits = min(-math.floor(math.log10(sd)), 8) if 0 < sd < 0.001 else 3
    return f"{value:.{digits}f} ± {sd:.{digits}f}"


def equals(log_z: float, sd: float) -> str:
    """Format what follows the words "log Z". With an infinite sd, it is a lower bound."""
    return f"≥ {log_z:.3f}" if math.isinf(sd) else f"= {plus_minus(log_z, sd)}"
