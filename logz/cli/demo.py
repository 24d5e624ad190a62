"""Track two RBMs and a pairwise model on built-in data, and show log Z beside its exact value."""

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
# Each part of the wide model learns its own five patterns, so that together they have 625 modes.
_PARTS, _PART_SETTINGS = 4, {"learning_rate": 0.01, "eval_every": 50, "tracking": None}
_WIDE_EVERY = 500
# Each site is coupled only to a few on either side, so that variable elimination is feasible.
_SITES, _STATES, _REACH = 100, 4, 3
_ANCESTORS, _MUTATED = 5, 0.2
_PAIRWISE_SETTINGS: dict[str, Any] = {
    "model": "pairwise",
    "visible": "potts",
    "updates": 400,
    "tune": False,
    "sampler": "pcd",
    "eval_every": 50,
    "keep_models": True,
}
_SIGNATURE = "logz demo"  # in the PNG's header, by which the demo knows its own plot


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz demo``."""
    outputs.add_output(parser, "the plot (default: logz-demo.png)", default="logz-demo.png")
    options.add_shared(parser, "seed", "threads")


def run(args: Namespace) -> Result:
    """Train the three models, and check each refined estimate against the exact sum."""
    args.overwrite = args.overwrite or _is_own_plot(resolved(args.out))
    outputs.check_output(args, [".png"])
    tell(
        "training a wide and a narrow RBM on noisy copies of random images, and a pairwise model "
        "on those of random sequences. The first run also compiles the kernels."
    )
    import numpy as np

    wide, source = _wide(args), logz.five_modes()
    valid = source(np.random.default_rng(1), 500)
    trained = logz.train(
        source, valid, seed=args.seed, threads=args.threads, progress=True, **_SETTINGS
    )
    paper = logz.filter_log(trained, [logz.AISObserver(), logz.BridgeObserver()])
    checks, pairwise = _checks(trained, args), _pairwise(args)
    for each in checks:
        each["paper_log_z"] = paper["log_z"].sel(step=each["step"]).item()
        each["valid_likelihood"] = trained["valid_likelihood"].sel(eval_step=each["step"]).item()
    outputs.save(_plot(wide, checks, pairwise, trained, paper), args)

    n_hidden, rmse = _SETTINGS["n_hidden"], _rmse(checks)
    header = ["update", "tracked log Z", "exact log Z"]
    narrow = [[*_cells(each), each["paper_log_z"], each["valid_likelihood"]] for each in checks]
    lines = [
        f"A wide RBM, 784 × {_PARTS * n_hidden}. Its log Z is the sum over {_PARTS} parts, which "
        "the tracker does not know.",
        *table(header, list(map(_cells, wide))),
        f"RMSE in nats: {_rmse(wide):.2g}.",
        "",
        f"A narrow RBM, 784 × {n_hidden}, which is far easier.",
        *table([*header, "2011 method", "valid log-likelihood"], narrow),
        f"RMSE in nats: {rmse:.2g}, and {_rmse(checks, 'paper_log_z'):.3g} by the 2011 method.",
        "",
        f"A pairwise model, {_SITES} sites of {_STATES} states. Its exact log Z is by variable "
        "elimination.",
        *table(header, list(map(_cells, pairwise))),
        f"RMSE in nats: {_rmse(pairwise):.2g}.",
        "",
        f"Saved {args.out}",
    ]
    last, warnings = checks[-1], json.loads(trained.attrs["warnings"])
    details = {"exact_log_z": last["exact_log_z"], "rmse": rmse, "out": args.out}
    details |= {"checkpoints": checks, "wide": wide, "pairwise": pairwise}
    return Result(lines, last["log_z"], last["log_z_sd"], warnings, details)


def _wide(args: Namespace) -> list[dict[str, Any]]:
    """Track independent RBMs, side by side, as one model through the online hook."""
    import numpy as np
    from scipy.linalg import block_diag

    rng, common = np.random.default_rng(args.seed), {"seed": args.seed, "threads": args.threads}
    data = [logz.five_modes(part)(rng, 1000)[:, : 784 // _PARTS] for part in range(_PARTS)]
    settings: dict[str, Any] = _SETTINGS | _PART_SETTINGS | common
    runs = [logz.train(rows, **settings) for rows in data]
    tracker, checks = logz.Tracker(np.hstack(data), eval_every=_WIDE_EVERY, **common), []
    for step in runs[0]["model_step"].values.tolist():
        parts = [logz.load_model(each, step=step) for each in runs]
        whole = logz.RBM(
            block_diag(*(part.weights for part in parts)),
            np.concatenate([part.visible_bias for part in parts]),
            np.concatenate([part.hidden_bias for part in parts]),
        )
        tracker.update(whole, step)
        if step % _WIDE_EVERY == 0:
            found, exact = tracker.estimate(), sum(part.exact_log_z() for part in parts)
            checks.append(
                {"step": step, "log_z": found.log_z, "log_z_sd": found.sd, "exact_log_z": exact}
            )
    return checks


def _pairwise(args: Namespace) -> list[dict[str, Any]]:
    """Train a Potts model on mutated copies of a few random sequences."""
    import numpy as np

    rng = np.random.default_rng(args.seed)
    rows = rng.choice(rng.integers(_STATES, size=(_ANCESTORS, _SITES)), 2000)
    rows = np.where(rng.random(rows.shape) < _MUTATED, rng.integers(_STATES, size=rows.shape), rows)
    graph = [(site, site + gap) for gap in range(1, _REACH + 1) for site in range(_SITES - gap)]
    common = {"seed": args.seed, "threads": args.threads}
    return _checks(logz.train(rows, graph=graph, **_PAIRWISE_SETTINGS, **common), args)


def _cells(check: dict[str, Any]) -> list[Any]:
    tracked = f"{check['log_z']:.4f} ± {check['log_z_sd']:.4f}"
    return [check["step"], tracked, f"{check['exact_log_z']:.4f}"]


def _rmse(checks: list[dict[str, Any]], name: str = "log_z") -> float:
    return math.sqrt(fmean((each[name] - each["exact_log_z"]) ** 2 for each in checks))


def _is_own_plot(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return f"tEXtSoftware\0{_SIGNATURE}".encode() in file.read(256)


def _checks(run: "xr.Dataset", args: Namespace) -> list[dict[str, Any]]:
    """Return the tracked and the exact log Z of each model that the run has kept."""
    return [
        {
            "step": step,
            "log_z": run["log_z"].sel(step=step).item(),
            "log_z_sd": run["log_z_sd"].sel(step=step).item(),
            "exact_log_z": logz.estimate_log_z(
                logz.load_model(run, step=step), method="exact", threads=args.threads
            ).log_z,
        }
        for step in run["model_step"].values.tolist()
    ]


def _plot(
    wide: list[dict[str, Any]],
    narrow: list[dict[str, Any]],
    pairwise: list[dict[str, Any]],
    run: "xr.Dataset",
    paper: "xr.Dataset",
) -> bytes:
    import pandas as pd
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.6), layout="constrained")
    tops, bottoms = figure.subplots(2, 3, sharex="col", height_ratios=(3, 2))
    left, middle, right = map(pd.DataFrame, (wide, narrow, pairwise))
    n_hidden = _SETTINGS["n_hidden"]
    tops[0].plot(left["step"], left["log_z"], linewidth=1)
    tops[0].set(title=f"Wide RBM: 784 × {_PARTS * n_hidden}", ylabel="log Z (nats)")
    tops[1].plot(run["step"], run["log_z"], linewidth=1, label="tracked by logz")
    tops[1].plot(paper["step"], paper["log_z"], linewidth=1, label="Desjardins et al. (2011)")
    tops[1].set_title(f"Narrow RBM: 784 × {n_hidden}")
    tops[2].plot(right["step"], right["log_z"], linewidth=1)
    tops[2].set_title(f"Pairwise: {_SITES} sites, {_STATES} states")
    for top, bottom, each in zip(tops, bottoms, (left, middle, right), strict=True):
        top.plot(each["step"], each["exact_log_z"], "k.", label="exact")
        error, reach = each["log_z"] - each["exact_log_z"], 1.96 * each["log_z_sd"]
        bottom.errorbar(each["step"], error, reach, fmt=".", elinewidth=1, zorder=3)
        bottom.axhline(0, color="k", linewidth=0.8)
        bottom.set_xlabel("updates")
    error = middle["paper_log_z"] - middle["exact_log_z"]
    reach = 1.96 * paper["log_z_sd"].sel(step=middle["step"].to_numpy())
    bottoms[1].errorbar(middle["step"], error, reach, fmt=".", elinewidth=1, zorder=2)
    bottoms[0].set_ylabel("error, with its\n95% interval (nats)")
    figure.legend(*tops[1].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(png := io.BytesIO(), format="png", dpi=130, metadata={"Software": _SIGNATURE})
    return png.getvalue()
