"""The flag that stands for each Python option."""

from argparse import Namespace
from dataclasses import fields

from logz.settings import Settings

_FLAGS = {"n_hidden": "--hidden", "hidden": "--hidden-units"}
_OPERANDS = {"argv", "command", "data", "log", "model", "run"}  # arguments that are not flags


def flag(name: str) -> str:
    """Return the flag that stands for a Python option."""
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def flags_of(args: Namespace) -> dict[str, str]:
    """Return the flag for each Python option that this command's messages may name."""
    names = {*vars(args), *(each.name for each in fields(Settings))} - _OPERANDS
    return {name: flag(name) for name in names}
