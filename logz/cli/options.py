"""The flags that several commands share, and the data that they name."""

import re
from argparse import (
    SUPPRESS,
    Action,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
)
from collections.abc import Callable
from dataclasses import Field, fields
from itertools import chain
from typing import TYPE_CHECKING, Any

from logz.checks import DRAWS
from logz.cli.wording import flag
from logz.diagnostics import InputError
from logz.settings import TUNED, Settings

if TYPE_CHECKING:
    import numpy as np

    from logz.estimators.weighting import Weighting
    from logz.models.visible import Visible

READER_OPTIONS = (
    "drop_column",
    "width",
    "threshold",
    "draw_seed",
    "index_base",
    "pixel_order",
    "alphabet",
    "header_rows",
    "separator",
    "comment",
    "exact_labels",
    "inserts",
    "genotypes",
)
WEIGHTS = {"train": "row_weights", "valid": "valid_weights", "test": "test_weights"}


def add_threads(parser: ArgumentParser) -> None:
    """Add ``--threads``."""
    about = "the most threads to use (default: OMP_NUM_THREADS, or else every core)"
    parser.add_argument("--threads", type=int, metavar="N", help=about)


def add_device(parser: ArgumentParser) -> None:
    """Add ``--device``."""
    about = "compute with PyTorch there, such as cuda (default: the compiled CPU kernels)"
    parser.add_argument("--device", metavar="NAME", help=about)


def add_seed(parser: ArgumentParser) -> None:
    """Add ``--seed`` to a command that has no training settings."""
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def add_draws(parser: ArgumentParser) -> None:
    """Add ``--draws``."""
    about = f"for each row, in the bound of a deep belief net (default: {DRAWS})"
    parser.add_argument("--draws", type=int, default=DRAWS, metavar="N", help=about)


def add_estimation(parser: ArgumentParser) -> None:
    """Add the flags of a command that needs a model's log Z, and may find it stored."""
    add = parser.add_argument_group("log Z, if the model has none or a better one is wanted")
    add.add_argument("--budget", type=int, metavar="N", help="Gibbs sweeps, over all chains")
    add.add_argument("--tolerance", type=float, metavar="X", help="the largest sd to accept")
    for adding in add_draws, add_model_flags, add_seed, add_device, add_threads:
        adding(parser)


def add_shape(parser: ArgumentParser) -> None:
    """Add ``--shape``, for commands that draw rows as pictures."""

    def shape(text: str) -> tuple[int, int]:
        if not (found := re.fullmatch(r"(\d{1,9})[x×,](\d{1,9})", text.lower())):
            raise ArgumentTypeError(f"{text!r} is not a height and a width, such as 16x8")
        return int(found[1]), int(found[2])

    about = "a row's height and width as a picture (default: square, if it can be)"
    parser.add_argument("--shape", type=shape, metavar="HxW", help=about)


def add_data_flags(parser: ArgumentParser) -> None:
    """Add the options of `load_data`."""
    add = parser.add_argument_group("reading data").add_argument
    add("--split", metavar="NAME", help="use only this split or array of DATA")
    add("--drop-column", metavar="COLUMNS", help="headings or positions, with commas; -1 is last")
    add("--width", type=int, metavar="N", help="units in a row; libsvm rows are padded to it")
    add("--threshold", type=float, metavar="X", help="grey levels above this become 1")
    add("--draw-seed", type=int, metavar="N", help="binarise grey levels by a seeded draw")
    add("--index-base", type=int, choices=(0, 1), help="the index of libsvm's first column")
    add("--pixel-order", choices=("rows", "columns"), help="how images are flattened")
    add("--alphabet", metavar="LETTERS", help="of FASTA, or protein, rna or dna (default: found)")
    add("--header-rows", type=int, metavar="N", help="lines of a table's header; 0 if it has none")
    add("--separator", metavar="MARK", help="between a table's cells: a character, tab or blank")
    add("--comment", metavar="MARK", help="what starts a table's comments, or none")
    add(
        "--exact-labels",
        action="store_true",
        default=None,
        help="NA is a category, and labels that look alike are different ones",
    )
    add("--inserts", choices=("drop", "keep"), help="an alignment's insert columns")
    add("--genotypes", choices=("haplotypes", "counts"), help="the rows that a VCF file gives")


def add_weights(parser: ArgumentParser) -> None:
    """Add the files of weights of each split's rows."""
    add = parser.add_argument_group("weights of rows, in place of sequence weights").add_argument
    for split, name in WEIGHTS.items():
        add(flag(name), metavar="FILE", help=f"one number for each {split} row")


def add_sequence_weights(parser: ArgumentParser) -> None:
    """Add the switch to a command that has no training settings."""
    about = "weigh a row by 1 / the rows at 80%% identity (default: as the run, or if aligned)"
    parser.add_argument("--sequence-weights", action=BooleanOptionalAction, help=about)


def given_weights(args: Namespace, splits: "dict[str, np.ndarray]") -> dict[str, Any]:
    """Return the weights in the files that the flags name, by the names that `train` has."""
    from logz.io.data.load import load_weights
    from logz.rows.weights import as_weights

    return {
        name: as_weights(load_weights(path), splits.get(split), name)
        for split, name in WEIGHTS.items()
        if (path := getattr(args, name)) is not None
    }


