"""The ``logz`` command: parse, run one subcommand, print its result or why there is none.

A subcommand is a module with ``add_arguments(parser)`` and ``run(args) -> Result``, and the first
line of its docstring is its help. It imports the numerical packages only when it runs, so that
``--help`` is quick.
"""

import argparse
import io
import os
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from logz.cli import (
    compare,
    contacts,
    convert,
    demo,
    evaluate,
    filtering,
    mutations,
    report,
    sample,
    score,
    split,
    stack,
    sweep,
    thermodynamics,
    train,
)
from logz.cli.options import with_layers_joined
from logz.cli.printing import tell
from logz.cli.process import lean
from logz.cli.wording import TRAINING, flags_of
from logz.diagnostics import InputError, command_line
from logz.version import __version__

COMMANDS = {
    "demo": demo,
    "split": split,
    "train": train,
    "stack": stack,
    "filter": filtering,
    "evaluate": evaluate,
    "score": score,
    "compare": compare,
    "sample": sample,
    "convert": convert,
    "thermodynamics": thermodynamics,
    "contacts": contacts,
    "mutations": mutations,
    "report": report,
    "sweep": sweep,
}
BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations, which a new flag would break, and fails in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # As from Python 3.14, "-1e3" and "-1,-2" are values and not flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"logz: error: {message}. See `{self.prog} --help`.\n")


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds the stack as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # not every terminal has ± and β
            stream.reconfigure(errors="replace")
    args = parse(argv)
    try:
        with _terminable(), lean(args, argv), _notices(), command_line(flags_of(args)):
            result = COMMANDS[args.command].run(args)
        result.show(args.json)
    except KeyboardInterrupt as interrupt:
        tell(f"interrupted.{_how_to_go_on(args.command, argv)}")
        return 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    except BrokenPipeError:  # as under `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError, MemoryError) as error:
        tell(f"error: {_cause(error)}")
        return BAD_INPUT
    return 0


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Return the arguments, or exit with the help, the version or an error."""
    parser = _Parser(
        prog="logz",
        description="Track the log Z of a Boltzmann machine, with error bars that hold.",
        epilog="Start with `logz demo`. `logz COMMAND --help` lists a command's flags.",
    )
    parser.add_argument("--version", action="version", version=f"logz {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, module in COMMANDS.items():
        about = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=about, description=about)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    args, unknown = parser.parse_known_args(argv := with_layers_joined(argv))
    if unknown:
        commands.choices.get(args.command, parser).error(f"unknown arguments: {' '.join(unknown)}")
    if args.command is None:
        parser.error(f"give a command: {', '.join(COMMANDS)}")
    args.argv = list(argv)
    return args


def _how_to_go_on(command: str, argv: list[str]) -> str:
    if command not in TRAINING:
        return ""
    again = ["logz", *argv] + ["--resume"] * (command != "sweep" and "--resume" not in argv)
    return f" To go on from the last checkpoint: {shlex.join(again)}"


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        detail = f" ({error})" if str(error) else ""
        return f"There is not enough memory{detail}. Use a smaller model, or fewer chains or rows."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


@contextmanager
def _terminable() -> Iterator[None]:
    """Turn SIGTERM into an exception. Training holds it back until a checkpoint is saved."""

    def terminate(number: int, frame: object) -> NoReturn:
        raise _Terminated

    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def _notices() -> Iterator[None]:
    """Print Python's warnings as plain lines, without the source code that raised them."""

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        tell(f"note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield
