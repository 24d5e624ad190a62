"""The plot of a sweep."""

import json

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from logz.analysis import drawing
from logz.analysis.drawing import BLUE, GREY, RED, NothingToPlotError
from logz.checks import whole
from logz.diagnostics import Doubt

MOST_SHOWN = 30
_NEEDED = ("rank", "valid_likelihood", "log_z_sd", "gap_sd", "tied", "status", "warnings")


def plot_sweep(result: xr.Dataset, *, count: int = MOST_SHOWN, ax: Axes | None = None) -> Axes:
    """Plot the validation likelihood of a sweep's runs, best first.

    Each bar is the 95% interval of the run's gap to the winner, so it reaches the winner's line if
    the two cannot be told apart. Runs without a rank come last, with the reason.

    Parameters
    ----------
    result : xarray.Dataset
        What `sweep` returned, or its ``sweep.nc``.
    count : int
        The most runs to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    every = runs_of(result)
    runs = every[: whole(count, "count")]
    ax = drawing.axes(ax, ranking_size(runs))
    for tied, color, label in ((True, BLUE, "winner, or tied with it"), (False, GREY, "behind")):
        if places := [n for n, r in enumerate(runs) if r["rank"] > 0 and r["tied"] == tied]:
            values = [runs[n]["valid_likelihood"] for n in places]
            bars = [drawing.Z * runs[n]["gap_sd"] for n in places]
            ax.errorbar(values, places, xerr=bars, fmt="o", color=color, ms=5, label=label)
    for place, run in enumerate(runs):
        if run["rank"] == 1:
            ax.axvline(run["valid_likelihood"], color=BLUE, lw=0.8, ls="--")
        elif not run["rank"] > 0:
            codes = dict.fromkeys(Doubt(text).code for text in run["warnings"])
            where = ax.get_yaxis_transform()
            text = f"no rank: {', '.join(codes)}"
            ax.text(0.01, place, text, color=RED, va="center", transform=where, **drawing.AS_TEXT)
    ax.set_yticks(range(len(runs)), [run["label"] for run in runs], **drawing.AS_TEXT)
    ax.tick_params(axis="y", labelsize="small")
    ax.set_ylim(len(runs) - 0.5, -0.5)
    left_out = f"; best {len(runs)} of {len(every):,} runs" if len(every) > len(runs) else ""
    ax.set_xlabel(f"validation log-likelihood per row (nats){left_out}")
    ax.grid(alpha=0.25, axis="x")
    if runs[0]["rank"] > 0:
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
        drawing.legend_above(ax)
    else:
        ax.set_xticks([])
    return ax


def runs_of(result: xr.Dataset) -> list[dict]:
    """Return the figures and the ``label`` of each run of a sweep, best first."""
    if missing := [name for name in _NEEDED if name not in drawing.dataset(result)]:
        raise NothingToPlotError(f"This Dataset has no {missing[0]}. Give what logz.sweep returns.")
    if not result["rank"].size:
        raise NothingToPlotError("This selection from a sweep holds no runs.")
    runs = [run | {"warnings": json.loads(run["warnings"])} for run in _cells(result, "rank")]
    return sorted(runs, key=lambda run: run["rank"] if run["rank"] > 0 else np.inf)


def groups_of(result: xr.Dataset) -> list[dict]:
    """Return each setting's ``mean`` and ``sd`` over its ``seeds``, best first."""
    if "valid_likelihood_mean" not in result:
        return []
    named = result.rename(valid_likelihood_mean="mean", valid_likelihood_seed_sd="sd")
    groups = _cells(named, "seeds")
    return sorted(groups, key=lambda group: -group["mean"] if group["seeds"] else np.inf)


def _cells(result: xr.Dataset, like: str) -> list[dict]:
    """Return each cell's values of the variables shaped `like` one, its ``index`` and ``label``."""
    dims, cells = result[like].dims, []
    columns = {name: each.values for name, each in result.data_vars.items() if each.dims == dims}
    for place in np.ndindex(result[like].shape):
        index = dict(zip(dims, place, strict=True))
        label = ", ".join(f"{dim}={_word(result[dim].values[n])}" for dim, n in index.items())
        values = {name: each.item(place) for name, each in columns.items()}
        cells.append(values | {"index": index, "label": label or "all"})
    return cells


def ranking_size(runs: list[dict]) -> tuple[float, float]:
    """Return the size of a figure with a line per run, and room for their labels."""
    longest = max(len(run["label"]) for run in runs)
    return max(drawing.SIZE[0], 4.5 + 0.07 * longest), 1.2 + 0.26 * len(runs)


def _word(value: object) -> str:
    if isinstance(value, float):
        return "None" if np.isnan(value) else f"{value:.12g}"
    return str(value)
