"""What to tell the user of a log that cannot be read as it stands.

A hint that is followed blindly must not give a wrong sign or scale. So a role is suggested only for
a name that implies it; otherwise both of a pair are offered, with what tells them apart.
"""

import re
import shlex
from collections.abc import Hashable, Mapping, Sequence

from logz.diagnostics import InputError, worded

# Whole names that imply a role, in any letter case and with any unit in brackets after them.
_LOG_LIKELIHOOD = r"l(og|n)_?(l|lh|lik|like|likelihood)s?"
_LIKELY = {
    "energy": r"e|u|pe|e_?pot|poteng|(potential_?)?energy|potential|nll"
    rf"|(neg|negative|minus)_?{_LOG_LIKELIHOOD}",
    "log_likelihood": rf"ll|{_LOG_LIKELIHOOD}",
    "beta": r"beta|inv(erse)?_?temp(erature)?s?",
    "temperature": r"(k_?b?_?t|(?-i:T)|temp(erature)?s?)(_k|_kelvin)?|kelvin",  # t is often time
}


def setting(name: str, value: object = None) -> str:
    """Spell an option, with its value if it has one, as the user would give it."""
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return worded(f"{name}=True" if value else name, flag)
    return worded(f"{name}={value!r}", f"{flag} {shlex.quote(str(value))}")


def how_to_name(given: Mapping[str, str], role: str, name: str = "NAME") -> str:
    """Spell the `columns` option with one more role. It replaces the one `given`, so repeats it."""
    pairs = {**given, role: name}
    if any("," in each for each in pairs.values()):
        return setting("columns", pairs)
    return setting("columns", ",".join(map("=".join, pairs.items())))


def how_to_skip(mend: str = "Mend") -> str:
    """Say what to do about a NaN."""
    return f"{mend} it, or skip such samples with {setting('skip_nan', True)}"


def listed(names: Sequence[Hashable]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(repr(str(name)) for name in names[:8]) + ", …" * (len(names) > 8) or "nothing"


def missing_role(
    role: str, other: str | None, names: Sequence[Hashable], given: Mapping[str, str]
) -> InputError:
    """Return the error for a log that lacks a role, and the `other` that could stand in for it."""
    start = f"the log has no {role}{f' or {other}' if other else ''}; it has {listed(names)}."
    if other is None:
        return InputError(f"{start} Name it with {how_to_name(given, role)}")
    likely = [(kind, str(name)) for name in names if (kind := _likely_role(name)) in (role, other)]
    offers = likely if len(likely) == 1 else [(role, "NAME"), (other, "NAME")]
    ways = ", or ".join(
        f"{how_to_name(given, kind, name)} for {_meaning(kind)}" for kind, name in offers
    )
    neither = " Log-posteriors are neither, and reduced potentials need u_kn and N_k"
    return InputError(f"{start} Give {ways}" + f".{neither}" * (role == "energy"))


def _likely_role(name: Hashable) -> str:
    word = re.split(r"[(\[]", str(name))[0].rpartition("/")[2].strip()
    word = re.sub(r"[\s.-]+", "_", word)
    return next((role for role, names in _LIKELY.items() if re.fullmatch(names, word, re.I)), "")


def _meaning(role: str) -> str:
    return {
        "energy": "an energy, which is low where states are likely",
        "log_likelihood": "a log-likelihood, which is high where states are likely",
        "beta": "an inverse temperature",
        "temperature": f"a temperature (with {setting('boltzmann')} unless that constant is 1)",
    }[role]
