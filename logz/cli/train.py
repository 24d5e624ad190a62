"""Train a model, track its log Z and likelihood, and recommend its best model."""

import json
import shlex
from argparse import ArgumentParser, Namespace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import logz
from logz.cli import options, sources
from logz.cli.printing import Result, recommended, tell
from logz.cli.wording import flag


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz train``."""
    parser.usage = "%(prog)s DATA --out DIR [flags]"
    options.add_training_data(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", required=True, help="the folder of the run")
    add("--resume", action="store_true", help="go on with the run in DIR, with its own settings")
    add("--init", metavar="MODEL", help="the model to start from")
    options.add_shared(parser, "graph", *options.MODEL_FLAGS, "device", "threads")
    options.add_settings(parser)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Train, and describe the recommended model."""
    from logz.io.data.graphs import load_graph
    from logz.models.families import visible_of
    from logz.training.resuming import stored

    init = None if args.init is None else options.load_model(args, args.init)
    earlier = stored(args.out).get("settings", {}) if args.resume else {}
    splits = options.read_splits(
        args, init and visible_of(init), getattr(args, "visible", earlier.get("visible"))
    )
    trained = logz.train(
        splits["train"],
        splits.get("valid"),
        test=splits.get("test"),
        out=args.out,
        resume=args.resume,
        init=init,
        graph=args.graph and load_graph(args.graph, splits["train"].shape[1]),
        device=args.device,
        threads=args.threads,
        progress=True,
        **options.given_weights(args, splits),
        **options.given_settings(args),
    )
    sources.remember(args)
    updates, stopped = trained["step"][-1].item(), trained.attrs.get("stopped")
    early = f", and stopped early ({stopped})" if stopped else ""
    if trained.attrs.get("ladder_capped"):
        tell("note: Swaps were still rare with the most rungs allowed. Raise --max-rungs.")
    result = recommended(trained, Path(args.out))
    result.lines.insert(0, f"Trained for {updates:,} updates{early}.")
    result.details |= {"run": args.out, "updates": updates, "stopped": stopped}
    result.details["weighting"] = trained.attrs.get("weighting", "none")
    result.details["settings"] = settings = json.loads(trained.attrs["settings"])
    result.details["note"] = note = trained.attrs.get("note")
    if note:
        if not settings["tune"]:  # or else it has been said
            tell(f"note: {note}")
        tell(f"note: To go on: {_next_command(args, json.loads(trained.attrs['advice']))}")
    return result


def _next_command(args: Namespace, advice: dict[str, Any]) -> str:
    """Return the command that follows the advice."""
    resume = "updates" in advice
    changed = {flag(name): str(value) for name, value in advice.items()}
    changed |= {} if resume else {"--out": f"{Path(args.out)}-l1"}
    words = [
        word
        for before, word in pairwise(["", *args.argv])
        if before not in changed and word.partition("=")[0] not in (*changed, "--resume")
    ]
    return shlex.join(["logz", *words, *chain(*changed.items()), *["--resume"] * resume])
