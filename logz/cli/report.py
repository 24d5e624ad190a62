"""Write one self-contained HTML page about a run, a filtered log or a sweep."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result
from logz.diagnostics import InputError
from logz.io.paths import expanded

if TYPE_CHECKING:
    import xarray as xr


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz report``."""
    parser.usage = "%(prog)s RUN [flags]"
    about = "the folder of a run or a sweep, or a .nc file of one; a run may be in progress"
    parser.add_argument("run", metavar="RUN", help=about)
    outputs.add_output(parser, "the page (default: RUN/report.html, or NAME.html for NAME.nc)")
    options.add_shape(parser)


def run(args: Namespace) -> Result:
    """Write the page. Its figures are the recommended model's, or else the last step's."""
    source = expanded(args.run)
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if args.out is None:
        args.out = str(_default_page(source))
    outputs.check_output(args, (".html", ".htm"), args.run)
    logz.report(source, args.target, overwrite=args.overwrite, shape=args.shape)

    shown = _open(source)
    result = Result([f"Saved {args.out}"], details={"out": args.out})
    result.warnings = json.loads(shown.attrs.get("warnings", "[]"))
    if "best_log_z" in shown:
        result.log_z, result.log_z_sd = shown["best_log_z"].item(), shown["best_log_z_sd"].item()
    elif "step" in shown.dims:
        result.log_z, result.log_z_sd = shown["log_z"][-1].item(), shown["log_z_sd"][-1].item()
    return result


def _default_page(source: Path) -> Path:
    if source.is_dir():
        return source / "report.html"
    in_folder = source.name in ("run.nc", "sweep.nc")
    return source.with_name("report.html") if in_folder else source.with_suffix(".html")


def _open(source: Path) -> "xr.Dataset":
    from logz.io.files import is_logz_file, read_dataset

    for file in source / "sweep.nc", source:
        if is_logz_file(file) == "sweep":
            return read_dataset(file)
    return logz.open_run(source)
