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
from collections.abc import Callable, Sequence
from dataclasses import Field, fields
from itertools import chain
from typing import TYPE_CHECKING, Any

import logz
from logz.checks import DRAWS
from logz.cli.wording import flag
from logz.diagnostics import InputError
from logz.settings import TUNED, Settings

if TYPE_CHECKING:
    import numpy as np

    from logz.estimators.weighting import Weighting
    from logz.models.visible import Visible

WEIGHTS = {"train": "row_weights", "valid": "valid_weights", "test": "test_weights"}


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d{1,9})[x×,](\d{1,9})", text.lower())):
        raise ArgumentTypeError(f"{text!r} is not a height and a width, such as 16x8")
    return int(found[1]), int(found[2])


def _flag(metavar: str | None, about: str, **options: Any) -> dict[str, Any]:
    """Return the arguments of ``add_argument``. N stands for a whole number, and X for any."""
    if metavar:
        options = {"metavar": metavar, "type": {"N": int, "X": float}.get(metavar, str)} | options
    return options | {"help": about}


_SHARED = {
    "threads": _flag("N", "the most threads to use (default: OMP_NUM_THREADS, or else every core)"),
    "device": _flag(
        "NAME", "compute with PyTorch there, such as cuda (default: the compiled CPU kernels)"
    ),
    "seed": _flag("N", "default: 0", default=0),
    "draws": _flag(
        "N", f"for each row, in the likelihood of a deep model (default: {DRAWS})", default=DRAWS
    ),
    "shape": _flag(
        "HxW", "a row's height and width as a picture (default: square, if it can be)", type=_shape
    ),
    "graph": _flag("FILE", "a table of the pairs of sites to couple, counting from 1"),
    "row_weights": _flag("FILE", "each row's weight in the mean"),
    "sequence_weights": _flag(
        None,
        "weigh a row by 1 / the rows at 80%% identity (default: as the run, or if aligned)",
        action=BooleanOptionalAction,
    ),
    "ignore_arrays": _flag(
        "NAMES",
        "arrays of the model's file that play no part in its energy, with commas",
        default=(),
    ),
    "model_units": _flag(
        "KIND",
        "binary or spin, if the model's file does not say; or for each layer, as spin,binary",
    ),
    "model_sign": _flag(
        None,
        "of a file of lines `i j J`: the energy is -sum J s s (physics), or +sum J s s (dimod)",
        choices=("physics", "dimod"),
    ),
}
MODEL_FLAGS = "ignore_arrays", "model_units", "model_sign"  # the options of `load_model`
READER_OPTIONS = {
    "drop_column": _flag("COLUMNS", "headings or positions, with commas; -1 is last"),
    "width": _flag("N", "units in a row; libsvm rows are padded to it"),
    "threshold": _flag("X", "grey levels above this become 1"),
    "draw_seed": _flag("N", "binarise grey levels by a seeded draw"),
    "index_base": _flag(None, "the index of libsvm's first column", type=int, choices=(0, 1)),
    "pixel_order": _flag(None, "how images are flattened", choices=("rows", "columns")),
    "alphabet": _flag("LETTERS", "of FASTA, or protein, rna or dna (default: found)"),
    "header_rows": _flag("N", "lines of a table's header; 0 if it has none"),
    "separator": _flag("MARK", "between a table's cells: a character, tab or blank"),
    "comment": _flag("MARK", "what starts a table's comments, or none"),
    "exact_labels": _flag(
        None,
        "NA is a category, and labels that look alike are different ones",
        action="store_true",
        default=None,
    ),
    "inserts": _flag(None, "an alignment's insert columns", choices=("drop", "keep")),
    "genotypes": _flag(None, "the rows that a VCF file gives", choices=("haplotypes", "counts")),
}


def add_shared(parser: ArgumentParser, *names: str) -> None:
    """Add some of the flags that mean the same in every command."""
    for name in names:
        parser.add_argument(flag(name), **_SHARED[name])


def add_scoring(parser: ArgumentParser) -> None:
    """Add the flags of a command that scores rows, and may find its model's log Z stored."""
    add = parser.add_argument_group("log Z, if the model has none or a better one is wanted")
    add.add_argument("--budget", type=int, metavar="N", help="Gibbs sweeps, over all chains")
    add.add_argument("--tolerance", type=float, metavar="X", help="the largest sd to accept")
    add_shared(parser, "row_weights", "sequence_weights", "draws", *MODEL_FLAGS)
    add_shared(parser, "seed", "device", "threads")
    add_data_flags(parser)


def add_data_flags(parser: ArgumentParser) -> None:
    """Add the options of `load_data`."""
    add = parser.add_argument_group("reading data").add_argument
    add("--split", metavar="NAME", help="use only this split or array of DATA")
    for name, options in READER_OPTIONS.items():
        add(flag(name), **options)


def add_weights(parser: ArgumentParser) -> None:
    """Add the files of weights of each split's rows."""
    add = parser.add_argument_group("weights of rows, in place of sequence weights").add_argument
    for split, name in WEIGHTS.items():
        add(flag(name), metavar="FILE", help=f"one number for each {split} row")


def picked(args: Namespace, *names: str) -> dict[str, Any]:
    """Return some flags' values, to pass on under the same names."""
    return {name: getattr(args, name) for name in names}


def given_weights(args: Namespace, splits: "dict[str, np.ndarray]") -> dict[str, Any]:
    """Return the weights in the files that the flags name, by the names that `train` has."""
    from logz.io.data.load import load_weights
    from logz.rows.weights import as_weights

    return {
        name: as_weights(load_weights(path), splits.get(split), name)
        for split, name in WEIGHTS.items()
        if (path := getattr(args, name, None)) is not None
    }


def weightings(
    args: Namespace, splits: "dict[str, np.ndarray]", of: Any, *sources: str
) -> "dict[str, Weighting]":
    """Weigh each split as the flags say, or else as the runs at `sources` did. See `weighting`."""
    from logz.estimators.weighting import chosen, weighting

    choice = chosen(getattr(args, "sequence_weights", None), sources)
    given = given_weights(args, splits)
    return {n: weighting(rows, of, choice, given.get(WEIGHTS[n])) for n, rows in splits.items()}


def model_options(args: Namespace) -> dict[str, Any]:
    """Return what the `MODEL_FLAGS` give to `load_model`."""
    return {"ignore_arrays": args.ignore_arrays, "units": args.model_units, "sign": args.model_sign}


def load_model(args: Namespace, path: str, step: int | None = None) -> Any:
    """Load a model as those flags say."""
    return logz.load_model(path, step=step, **model_options(args))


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
    options = picked(args, *READER_OPTIONS)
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
            names = names if choices else "NAME"
            options = {"type": _converter(each), "metavar": {int: "N", float: "X"}.get(kind, names)}
            if several:
                options |= {"type": _listed(options["type"]), "nargs": "+", "action": _Values}
        # A flag that is left out leaves no trace, so that a resumed run keeps its own value.
        group.add_argument(flag(each.name), dest=each.name, default=SUPPRESS, help=about, **options)


def with_layers_joined(argv: Sequence[str]) -> list[str]:
    """Read ``--hidden 500 1000`` as one value. With ``nargs``, the flag would take DATA too."""
    words: list[str] = []
    for word in argv:
        if words[-2:-1] == [flag("n_hidden")] and words[0] == "train" and word.isdecimal():
            words[-1] += f"-{word}"
        else:
            words.append(word)
    return words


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
        if setting.name == "n_hidden" and re.fullmatch(r"\d+([-,]\d+)+", text):
            return text.replace(",", "-")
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
