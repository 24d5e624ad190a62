"""The options of the tempering-log readers, and how a log's names are matched to roles."""

import math
import re
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from logz.checks import number, whole
from logz.diagnostics import InputError, option
from logz.tempering_logs.readers.hints import how_to_name, listed, missing_role, setting

# The names that fill a role without being asked to, as `simplified` leaves them.
ROLES = {
    "step": ("step", "steps", "iteration"),
    "chain": ("chain", "chains", "walker"),
    "beta": ("beta", "betas", "β", "inversetemperature", "betahistory"),
    "temperature": ("temperature", "temperatures"),
    "energy": ("energy", "energies"),
    "log_likelihood": ("loglikelihood", "loglikelihoods", "loglike", "logl"),
}
# These give way to the names above, if a log has both.
_LOG_LIKELIHOOD_TOO = ("lnlikelihood", "lnlike", "lnl")
# The columns of stepping-stone logs. BEAST's delta is the log of the ratio of the path's two ends.
_PROGRAMS = (
    {"step": "state", "beta": "pathLikelihood.theta", "log_likelihood": "pathLikelihood.delta"},
    {"step": "state", "beta": "power", "log_likelihood": "likelihood"},  # RevBayes
)
AXES = {
    "step": (*ROLES["step"], "draw"),
    "rung": ("rung", "rungs", "replica", *ROLES["beta"], *ROLES["temperature"]),
    "chain": (*ROLES["chain"], "walkers"),
}
# Pairs of roles, of which a log needs one each.
ALTERNATIVES = (("energy", "log_likelihood"), ("beta", "temperature"))
# What turns the values of each role into energies.
SIGNS = {"energy": 1, "log_likelihood": -1}
# In place of a name: the columns of a wide table, whose headers are numbers.
WIDE = "*"


@dataclass
class Options:
    """The options of `logz.filter_log` for a tempering log, checked and parsed."""

    columns: Any = None  # becomes a dict, from roles to names
    axes: Any = None  # becomes a tuple of roles, if it is given
    boltzmann: float | None = None
    burn_in: int = 0
    reference_log_z: float | None = None
    skip_nan: bool = False
    keep_order: bool = False

    def __post_init__(self) -> None:
        reference = self.reference_log_z
        if not (reference is None or (isinstance(reference, Real) and math.isfinite(reference))):
            raise InputError(
                f"{option('reference_log_z')} must be a finite number, not {reference!r}"
            )
        if self.boltzmann is not None:
            self.boltzmann = number(self.boltzmann, "boltzmann", positive=True)
        self.burn_in = whole(self.burn_in, "burn_in", least=0)
        self.columns, self.axes = _columns(self.columns), _axes(self.axes)
        self.skip_nan, self.keep_order = bool(self.skip_nan), bool(self.keep_order)

    def changed(self) -> list[str]:
        """Return the names of those that differ from their defaults."""
        return [name for name, usual in vars(Options()).items() if getattr(self, name) != usual]

    def find(self, names: Iterable[Hashable], group: str = "") -> dict[str, Hashable]:
        """Return the log's name for each role that it fills, at the top or in ``"group/"``."""
        names = list(names)
        plain = [simplified(str(name).removeprefix(group)) for name in names]
        found: dict[str, Hashable] = {}
        columns = self._with_program(names)
        taken = {simplified(name) for name in columns.values()}
        for role, usual in ROLES.items():
            if (given := columns.get(role)) in ("", WIDE):
                continue
            if role == "log_likelihood" and "energy" not in found and not {*usual} & {*plain}:
                usual = _LOG_LIKELIHOOD_TOO
            wanted = set(usual) - taken if given is None else {simplified(given)}
            matches: list[Hashable] = [name for name in names if name == given] or [
                name for name, word in zip(names, plain, strict=True) if word in wanted
            ]
            if len(matches) > 1:
                raise InputError(
                    f"{listed(matches)} could each be the {role}. Rename all but one, or choose "
                    f"with {how_to_name(self.columns, role)}"
                )
            if matches:
                found[role] = matches[0]
            elif given is not None:
                raise InputError(f"the log has no {given!r} for the {role}; it has {listed(names)}")
        for first, second in ALTERNATIVES:
            if columns.get(first) or columns.get(second):
                found.pop(second if columns.get(first) else first, None)
            elif first in found and second in found:
                raise InputError(
                    f"the log has both {found[first]!r} and {found[second]!r}. Say which belongs "
                    "to the tempering, with "
                    + " or ".join(
                        how_to_name(self.columns, role, str(found[role]))
                        for role in (first, second)
                    )
                )
        return found

    def quantities(self, found: Container[str], names: list[Hashable]) -> tuple[str, str]:
        """Return the roles of a log's samples and of its ladder, or say how to name them."""
        for role, other in ALTERNATIVES:
            if role not in found and other not in found:
                raise missing_role(role, other, names, self.columns)
        value, scale = (role if role in found else other for role, other in ALTERNATIVES)
        return value, scale

    def _with_program(self, names: list[Hashable]) -> dict[str, str]:
        """Return the user's `columns`, with a known program's names for the roles left open."""
        plain = {*map(simplified, names)}
        known = next((each for each in _PROGRAMS if {*map(simplified, each.values())} <= plain), {})
        settled = {role for pair in ALTERNATIVES if self.columns.keys() & pair for role in pair}
        return {
            role: name
            for role, name in known.items()
            if role not in settled and name not in self.columns.values()
        } | self.columns

    def group(self, names: Iterable[Hashable]) -> str:
        """Return the ``"group/"`` of a file that holds its samples; empty if the top does."""
        usual = {*ROLES["energy"], *ROLES["log_likelihood"], *_LOG_LIKELIHOOD_TOO}
        if given := self.columns.get("energy") or self.columns.get("log_likelihood"):
            usual = {simplified(given)}
        places = {}
        for name in map(str, names):
            group, slash, last = name.rpartition("/")
            if usual & {simplified(name), simplified(last)}:
                places[group + slash] = name
        if len(places) > 1 and "" not in places:
            raise InputError(
                f"{listed([*places.values()])} could each be the samples. Choose with "
                f"{how_to_name(self.columns, 'log_likelihood')} or "
                f"{how_to_name(self.columns, 'energy')}, whichever they are"
            )
        return min(places, default="")


