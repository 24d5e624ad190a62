"""The file that ``--out`` names: checked before any work, and written after it."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logz.diagnostics import InputError
from logz.io.disk import write_file
from logz.io.paths import check_for_netcdf, output_file, resolved

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

DATASET_SUFFIXES = (".nc", ".csv")


def add_output(parser: ArgumentParser, about: str, **options: object) -> None:
    """Add ``--out FILE`` and ``--overwrite``."""
    parser.add_argument("--out", metavar="FILE", help=about, **options)  # type: ignore[arg-type]
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def check_output(args: Namespace, suffixes: Sequence[str], *inputs: str | None) -> None:
    """Resolve ``--out``. Refuse it if it could not be written, or would destroy something."""
    if args.out is None:
        return
    args.out = name = os.path.expanduser(args.out)
    path = output_file(name)
    if suffix(args) not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, which {name} does not.")
    if suffix(args) == ".nc":
        check_for_netcdf(path)
    if path.exists():
        sources = [resolved(each) for each in inputs if each]
        if any(os.path.exists(each) and path.samefile(each) for each in sources):
            raise InputError(f"{name} is an input of this command. Choose another --out.")
        from logz.io.files import is_logz_file

        if (kind := is_logz_file(path)) not in (None, "filtered", "evaluation"):
            raise InputError(f"{name} is a logz {kind} file, which stays. Choose another --out.")
        if not args.overwrite:
            raise InputError(f"{name} already exists. Choose another --out, or give --overwrite.")
    args.target = path


def suffix(args: Namespace) -> str:
    """Return the ending of ``--out``, which chooses its format."""
    return Path(args.out).suffix.lower()


def save(content: bytes, args: Namespace) -> None:
    """Write ``--out``, once it has been checked."""
    write_file(args.target, content)


def as_csv(table: "pd.DataFrame", header: bool = True) -> bytes:
    """Return a table as CSV. Text that a spreadsheet would run gets an apostrophe in front."""
    from logz.rows.columns import FORMULA

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell

    table = table.apply(lambda each: each if each.dtype.kind in "biuf" else each.map(inert))
    return (
        table.rename(columns=inert).to_csv(header=header, index=False, lineterminator="\n").encode()
    )


def save_dataset(dataset: "xr.Dataset", args: Namespace, kind: str) -> list[str]:
    """Write ``--out``, if it was given, and return a line that says so."""
    from logz.io.files import write_dataset

    if args.out is None:
        return []
    if suffix(args) == ".csv":
        names = [name for name, each in dataset.data_vars.items() if each.dims == ("step",)]
        save(dataset[names].to_dataframe().to_csv().encode(), args)
    else:
        write_dataset(dataset, args.target, kind, args.overwrite)
    return ["", f"Saved {args.out}"]
