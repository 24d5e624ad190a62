"""The file that ``--out`` names: checked before any work, and written after it."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from logz.diagnostics import InputError

if TYPE_CHECKING:
    import xarray as xr

DATASET_SUFFIXES = (".nc", ".csv")


def add_output(parser: ArgumentParser, about: str, **options: object) -> None:
    """Add ``--out FILE`` and ``--overwrite``."""
    parser.add_argument("--out", metavar="FILE", help=about, **options)  # type: ignore[arg-type]
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def check_output(args: Namespace, suffixes: Sequence[str], *inputs: str | None) -> None:
    """Refuse an output that could not be written, or would destroy something."""
    if args.out is None:
        return
    path = Path(args.out)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, which {path} does not.")
    if path.exists():
        if any(each and os.path.exists(each) and path.samefile(each) for each in inputs):
            raise InputError(f"{path} is an input of this command. Choose another --out.")
        from logz.io.files import is_logz_file

        if (kind := is_logz_file(path)) not in (None, "filtered", "evaluation"):
            raise InputError(f"{path} is a logz {kind} file, which stays. Choose another --out.")
        if not args.overwrite:
            raise InputError(f"{path} already exists. Choose another --out, or give --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}, since {folder} is not a writable folder.")


def prepared(out: str) -> Path:
    """Return the path of an output, whose folder now exists."""
    Path(out).parent.mkdir(parents=True, exist_ok=True)
    return Path(out)


def save_dataset(dataset: "xr.Dataset", args: Namespace, kind: str) -> list[str]:
    """Write ``--out``, if it was given, and return a line that says so."""
    from logz.io.files import write_dataset

    if args.out is None:
        return []
    if Path(args.out).suffix.lower() == ".csv":
        names = [name for name, each in dataset.data_vars.items() if each.dims == ("step",)]
        dataset[names].to_dataframe().to_csv(prepared(args.out))
    else:
        write_dataset(dataset, args.out, kind, args.overwrite)
    return ["", f"Saved {args.out}"]
