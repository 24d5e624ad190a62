"""Draw visible states from a saved model."""

import io
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import logz
from logz.checks import whole
from logz.cli import options, outputs
from logz.cli.printing import Result

if TYPE_CHECKING:
    import numpy as np

_MOST_PICTURED = 1000
_SUFFIXES = (".npy", ".npz", ".csv", ".png")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz sample``."""
    parser.usage = "%(prog)s MODEL --out FILE [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a netCDF, npz or MATLAB file, or an rbms archive")
    outputs.add_output(parser, f"the samples, as {', '.join(_SUFFIXES)}", required=True)
    add("--count", type=int, default=100, metavar="N", help="samples to draw (default: 100)")
    add("--sweeps", type=int, default=1000, metavar="N", help="Gibbs sweeps each (default: 1000)")
    add("--data", metavar="DATA", help="training rows, which show the sampler where the modes are")
    add("--step", type=int, metavar="N", help="the checkpoint of an archive or a run")
    options.add_model_flags(parser)
    options.add_shape(parser)
    options.add_seed(parser)
    options.add_threads(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Draw the samples and save them."""
    outputs.check_output(args, _SUFFIXES, args.model, args.data)
    model = logz.load_model(args.model, step=args.step, ignore_arrays=args.ignore_arrays)
    if outputs.suffix(args) == ".png":
        from logz.analysis.images import picture_shape

        picture_shape(args.shape, model.n_visible)  # refuse it before the work
        whole(args.count, "count", most=_MOST_PICTURED)
    rows = options.read_splits(args, model).get("train")
    samples = logz.sample(
        model, args.count, rows, sweeps=args.sweeps, seed=args.seed, threads=args.threads
    )
    outputs.save(_encoded(samples, outputs.suffix(args), args.shape), args)
    count, width = samples.shape
    return Result(
        [f"Saved {count:,} samples of {width:,} units to {args.out}"],
        details={"model": args.model, "count": count, "out": args.out},
    )


def _encoded(samples: "np.ndarray", suffix: str, shape: tuple[int, int] | None) -> bytes:
    import numpy as np

    with io.BytesIO() as file:
        match suffix:
            case ".npy":
                np.save(file, samples)
            case ".npz":
                np.savez_compressed(file, samples=samples)
            case ".csv":
                np.savetxt(file, samples, fmt="%d", delimiter=",")
            case ".png":
                from matplotlib.figure import Figure

                figure = Figure(figsize=(8, 5.5), layout="constrained")
                logz.plot_samples(samples, shape, count=len(samples), ax=figure.add_subplot())
                figure.savefig(file, format="png", dpi=130)
        return file.getvalue()
