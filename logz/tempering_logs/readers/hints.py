"""What to tell the user of a log that cannot be read as it stands.

A hint that is followed blindly must not give a wrong sign or scale. So a role is suggested only for
a name that implies it; otherwise both of a pair are offered, with what tells them apart.
"""

import re
import shlex
from collections.abc import Hashable, Sequence

from logz.diagnostics import InputError, worded

# Matched to a name in lower case, in this order.
_LIKELY = {
    "": r"reduced|^u_?(kn|nk|kln)$|prob|post|prior|^(log|ln)_?p$",  # neither of either pair
    "energy": r"^(e|u|pe|epot|nll)$|energ|potential|(neg|minus).*l(og|n)_?l",
    "log_likelihood": r"^ll$|l(og|n)_?l",
    "beta": r"beta|inv.*temp",
    "temperature": r"^(k_?b?_?)?t(\W|_k|$)|^temp(erature)?s?([\W_]|$)|kelvin",
}


def setting(name: str, value: object = None) -> str:
    """Spell an option, with its value if it has one, as the user would give it."""
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return worded(f"{name}=True" if value else name, flag)
    return worded(f"{name}={value!r}", f"{flag} {shlex.quote(str(value))}")


def how_to_name(role: str, name: str = "NAME") -> str:
    """Spell the `columns` option."""
    return setting("columns", {role: name} if "," in name else f"{role}={name}")


def how_to_skip() -> str:
    """Say what to do about a NaN."""
    return f"Mend it, or skip such samples with {setting('skip_nan', True)}"


def listed(names: Sequence[Hashable]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(repr(str(name)) for name in names[:8]) + ", …" * (len(names) > 8) or "nothing"


def missing_role(role: str, other: str | None, names: Sequence[Hashable]) -> InputError:
    """Return the error for a log that lacks a role, and the `other` that could stand in for it."""
    start = f"the log has no {role}{f' or {other}' if other else ''}; it has {listed(names)}."
    if other is None:
        return InputError(f"{start} Name it with {how_to_name(role)}")
    likely = [(kind, str(name)) for name in names if (kind := _likely_role(name)) in (role, other)]
    offers = likely if len(likely) == 1 else [(role, "NAME"), (other, "NAME")]
    ways = ", or ".join(f"{how_to_name(kind, name)} for {_meaning(kind)}" for kind, name in offers)
    neither = " Log-posteriors are neither, and reduced potentials need u_kn and N_k"
    return InputError(f"{start} Give {ways}" + f".{neither}" * (role == "energy"))


def _likely_role(name: Hashable) -> str:
    word = str(name).rpartition("/")[2].strip().lower()
    return next((role for role, pattern in _LIKELY.items() if re.search(pattern, word)), "")


def _meaning(role: str) -> str:
    return {
        "energy": "an energy, which is low where states are likely",
        "log_likelihood": "a log-likelihood, which is high where states are likely",
        "beta": "an inverse temperature",
        "temperature": f"a temperature (with {setting('boltzmann')} unless that constant is 1)",
    }[role]
