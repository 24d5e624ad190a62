"""Train a further layer on a model, and track the bound on the deep belief net's likelihood."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

import logz
from logz.cli import options
from logz.cli.printing import Result, bound_note, likelihood_table, tell
from logz.diagnostics import equals
from logz.io.paths import expanded


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz stack``."""
    parser.usage = "%(prog)s RUN DATA --hidden N --out DIR [flags]"
    add = parser.add_argument
    add("below", metavar="RUN", help="the run, model or net to build on")
    options.add_training_data(parser)
    add("--out", metavar="DIR", required=True, help="the folder of the net")
    add("--resume", action="store_true", help="go on with the net in DIR, with its own settings")
    options.add_shared(parser, "draws", *options.MODEL_FLAGS, "device", "threads")
    options.add_settings(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Train the layer, and score each held-out split under the whole net."""
    from logz.checks import whole
    from logz.estimators.scoring import stored_estimate
    from logz.io.models.nets import TOP
    from logz.io.store import open_run, run_at
    from logz.io.store.folder import MODEL
    from logz.models.families import family_of, visible_of
    from logz.numerics.threads import limit

    below = options.load_model(args, args.below)
    splits, draws = options.read_splits(args, visible_of(below)), whole(args.draws, "draws")
    weightings = options.weightings(args, splits, splits["train"], args.below)
    weights = {name: each.weights for name, each in weightings.items()}
    net = logz.stack(
        below if (run := run_at(args.below)) is None else run,
        splits["train"],
        splits.get("valid"),
        out=args.out,
        resume=args.resume,
        device=args.device,
        threads=args.threads,
        progress=True,
        row_weights=weights["train"],
        valid_weights=weights.get("valid"),
        **{n: each for n, each in options.given_settings(args).items() if n != "sequence_weights"},
    )
    scored: list[str] = [name for name in ("valid", "test") if name in splits] or ["train"]
    with limit(args.threads):
        bounds = {n: asdict(net.likelihood(splits[n], weights[n], draws=draws)) for n in scored}
    assert net.log_z is not None
    assert net.log_z_sd is not None
    model = str(expanded(Path(args.out) / MODEL))
    lines = [f"Saved {model}", f"log Z of the top RBM {equals(net.log_z, net.log_z_sd)}"]
    lines += likelihood_table(bounds) + bound_note(draws, net.log_z_sd, net)
    if not family_of(below).bounded and (known := stored_estimate(below)):
        last = scored[-1]
        alone = known.likelihood(splits[last], weights[last])
        figure = "at most " * math.isinf(known.sd) + f"{alone.mean:.3f}"
        lines.append(f"The RBM below has a {last} likelihood of {figure} on its own.")
    with open_run(Path(args.out) / TOP) as top:
        if "note" in top.attrs and not json.loads(top.attrs["settings"])["tune"]:
            tell(f"note: {top.attrs['note']}")  # a tuned run has said it
    details = {"model": model, "likelihood": bounds, "draws": draws}
    return Result(lines, net.log_z, net.log_z_sd, [*net.warnings], details)
