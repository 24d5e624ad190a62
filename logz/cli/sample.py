"""Draw visible states from a saved model."""

import io
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

import logz
from logz.checks import whole
from logz.cli import options, outputs, sources
from logz.cli.printing import Result
from logz.diagnostics import InputError

if TYPE_CHECKING:
    import numpy as np

    from logz.models.visible import Visible

_MOST_PICTURED = 1000
_SUFFIXES = (".npy", ".npz", ".csv", ".fasta", ".fa", ".png")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz sample``."""
    parser.usage = "%(prog)s MODEL --out FILE [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a netCDF, npz or MATLAB file, or an rbms archive")
    outputs.add_output(parser, f"the samples, as {', '.join(_SUFFIXES)}", required=True)
    add("--count", type=int, metavar="N", help="samples (default: 100, or 1 for each given row)")
    add(
        "--beta", type=float, default=1.0, metavar="X", help="draw from p^β (default: 1, the model)"
    )
    add("--given", metavar="FILE", help="rows to clamp; their missing values are drawn")
    add("--sweeps", type=int, default=1000, metavar="N", help="Gibbs sweeps each (default: 1000)")
    add("--budget", type=int, metavar="N", help="the most sweeps for weighing the modes")
    add("--data", metavar="DATA", help="training rows, to guide the samplers; a run has its own")
    add("--step", type=int, metavar="N", help="the checkpoint of an archive or a run")
    options.add_shared(parser, *options.MODEL_FLAGS, "shape", "seed", "threads")
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Draw the samples and save them."""
    from logz.models.families import family_of, visible_of

    outputs.check_output(args, _SUFFIXES)
    model = options.load_model(args, args.model, args.step)
    visible, ending = visible_of(model), outputs.suffix(args)
    given = ids = None
    if args.given is not None:
        from logz.io.data.scored import load_partial

        given, ids = load_partial(args.given, visible.columns, options.reading(args, visible))
    if ending == ".png":
        from logz.analysis.images import picture_shape

        picture_shape(args.shape, visible.width)  # refuse it before the work
        pictured = (args.count or 1) * (1 if given is None else len(given))
        whole(pictured, "count", most=_MOST_PICTURED)
    rows = None if args.given and not args.data else options.read_splits(args, visible).get("train")
    rows = sources.guide(args, rows, visible)
    model = family_of(model).named(model, None, getattr(rows, "alphabet", None))
    visible = visible_of(model)
    if ending in (".fasta", ".fa") and not isinstance(visible.units.alphabet, str):
        raise InputError(
            "FASTA needs a Potts model whose states are letters. Give its alignment as --data, or "
            "choose another --out."
        )
    how = options.picked(args, "beta", "sweeps", "budget", "seed", "threads")
    samples = logz.sample(model, args.count, rows, given=given, **how)
    if ids is not None:
        ids = ids.loc[ids.index.repeat(args.count or 1)].reset_index(drop=True)
    outputs.save(_encoded(samples, ids, visible, args), args)
    count, width = samples.shape
    return Result(
        [f"Saved {count:,} samples of {width:,} units to {args.out}"],
        details={"model": args.model, "count": count, "out": args.out},
    )


def _encoded(samples: "np.ndarray", ids: Any, visible: "Visible", args: Namespace) -> bytes:
    """Return the file's content. `ids` name the given row of each sample, or are None."""
    import numpy as np

    file, ending = io.BytesIO(), outputs.suffix(args)
    if ending == ".npy":
        np.save(file, samples)
    elif ending == ".npz":
        np.savez_compressed(file, samples=samples)
    elif ending == ".png":
        from logz.analysis.images import show_rows

        return outputs.drawn(
            lambda f: show_rows(f.gca(), samples, visible.units, args.shape), (8, 5.5)
        )
    else:
        return outputs.as_text(samples, ids, visible, ending)
    return file.getvalue()
