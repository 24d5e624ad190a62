"""The file that ``--out`` names: checked before any work, and written after it."""

import io
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logz.cli.options import WEIGHTS
from logz.diagnostics import InputError
from logz.io.disk import write_file
from logz.io.paths import check_for_netcdf, output_file, resolved

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

    from logz.models.visible import Visible

DATASET_SUFFIXES = (".nc", ".csv")
_RESULTS = "filtered", "evaluation", "thermodynamics"  # the files of logz that --out may replace
# Every argument that names a file to read, in a command that has --out FILE.
_INPUTS = "model", "run", "log", "data", "valid", "test", "given", "wild_type", "variants"


def add_output(parser: ArgumentParser, about: str, **options: object) -> None:
    """Add ``--out FILE`` and ``--overwrite``."""
    parser.add_argument("--out", metavar="FILE", help=about, **options)  # type: ignore[arg-type]
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def add_plot(parser: ArgumentParser, what: str) -> None:
    """Add ``--plot FILE``."""
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what}, as .png, .pdf or .svg")


def check_output(args: Namespace, suffixes: Sequence[str]) -> None:
    """Resolve ``--out`` and ``--plot``, unless one could not be written or would destroy a file."""
    if args.out is not None:
        args.out = os.path.expanduser(args.out)
        args.target = checked(args.out, "--out", suffixes, args)
    if getattr(args, "plot", None) is not None:
        args.plot = checked(os.path.expanduser(args.plot), "--plot", (".png", ".pdf", ".svg"), args)


def checked(name: str, flag: str, suffixes: Sequence[str], args: Namespace) -> Path:
    """Return the path of one file that the command may write."""
    path, ending = output_file(name), Path(name).suffix.lower()
    if ending not in suffixes:
        raise InputError(f"{flag} must end in {' or '.join(suffixes)}, which {name} does not.")
    if ending == ".nc":
        check_for_netcdf(path)
    given = [getattr(args, each, None) for each in (*_INPUTS, *WEIGHTS.values())]
    inputs = [resolved(each) for each in given if each]
    check_replaceable(name, flag, inputs, _RESULTS, args.overwrite)
    return path


def check_replaceable(
    name: str, flag: str, inputs: Sequence[Path], kinds: Sequence[str], overwrite: bool
) -> None:
    """Refuse to replace an input, a file of logz of any other kind, or any file unless told to."""
    if not (path := resolved(name)).exists():
        return
    from logz.io.files import is_logz_file

    if any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise InputError(f"{name} is an input of this command. Choose another {flag}.")
    if (kind := is_logz_file(path)) not in (None, *kinds):
        raise InputError(f"{name} is a logz {kind} file, which stays. Choose another {flag}.")
    if not overwrite:
        raise InputError(f"{name} already exists. Choose another {flag}, or give --overwrite.")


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


def as_text(rows: "np.ndarray", ids: Any, visible: "Visible", ending: str) -> bytes:
    """Return rows as CSV or as FASTA. `ids` is a table that names each, or None."""
    from logz.estimators.scoring import behind
    from logz.io.data.export import as_fasta, as_table

    if ending != ".csv":
        titles = ids.iloc[:, 0] if ids is not None and ids.size else None
        return as_fasta(rows, str(visible.units.alphabet), titles).encode()
    table, named = as_table(rows, visible.units, visible.columns)
    if ids is not None:
        table, named = behind(ids, table), bool(named or visible.columns or ids.size)
    return as_csv(table, named)


def save_table(table: "pd.DataFrame", args: Namespace, noun: str) -> list[str]:
    """Write ``--out`` as CSV, if it was given, and return a line that says so."""
    if args.out is None:
        return []
    save(as_csv(table), args)
    return ["", f"Saved {len(table):,} {noun} to {args.out}"]


def drawn(
    draw: "Callable[[Figure], Any]", size: tuple[float, float], ending: str = ".png"
) -> bytes:
    """Return the content of a picture's file."""
    from matplotlib.figure import Figure

    draw(figure := Figure(size, layout="constrained"))
    figure.savefig(file := io.BytesIO(), format=ending[1:].lower(), dpi=130)
    return file.getvalue()


def save_plot(path: Path, size: tuple[float, float], draw: "Callable[[Figure], Any]") -> list[str]:
    """Draw and write a picture, and return a line that says so."""
    write_file(path, drawn(draw, size, path.suffix))
    return [f"Saved {path}"]


def save_dataset(dataset: "xr.Dataset", args: Namespace, kind: str, dim: str = "step") -> list[str]:
    """Write ``--out``, if it was given, and return a line that says so."""
    from logz.io.files import write_dataset

    if args.out is None:
        return []
    if suffix(args) == ".csv":
        names = [name for name, each in dataset.data_vars.items() if each.dims == (dim,)]
        save(dataset[names].to_dataframe().to_csv().encode(), args)
    else:
        write_dataset(dataset, args.target, kind, args.overwrite)
    return ["", f"Saved {args.out}"]
