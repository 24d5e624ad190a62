"""Save a model in another format: logz's own, adabmDCA's or plmc's."""

from argparse import ArgumentParser, Namespace

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result
from logz.diagnostics import InputError
from logz.io.paths import output_file, resolved


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz convert``."""
    parser.usage = "%(prog)s MODEL OUT [--format FORMAT] [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a net or a model file")
    add("out", metavar="OUT", help="the file to write")
    about = "netcdf, if OUT ends in .nc; or for a pairwise Potts model, adabmdca or plmc"
    add("--format", metavar="FORMAT", choices=("netcdf", "adabmdca", "plmc"), help=about)
    add("--overwrite", action="store_true", help="replace OUT if it exists")
    options.add_shared(parser, *options.MODEL_FLAGS)


def run(args: Namespace) -> Result:
    """Load the model, and save it."""
    out, source = output_file(args.out), resolved(args.model)
    if (format := args.format or ("netcdf" if out.suffix.lower() == ".nc" else None)) is None:
        raise InputError("Give --format netcdf, adabmdca or plmc, or an OUT that ends in .nc.")
    inputs = source, source / out.name  # MODEL may be a folder
    outputs.check_replaceable(args.out, "OUT", inputs, ["model"], args.overwrite)
    model = options.load_model(args, args.model)
    logz.save_model(model, out, format=format, overwrite=args.overwrite)
    details = {"model": args.model, "out": args.out, "format": format}
    return Result([f"Saved {args.out} in the format {format}"], details=details)
