"""Say which of two models gives the same rows the higher likelihood."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

import logz
from logz.cli import options, score
from logz.cli.printing import Result, at_most, table, weighting_note
from logz.diagnostics import InputError


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz compare``."""
    parser.usage = "%(prog)s A B --data DATA [flags]"
    add = parser.add_argument
    add("a", metavar="A", help="a run, a net or a model file")
    add("b", metavar="B", help="another")
    add("--data", metavar="DATA", required=True, help="the rows; of several splits, the test rows")
    options.add_scoring(parser)


def run(args: Namespace) -> Result:
    """Score the rows under both models, and give the verdict."""
    from logz.estimators import scoring
    from logz.estimators.weighting import is_alignment
    from logz.models.likelihood import likelihood_of

    paths = args.a, args.b
    scoring.check_comparable(*(models := _models(args)))
    data = [score.rows_for(args, model) for model in models]
    weights = score.weights_for(args, data[0], models[0], *paths)
    a, b = (
        score.estimate(args, *each, keep=True) for each in zip(paths, models, data, strict=True)
    )
    of_a, of_b = (
        scoring.log_likelihoods(each, rows.rows, args.draws, args.seed)
        for each, rows in zip((a, b), data, strict=True)
    )
    found = scoring.compared(a, b, of_a, of_b, weights)

    details, rows = {}, []
    for name, path, each, scores in ("a", args.a, a, of_a), ("b", args.b, b, of_b):
        mean = asdict(likelihood_of(scores, weights.weights, 0, each.sd))
        details[name] = {"model": path, "log_z": each.log_z, "method": each.method} | mean
        shown = at_most(mean["mean"], each.sd)
        rows.append([f"{name.upper()}: {path}", shown, each.sd, mean["sample_sd"]])
    rows.append(["A less B", _difference(found), found.log_z_sd, found.sample_sd])
    header = [f"{data[0].name}, {len(of_a):,} rows", "log-likelihood", "sd from log Z"]
    lines = [*table([*header, "sd from the rows"], rows), "", found.verdict]
    lines += weighting_note([found.weighting], is_alignment(data[0].rows))
    names = "difference", "difference_sd", "sample_sd", "verdict", "weighting"
    details |= {name: getattr(found, name) for name in names}
    return Result(lines, None, found.log_z_sd, [*found.warnings], details)


def _models(args: Namespace) -> list[Any]:
    """Load both. The units and the sign are for those whose files state none, if there are any."""
    from logz.io.models.pairwise.files import is_edge_list
    from logz.io.models.parameters import with_units
    from logz.io.paths import expanded
    from logz.models.families import visible_of

    models, unstated, signed = [], [], False
    for path in args.a, args.b:
        try:
            models.append(logz.load_model(path, ignore_arrays=args.ignore_arrays))
            unstated.append(bool(visible_of(models[-1]).if_spins))
        except InputError:  # a pairwise model has no default units; any other fault recurs
            if not (args.model_units or args.model_sign):
                raise
            listed = bool(args.model_sign) and is_edge_list(expanded(path))
            how = options.model_options(args)
            how["sign"] = args.model_sign if listed else None
            models.append(logz.load_model(path, **how))
            unstated.append(True)
            signed |= listed
    if args.model_sign and not signed:  # refused, unless both files state that sign
        return [options.load_model(args, path) for path in (args.a, args.b)]
    return [
        with_units(model, args.model_units) if lacks or not any(unstated) else model
        for model, lacks in zip(models, unstated, strict=True)
    ]


def _difference(found: "logz.Comparison") -> float | str | None:
    """Return A less B as a table's cell: a bound if one log Z is, and nothing if both are."""
    if math.isinf(found.difference):
        return str(found.difference)
    if math.isfinite(found.log_z_sd):
        return found.difference
    if found.a.sd == found.b.sd:
        return None
    return f"{'≤' if math.isinf(found.a.sd) else '≥'} {found.difference:.3f}"