def weightings(
    args: Namespace, splits: "dict[str, np.ndarray]", of: Any, *sources: str
) -> "dict[str, Weighting]":
    """Return each split's weighting: by the flags, the runs at `sources`, or what it is `of`."""
    from logz.estimators.weighting import chosen, weighting

    asked = getattr(args, "sequence_weights", None)
    if isinstance(asked, list) and len({*asked}) > 1:
        raise InputError("Runs with and without --sequence-weights cannot be ranked together.")
    choice = chosen(asked[0] if isinstance(asked, list) else asked, sources)
    given = given_weights(args, splits)
    return {n: weighting(rows, of, choice, given.get(WEIGHTS[n])) for n, rows in splits.items()}


def read_weights(args: Namespace, splits: "dict[str, np.ndarray]", *sources: str) -> dict[str, Any]:
    """Return the same by the names that `train` has for the weights."""
    found = weightings(args, splits, splits["train"], *sources)
    return {WEIGHTS[split]: each.weights for split, each in found.items()}


def add_model_flags(parser: ArgumentParser) -> None:
    """Add the options of `load_model`."""
    about = "arrays of the model's file that play no part in its energy, with commas"
    parser.add_argument("--ignore-arrays", metavar="NAMES", default=(), help=about)
    about = "binary or spin, if the model's file does not say; or for each layer, as spin,binary"
    parser.add_argument("--model-units", metavar="KIND", help=about)


def model_options(args: Namespace) -> dict[str, Any]:
    """Return what those flags give to `load_model`."""
    return {"ignore_arrays": args.ignore_arrays, "units": args.model_units}


def add_training_data(parser: ArgumentParser) -> None:
    """Add the files of a run."""
    add = parser.add_argument
    add("data", metavar="DATA", help="rows or an alignment; its valid and test splits are used too")
    add("--valid", metavar="FILE", help="held-out rows, on which the best model is chosen")
    add("--test", metavar="FILE", help="rows that are scored once, under the recommended model")
    add_weights(parser)


def read_splits(
    args: Namespace, wanted: "Visible | None" = None, visible: str | None = None
) -> dict[str, "np.ndarray"]:
    """Return the splits of DATA, with those of ``--valid`` and ``--test`` in place of its own.

    A lone array, or the one that ``--split`` names, is "train". All are made to fit the rows
    that a model has `wanted`, or else read for `visible` units.
    """
    from logz.io.data.load import load_splits

    held_out = {
        role: path for role in ("valid", "test") if (path := getattr(args, role, None)) is not None
    }
    if args.data is None:
        for name in ("split", *READER_OPTIONS):
            if getattr(args, name) is not None:
                raise InputError(f"{flag(name)} says how to read --data, which was not given.")
        if held_out:
            raise InputError(f"{flag(min(held_out))} needs --data, the training rows.")
        return {}
    columns, options = wanted.columns if wanted else None, reading(args, wanted, visible)
    return load_splits(args.data, args.split, held_out=held_out, columns=columns, **options)


def reading(
    args: Namespace, wanted: "Visible | None", visible: str | None = None
) -> dict[str, Any]:
    """Return the options of `load_data` that the flags and a model's variables call for."""
    options = {name: getattr(args, name) for name in READER_OPTIONS}
    if wanted is None:
        return options | {"visible": visible}
    width, units = wanted.width if args.width is None else args.width, wanted.units
    return options | {"visible": units.kind, "width": width, "model_alphabet": units.alphabet}


def add_settings(parser: ArgumentParser, several: bool = False) -> None:
    """Add a flag for each of the `Settings`; with `several`, each takes a list of values."""
    group = parser.add_argument_group("settings")
    for each in fields(Settings):
        kind, choices = each.metadata["type"], each.metadata["choices"]
        about = each.metadata["help"].replace("%", "%%")
        if each.default is not None:
            default = ("on" if each.default else "off") if kind is bool else each.default
            about += f" (default: {default}{', or tuned' * (each.name in TUNED and not several)})"
        options: dict[str, Any] = {"action": _Switches if several else BooleanOptionalAction}
        if kind is not bool:
            names = "{" + ",".join(str(choice).lower() for choice in choices) + "}"
            options = {"type": _converter(each), "metavar": {int: "N", float: "X"}.get(kind, names)}
            if several:
                options |= {"type": _listed(options["type"]), "nargs": "+", "action": _Values}
        # A flag that is left out leaves no trace, so that a resumed run keeps its own value.
        group.add_argument(flag(each.name), dest=each.name, default=SUPPRESS, help=about, **options)


def given_settings(args: Namespace) -> dict[str, Any]:
    """Return the settings whose flags were given."""
    return {each.name: getattr(args, each.name) for each in fields(Settings) if each.name in args}


class _Switches(BooleanOptionalAction):
    """Collects ``--name`` and ``--no-name`` in a list."""

    def __call__(self, parser: Any, args: Namespace, values: Any, given: Any = None) -> None:
        setattr(args, self.dest, [*getattr(args, self.dest, []), given == flag(self.dest)])


def _converter(setting: Field) -> Callable[[str], Any]:
    kind, choices = setting.metadata["type"], setting.metadata["choices"]

    def convert(text: str) -> Any:
        if text.lower() == "none" and (setting.default is None or None in choices):
            return None
        if choices and text not in choices:
            names = ", ".join(str(choice).lower() for choice in choices)
            raise ArgumentTypeError(f"{text!r} is not one of {names}")
        try:
            return kind(text)
        except ValueError:
            raise ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number") from None

    return convert


def _listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [convert(part) for part in text.replace(",", " ").split() or [text]]


class _Values(Action):
    """Collects values in one list, however they were separated."""

    def __call__(self, parser: Any, args: Namespace, values: Any, given: Any = None) -> None:
        setattr(args, self.dest, [*getattr(args, self.dest, []), *chain.from_iterable(values)])
