"""Train every combination of some settings on Dask, and rank the runs."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import logz
from logz.cli import options, sources
from logz.cli.printing import Result, at_most, recommended, table
from logz.cli.wording import flag
from logz.diagnostics import Doubt, plus_minus
from logz.io.paths import expanded
from logz.settings import Settings

if TYPE_CHECKING:
    import xarray as xr

_FIGURES = ("log_z", "log_z_sd", "valid_likelihood", "gap", "gap_sd", "tied", "status")


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of ``logz sweep``."""
    parser.usage = "%(prog)s DATA --out DIR [--hidden 10 20 --seed 0,1 ...] [flags]"
    parser.epilog = (
        "A setting takes several values, separated by spaces or commas. To try a switch both ways, "
        "give both its forms, as in --centering --no-centering."
    )
    options.add_training_data(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", required=True, help="the folder; a rerun skips what has finished")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler (default: a cluster here)")
    add("--workers", type=int, metavar="N", help="the most runs at a time, each on one thread")
    options.add_shared(parser, "graph")
    options.add_settings(parser, several=True)
    options.add_data_flags(parser)


def run(args: Namespace) -> Result:
    """Sweep, and describe the ranking and its winner."""
    from logz.io.data.graphs import load_graph
    from logz.numerics.cluster import require_dask

    require_dask()  # before the data are read
    grid, fixed = grid_of(args)
    splits = options.read_splits(args, visible=fixed.get("visible"))
    ranking = logz.sweep(
        splits["train"],
        splits.get("valid"),
        grid,
        test=splits.get("test"),
        graph=args.graph and load_graph(args.graph, splits["train"].shape[1]),
        out=args.out,
        scheduler=args.scheduler,
        workers=args.workers,
        progress=True,
        **options.given_weights(args, splits),
        **fixed,
    )
    sources.remember(args)
    runs = _runs(ranking, expanded(args.out))
    winner = json.loads(ranking.attrs.get("winner", "null"))
    result = recommended(ranking, Path(args.out) if winner else None)
    groups = _groups(ranking)
    result.lines[:0] = [*_ranking_table(runs), *_group_table(groups), "", ranking.attrs["verdict"]]
    result.details["groups"] = groups
    result.details |= {"winner": winner, "verdict": ranking.attrs["verdict"], "runs": runs}
    return result


def grid_of(args: Namespace) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """Return the settings that have several values, and those that have one."""
    given = options.given_settings(args)
    grid = {name: values for name, values in given.items() if len(values) > 1}
    grid = grid or {"seed": given.get("seed", [Settings.seed])}  # a sweep of one run
    return grid, {name: values[0] for name, values in given.items() if name not in grid}


def _runs(ranking: "xr.Dataset", folder: Path) -> list[dict[str, Any]]:
    """Return each run's settings and figures, best first. Those with no rank come last."""
    from logz.analysis.ranking import runs_of

    return [
        {
            "rank": int(run["rank"]) if run["rank"] > 0 else None,
            "settings": _settings(ranking, run["index"]),
            **{name: run[name] for name in (*_FIGURES, "warnings")},
            "run": str(folder / run["folder"]) if run["folder"] else None,
        }
        for run in runs_of(ranking)
    ]


def _groups(ranking: "xr.Dataset") -> list[dict[str, Any]]:
    """Return each setting's validation likelihood over the seeds, best first."""
    from logz.analysis.ranking import groups_of

    return [
        {"settings": _settings(ranking, each["index"])}
        | {name: each[name] for name in ("seeds", "mean", "sd")}
        for each in groups_of(ranking)
    ]


def _settings(ranking: "xr.Dataset", index: dict[str, int]) -> dict[str, Any]:
    """Return the values at a place in the grid, with the types that its coordinates have lost."""
    axes = json.loads(ranking.attrs["grid"])
    return {name: axes[name][n] for name, n in index.items()}


def _group_table(groups: list[dict[str, Any]]) -> list[str]:
    if not groups:
        return []
    names = [flag(name).removeprefix("--") for name in groups[0]["settings"]]
    rows = [
        [*(str(value).lower() for value in g["settings"].values()), g["seeds"], g["mean"], g["sd"]]
        for g in groups
    ]
    return ["", *table([*names, "seeds", "mean valid", "sd between seeds"], rows)]


def _ranking_table(runs: list[dict[str, Any]]) -> list[str]:
    names = [flag(name).removeprefix("--") for name in runs[0]["settings"]]
    rows = [
        [
            each["rank"],
            *(str(value).lower() for value in each["settings"].values()),
            at_most(each["valid_likelihood"], each["log_z_sd"]),
            plus_minus(each["gap"], each["gap_sd"]) if (each["rank"] or 0) > 1 else None,
            ", ".join(dict.fromkeys(Doubt(text).code for text in each["warnings"]))
            or ("best" if each["rank"] == 1 else "tied" * each["tied"]),
        ]
        for each in runs
    ]
    return table(["rank", *names, "valid log-likelihood", "behind by", "note"], rows)
