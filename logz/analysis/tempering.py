"""Plots of the temperature ladder, and of how particles travel along it."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logz.analysis import drawing
from logz.analysis.drawing import BLUE, GREY, ORANGE
from logz.checks import one_of

_TIME = "tempering_step"
_NO_LADDER = "Only a run with a ladder has one: train with the sampler apt or pt."
_MOST_LOOKS = 600


def plot_ladder(run: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot the β of every rung through training.

    Parameters
    ----------
    run : xarray.Dataset
        A run with a ladder.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    steps, betas = _history(run, "beta", _MOST_LOOKS)
    ax, counts = drawing.axes(ax), np.isfinite(betas).sum(axis=1)
    # A new rung renumbers the hotter ones, so no line may cross that moment.
    grown = np.flatnonzero(np.diff(counts)) + 1
    ends = np.stack([betas[grown - 1], betas[grown] * np.nan], 1).reshape(-1, betas.shape[1])
    x = np.insert(steps, grown.repeat(2), steps[grown].repeat(2))
    y = np.insert(betas, grown.repeat(2), ends, axis=0)
    ax.plot(x, y, color=BLUE, lw=0.8, marker="_" if len(steps) < 3 else "")
    ax.set_ylim(-0.02, 1.02)
    grew = f"from {counts[0]} to " if counts[0] != counts[-1] else ""
    ax.set_title(f"{grew}{counts[-1]} rungs", loc="left", fontsize="medium")
    drawing.over_updates(ax, "β")
    return ax


def plot_f_up(run: xr.Dataset, by: str = "rung", *, ax: Axes | None = None) -> Axes:
    """Plot ``f_up``, the share of particles that last visited the coldest rung, at a few times.

    Round trips are quickest when it falls linearly by rung. By β, a cliff shows a bottleneck.

    Parameters
    ----------
    run : xarray.Dataset
        A run with a ladder.
    by : {"rung", "beta"}
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    one_of(by, "by", ("rung", "beta"))
    (steps, shares), (_, betas) = _history(run, "f_up", 5), _history(run, "beta", 5)
    first = int(len(steps) > 1 and steps[0] == 0)  # nothing has travelled by then
    ax = drawing.axes(ax)
    colors = colormaps["Blues"](np.linspace(1, 0.4, len(steps) - first))[::-1]
    for step, f_up, beta, color in zip(
        steps[first:], shares[first:], betas[first:], colors, strict=True
    ):
        rungs = np.isfinite(beta).sum()
        x = np.arange(rungs) if by == "rung" else beta[:rungs]
        ax.plot(x, f_up[:rungs], "o-", color=color, ms=3, lw=1.2, label=f"update {step:,}")
    if by == "rung":
        ax.plot([0, rungs - 1], [1, 0], "--", color=GREY, lw=1, label="ideal, at the end")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.set_xlim(1.03, -0.03)  # cold on the left, as by rung
    ax.set(xlabel="rung, coldest first" if by == "rung" else "β", ylabel="f_up", ylim=(-0.03, 1.03))
    ax.grid(alpha=0.25)
    drawing.legend_above(ax, columns=3)
    return ax


def plot_swap_rates(run: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot how often each rung swaps with the next hotter one, through training.

    Parameters
    ----------
    run : xarray.Dataset
        A run with a ladder.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    steps, rates = _history(run, "swap_rate", _MOST_LOOKS)
    ax = drawing.axes(ax)
    rates = rates[:, : max(np.isfinite(rates).sum(axis=1).max(), 1)]
    half = max(steps[-1] - steps[0], 1) / max(len(steps) - 1, 1) / 2
    x = np.concatenate([[steps[0] - half], (steps[1:] + steps[:-1]) / 2, [steps[-1] + half]])
    y = np.arange(rates.shape[1] + 1) - 0.5
    mesh = ax.pcolormesh(x, y, rates.T, cmap="viridis", vmin=0, vmax=1, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="swap rate with the next hotter rung")
    drawing.over_updates(ax, "rung, coldest first")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(False)
    return ax


def plot_return_time(run: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot the time that a particle takes from the coldest rung to the hottest and back.

    The particles' mean age is what the ladder adapts to. It is half of a trip if all trips take as
    long. Stuck particles complete none, so an age that climbs past the trips shows poor mixing.

    Parameters
    ----------
    run : xarray.Dataset
        A run with a ladder.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ages = drawing.need(run, "return_time", (_TIME,), _NO_LADDER)
    ax, steps = drawing.axes(ax), ages[_TIME].values
    drawing.line(ax, steps, ages.values, color=BLUE, label="mean age of the particles")
    if "round_trips" in run and "round_trip_steps" in run and len(steps) > 1:
        looks = drawing.spaced(len(steps), 41)
        trips, length = (np.diff(run[n].values[looks]) for n in ("round_trips", "round_trip_steps"))
        mean = length / np.where(trips > 0, trips, np.nan)
        ax.plot(steps[looks[1:]], mean, "o", color=ORANGE, ms=3, label="mean of completed trips")
    ax.set_ylim(bottom=0)
    drawing.over_updates(ax, "return time (updates)")
    drawing.legend_above(ax)
    return ax


def _history(run: xr.Dataset, name: str, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one of the ladder's diagnostics at evenly spread steps, with those steps."""
    variable = drawing.need(run, name, (_TIME, "rung"), _NO_LADDER)
    variable = variable.isel({_TIME: drawing.spaced(variable.shape[0], most)})
    return variable[_TIME].values, variable.values
