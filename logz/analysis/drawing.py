"""What the plots share: checks of their input, new axes, and thinning for long runs."""

import json
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter, StrMethodFormatter

from logz.analysis.reading import within_steps
from logz.diagnostics import InputError

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
BLUE, ORANGE, GREEN, RED, SKY, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "0.45"
SIZE = (7.5, 3.8)
Z = 1.96  # every band and bar is a 95% interval
BINS = 1000
# Names come from users and files, so neither mathtext nor TeX may read them.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class NothingToPlotError(InputError):
    """The Dataset is of a kind that lacks what the plot shows."""


def dataset(value: Any) -> xr.Dataset:
    """Return a Dataset, cut to its range of steps, or say how to get one."""
    if not isinstance(value, xr.Dataset):
        raise InputError(
            f"A Dataset is needed, not {type(value).__name__}. Open a run with logz.open_run(path)."
        )
    return within_steps(value)


def need(run: Any, name: str, dims: tuple[str, ...], advice: str) -> xr.DataArray:
    """Return a variable, which must have these dimensions and some values."""
    if name not in (run := dataset(run)) or set(run[name].dims) != set(dims) or not run[name].size:
        raise NothingToPlotError(f"This Dataset has no {name} along {' and '.join(dims)}. {advice}")
    return run[name] if run[name].dims == dims else run[name].transpose(*dims)


def parsed(run: xr.Dataset, name: str, default: Any) -> Any:
    """Return an attribute that holds JSON of the same type as `default`."""
    try:
        value = json.loads(run.attrs[name])
    except (KeyError, TypeError, ValueError):
        return default
    return value if isinstance(value, type(default)) else default


def new_figure(size: tuple[float, float]) -> Figure:
    """Return a figure that pyplot, and so a notebook, will show."""
    from matplotlib import pyplot  # only here, so that a report never loads it

    return pyplot.figure(figsize=size, layout="constrained")


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """Return the axes that were given, or new ones."""
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be matplotlib Axes, not {type(ax).__name__}.")
    return ax or new_figure(size).add_subplot()


def figure(given: Figure | None, size: tuple[float, float]) -> Figure:
    """Return the figure that was given, or a new one."""
    if given is not None and not hasattr(given, "subplots"):
        raise InputError(f"figure must be a matplotlib Figure, not {type(given).__name__}.")
    return given or new_figure(size)


def over_updates(ax: Axes, label: str) -> None:
    """Label axes whose x is the step."""
    ax.set_xlabel("updates")
    ax.set_ylabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.grid(alpha=0.25)


def legend_above(ax: Axes, *others: Axes, columns: int = 4) -> None:
    """Put one legend for these axes where it hides nothing."""
    handles = [each for a in (ax, *others) for each in a.get_legend_handles_labels()[0]]
    ax.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
    )


def spaced(count: int, most: int) -> np.ndarray:
    """Return at most `most` evenly spread indices, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def extremes(values: np.ndarray) -> np.ndarray:
    """Return the indices of each bin's least and greatest value, so that no spike is lost."""
    if len(values) <= 2 * BINS:
        return np.arange(len(values))
    width = -(-len(values) // BINS)
    bins = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts, missing = np.arange(len(bins)) * width, np.isnan(bins)
    least = starts + np.where(missing, np.inf, bins).argmin(axis=1)
    greatest = starts + np.where(missing, -np.inf, bins).argmax(axis=1)
    return np.unique([0, *least, *greatest, len(values) - 1])


def line(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    """Draw a series of any length."""
    kept = extremes(y)
    style = {"lw": 1.2, "marker": "." if len(x) < 3 else ""} | style
    ax.plot(x[kept], y[kept], **style)


def band(
    ax: Axes, x: np.ndarray, y: np.ndarray, sd: np.ndarray, color: str, alpha: float = 0.2
) -> None:
    """Draw the 95% band of a series. A long one gets the envelope of each bin."""
    sd = np.minimum(sd, 1e6)  # an infinite band would be left out, as if there were no error
    low, high = y - Z * sd, y + Z * sd
    if len(x) > 2 * BINS:
        starts = spaced(len(x), BINS + 1)[:-1]
        x = np.column_stack([x[starts], x[[*(starts[1:] - 1), -1]]]).ravel()
        low = np.fmin.reduceat(low, starts).repeat(2)
        high = np.fmax.reduceat(high, starts).repeat(2)
    ax.fill_between(x, low, high, color=color, alpha=alpha, lw=0)


def frame(ax: Axes, values: np.ndarray, sd: np.ndarray) -> None:
    """Fit the y axis to these values and their usual band, not to the widest."""
    values, sd = values[np.isfinite(values)], sd[np.isfinite(sd)]
    if len(values):
        margin = max(0.05 * np.ptp(values), 1.3 * Z * np.median(sd) if len(sd) else 0, 1e-3)
        ax.set_ylim(values.min() - margin, values.max() + margin)
        if ax.get_yscale() == "linear":
            ax.yaxis.set_major_formatter(ScalarFormatter(useOffset=False))


def mark_warned(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Cross the estimates that had a warning. Those out of view sit on the edge."""
    if len(x):
        order = np.argsort(x, kind="stable")
        if len(x) > BINS:  # evenly in time, so that a lone warning stays beside a long stretch
            order = order[np.unique(x[order].searchsorted(np.linspace(x.min(), x.max(), BINS)))]
        y = y[order].clip(*ax.get_ylim())
        ax.plot(x[order], y, "x", color=RED, ms=5, label="warning", clip_on=False, zorder=5)