def simplified(name: object) -> str:
    """Return a name without its letter case, padding and word breaks."""
    return re.sub(r"[\s_-]+", "", str(name)).lower()


def axis_role(name: object) -> str | None:
    """Return the role that an axis has by its name."""
    return next((role for role, usual in AXES.items() if simplified(name) in usual), None)


def _columns(columns: Mapping[str, str] | str | None) -> dict[str, str]:
    pairs: list = [("", "")]
    if columns is None or isinstance(columns, Mapping):
        pairs = list((columns or {}).items())
    elif isinstance(columns, str):
        pairs = [part.split("=", 1) for part in columns.split(",")]
    roles = {simplified(role): role for role in ROLES}
    if any(len(pair) != 2 or simplified(pair[0]) not in roles for pair in pairs):
        raise InputError(
            f"{setting('columns')} pairs roles with names, as in 'step=sweep,energy=E', and the "
            f"roles are {', '.join(ROLES)}; got {columns!r}"
        )
    named = {roles[simplified(role)]: str(name or "").strip() for role, name in pairs}
    real = [name for name in named.values() if name not in ("", WIDE)]
    if len(set(real)) < len(real):
        raise InputError(f"{setting('columns')} gives one name two roles: {columns!r}")
    for first, second in ALTERNATIVES:
        if named.get(first) and named.get(second):
            raise InputError(f"{setting('columns')} takes {first} or {second}, not both")
    return named


def _axes(axes: Sequence[str] | str | None) -> tuple[str, ...] | None:
    if axes is None:
        return None
    names = axes.split(",") if isinstance(axes, str) else axes
    roles = [axis_role(name) or "" for name in names] if isinstance(names, Sequence) else []
    if sorted(roles) not in (["rung", "step"], ["chain", "rung", "step"]):
        raise InputError(
            f"{setting('axes')} lists step, rung and, for a third axis, chain, once each and in "
            f"the array's order; got {axes!r}"
        )
    return tuple(roles)
