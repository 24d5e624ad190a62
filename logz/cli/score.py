"""Give the log-likelihood of each row under a saved model."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result, bound_note, likelihood_table, weighting_note
from logz.diagnostics import equals

if TYPE_CHECKING:
    from logz.estimators.weighting import Weighting
    from logz.io.data.scored import Scored
    from logz.models.families import AnyModel


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz score``."""
    parser.usage = "%(prog)s MODEL DATA --out FILE.csv [flags]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run, a net or a model file")
    add("data", metavar="DATA", help="the rows; of several splits, the test rows")
    outputs.add_output(parser, "a line for each row, as .csv")
    add("--hidden", action="store_true", help="add the hidden units' means")
    options.add_scoring(parser)


def run(args: Namespace) -> Result:
    """Score the rows, and describe their mean."""
    import pandas as pd

    from logz.estimators.scoring import behind, per_row
    from logz.estimators.weighting import is_alignment
    from logz.models.likelihood import likelihood_of

    outputs.check_output(args, (".csv",))
    model = options.load_model(args, args.model)
    weights, kind = weights_for(args, data := rows_for(args, model), model, args.model)
    found = estimate(args, args.model, model, data)
    table = per_row(found, data.rows, args.hidden, args.draws, args.seed)
    mean = {data.name: asdict(likelihood_of(table["log_likelihood"], weights, 0, found.sd))}
    lines = [f"log Z {equals(found.log_z, found.sd)} ({found.method})"]
    lines += likelihood_table(mean) + bound_note(args.draws, found.sd, model)
    lines += weighting_note([kind], is_alignment(data.rows))
    if args.out:
        ids = data.ids if data.ids.size else pd.DataFrame({"row": table.index})
        lines += outputs.save_table(behind(ids, table), args, "rows")
    details = {"model": args.model, "method": found.method, "likelihood": mean}
    details |= {"weighting": kind, "count": len(table), "out": args.out}
    return Result(lines, found.log_z, found.sd, [*found.warnings], details)


def rows_for(args: Namespace, model: "AnyModel") -> "Scored":
    """Read the rows to score, as this model needs them."""
    from logz.io.data.scored import load_scored
    from logz.models.families import visible_of

    wanted = visible_of(model)
    return load_scored(args.data, args.split, wanted.columns, options.reading(args, wanted))


def weights_for(args: Namespace, data: "Scored", model: "AnyModel", *paths: str) -> "Weighting":
    """Return the weighting of those rows: by the flags, or else as in the runs at these paths."""
    from logz.models.families import visible_of

    return options.weightings(args, {"train": data.rows}, visible_of(model), *paths)["train"]


def estimate(
    args: Namespace, path: str, model: "AnyModel", data: "Scored", keep: bool = False
) -> "logz.Estimate":
    """Return a model's stored log Z, or else a new estimate. A run adds its checkpoints."""
    from logz.estimators.scoring import estimate_for
    from logz.io.store import run_at

    stored = run_at(path) if args.budget or args.tolerance else None
    effort = options.picked(args, "budget", "tolerance", "seed", "device", "threads")
    return estimate_for(model if stored is None else stored, data.guide, effort, keep)
