"""The library's messages name Python options. Here they are made to name flags."""

import re
from argparse import Namespace
from dataclasses import fields

from logz.training.settings import Settings

_PHRASES = {
    "load_data takes": "give",
    "Leave out the split": "Leave out --split",
    "Leave out the step": "Leave out --step",
    "Give validation data": "Give --valid",
    "Only updates may": "Only --updates may",
    "Turn tracking on": "Leave out --tracking none",
    "See its model_step": "With --keep-models, it keeps one every --eval-every updates",
    "Resume it, or": "Give --resume to go on with it, or",
    "so threshold=": "so --threshold ",
    "and threshold=": "and --threshold ",
    "with chain_log on": "with --chain-log",
    "choose other observers": "choose another --tracking",
    "Pass the observers again, as observers=[...]": "Pass them again in Python, as observers=[...]",
}
_OPERANDS = {"command", "data", "log", "model", "run"}  # arguments that are not flags


def flag(name: str) -> str:
    """Return the flag that stands for a Python option."""
    return "--hidden" if name == "n_hidden" else "--" + name.replace("_", "-")


def flags_of(args: Namespace) -> dict[str, str]:
    """Return the flag for each Python option that this command's messages may name."""
    names = {*vars(args), *(each.name for each in fields(Settings))} - _OPERANDS
    return {name: flag(name) for name in names}


def with_flags(message: str, args: Namespace) -> str:
    """Reword a message for the user of a command, whose options are those in `args`."""
    for python, shell in _PHRASES.items():
        message = message.replace(python, shell)
    typed = {value for value in vars(args).values() if isinstance(value, str)}
    for name in sorted({*vars(args), *(each.name for each in fields(Settings))} - _OPERANDS):
        # The readers spell an option both ways, as in "width=3 (--width 3)".
        both = rf"\b{name}(?:=(?:(?!\(--).)*?)? \(({flag(name)}(?: (?:'[^']*'|[^)'])*)?)\)"
        message = re.sub(both, r"\1", message)
        if "_" in name:  # anywhere but in quotes or a path
            alone = rf"(?<![\w/\\.'\"=-]){name}(?![\w/\\'\"=-]|\.\w)"
        else:  # an ordinary word is an option only as the subject
            alone = rf"(?:^|(?<=since )|(?<=; )){name}(?= (?:must|is|was|needs|has|cannot) )"
        if name not in typed:  # else a file has this name
            message = re.sub(alone, flag(name), message)
    return message
