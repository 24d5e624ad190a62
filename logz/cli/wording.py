"""The flag that stands for each Python option."""

from argparse import Namespace
from dataclasses import fields

from logz.settings import Settings

TRAINING = "train", "stack", "sweep"  # the commands that take the settings as flags
_FLAGS = {"n_hidden": "--hidden", "hidden": "--hidden-units"}
_OPERANDS = {"argv", "command", "data", "log", "model", "run"}  # arguments that are not flags


def flag(name: str) -> str:
    """Return the flag that stands for a Python option."""
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


def flags_of(args: Namespace) -> dict[str, str]:
    """Return the flag for each Python option that this command's messages may name."""
    names = {*vars(args), *(each.name for each in fields(Settings))} - _OPERANDS
    if args.command in TRAINING:  # where the model is a setting, and no operand
        names.add("model")
    return {name: flag(name) for name in names}
