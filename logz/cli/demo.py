"""Train a small RBM on built-in data, and show its tracked log Z beside the exact value."""

import io
import json
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import logz
from logz.cli import options, outputs
from logz.cli.printing import Result, table, tell
from logz.io.paths import resolved

if TYPE_CHECKING:
    import xarray as xr

# Few enough hidden units to enumerate, and plain SGD at a rate that the papers use.
_SETTINGS: dict[str, Any] = {
    "n_hidden": 16,
    "updates": 4000,
    "batch_size": 10,
    "learning_rate": 0.001,
    "optimizer": "sgd",
    "sampler": "apt",
    "eval_every": 200,
    "keep_models": True,
}
_SIGNATURE = "logz demo"  # in the PNG's header, by which the demo knows its own plot


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz demo``."""
    outputs.add_output(parser, "the plot (default: logz-demo.png)", default="logz-demo.png")
    options.add_seed(parser)
    options.add_threads(parser)


def run(args: Namespace) -> Result:
    """Train on the five-mode data, and check each refined estimate by enumeration."""
    args.overwrite = args.overwrite or _is_own_plot(resolved(args.out))
    outputs.check_output(args, [".png"])
    tell(
        f"training a 784 × {_SETTINGS['n_hidden']} RBM on noisy copies of five images. The first "
        "run also compiles the kernels."
    )
    import numpy as np

    source = logz.five_modes()
    valid = source(np.random.default_rng(1), 500)
    trained = logz.train(
        source, valid, seed=args.seed, threads=args.threads, progress=True, **_SETTINGS
    )
    paper = logz.filter_log(trained, [logz.AISObserver(), logz.BridgeObserver()])
    checks = [_check(trained, paper, step, args) for step in trained["model_step"].values.tolist()]
    outputs.save(_plot(trained, paper, checks), args)

    rmse, paper_rmse = (
        math.sqrt(fmean((each[name] - each["exact_log_z"]) ** 2 for each in checks))
        for name in ("log_z", "paper_log_z")
    )
    header = ["update", "tracked log Z", "exact log Z", "2011 method", "valid log-likelihood"]
    rows = [
        [
            each["step"],
            f"{each['log_z']:.4f} ± {each['log_z_sd']:.4f}",
            f"{each['exact_log_z']:.4f}",
            each["paper_log_z"],
            each["valid_likelihood"],
        ]
        for each in checks
    ]
    lines = [
        *table(header, rows),
        "",
        f"RMSE in nats: {rmse:.2g} as tracked, and {paper_rmse:.3g} by the 2011 method.",
        f"Saved {args.out}",
    ]
    last, warnings = checks[-1], json.loads(trained.attrs["warnings"])
    details = {"exact_log_z": last["exact_log_z"], "rmse": rmse, "out": args.out}
    details["checkpoints"] = checks
    return Result(lines, last["log_z"], last["log_z_sd"], warnings, details)


def _is_own_plot(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return f"tEXtSoftware\0{_SIGNATURE}".encode() in file.read(256)


def _check(run: "xr.Dataset", paper: "xr.Dataset", step: int, args: Namespace) -> dict[str, Any]:
    model = logz.load_model(run, step=step)
    return {
        "step": step,
        "log_z": run["log_z"].sel(step=step).item(),
        "log_z_sd": run["log_z_sd"].sel(step=step).item(),
        "exact_log_z": logz.estimate_log_z(model, method="exact", threads=args.threads).log_z,
        "paper_log_z": paper["log_z"].sel(step=step).item(),
        "valid_likelihood": run["valid_likelihood"].sel(eval_step=step).item(),
    }


def _plot(run: "xr.Dataset", paper: "xr.Dataset", checks: list[dict[str, Any]]) -> bytes:
    from matplotlib.figure import Figure

    steps, exact = ([each[name] for each in checks] for name in ("step", "exact_log_z"))
    figure = Figure(figsize=(7, 4.8), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    top.plot(run["step"], run["log_z"], linewidth=1, label="tracked by logz")
    top.plot(paper["step"], paper["log_z"], linewidth=1, label="Desjardins et al. (2011)")
    top.plot(steps, exact, "k.", label="exact")
    top.set_title(f"A 784 × {_SETTINGS['n_hidden']} RBM in training on the five-mode data")
    top.set_ylabel("log Z (nats)")
    top.legend(loc="upper left")
    bottom.axhline(0, color="k", linewidth=0.8)
    for each, order in (run, 3), (paper, 2):
        refined = each[["log_z", "log_z_sd"]].sel(step=steps)
        error, reach = refined["log_z"] - exact, 1.96 * refined["log_z_sd"]
        bottom.errorbar(steps, error, reach, fmt=".", elinewidth=1, zorder=order)
    bottom.set(xlabel="updates", ylabel="error, with its\n95% interval (nats)")
    figure.savefig(png := io.BytesIO(), format="png", dpi=130, metadata={"Software": _SIGNATURE})
    return png.getvalue()
