"""Plots of what the filter concluded: likelihood, log Z and innovations."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logz.analysis import drawing
from logz.analysis.drawing import BLUE, GREEN, GREY, ORANGE, RED, SKY, NothingToPlotError
from logz.analysis.reading import evaluations
from logz.diagnostics import InputError
from logz.models.family import TRACKED_BOUND

_UNTRACKED = "It was not tracked: train with tracking on, or pass it through logz.filter_log."
_ROWS = {
    "train": ("train", ORANGE),
    "valid": ("validation", BLUE),
    "test": ("test", GREEN),
    "data": ("data", BLUE),
}


def plot_likelihood(run: xr.Dataset, *, start: int = 0, ax: Axes | None = None) -> Axes:
    """Plot the training and validation likelihood of the live and the averaged model.

    Bands are 95% intervals from log Z. Crosses mark estimates with a warning, and a star the
    recommended model's audited figure.

    Parameters
    ----------
    run : xarray.Dataset
        A tracked run, a tracker's history, what `filter_log` or `evaluations` makes of either, or
        the file that ``logz evaluate`` saves of an archive.
    start : int
        The first update to show. Skip the steep start to see the bands.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    run = drawing.dataset(run)
    curve = evaluations(run) if run.sizes.get("eval_step") and "train_likelihood" in run else run
    named = {(rows, m): f"{rows}_likelihood{m}" for rows in _ROWS for m in ("", "_averaged")}
    named = {key: name for key, name in named.items() if name in curve}
    drawing.need(curve, next(iter(named.values()), "train_likelihood"), ("step",), _UNTRACKED)
    if (last := curve["step"].values[-1]) < start:
        raise InputError(f"start is {start}, but the last evaluation is at update {last:,}.")
    curve = curve.sel(step=slice(start, None))
    ax, drawn, steps = drawing.axes(ax), [], curve["step"].values
    for (rows, model), name in named.items():
        (label, color), values = _ROWS[rows], curve[name].values
        sd = curve[f"log_z{model}_sd"].values
        if "warning" in curve:  # an archive has neither warnings by step nor two models
            label += ", averaged" if model else ", live"
        dashes = ":" if "log_z_averaged_sd" in curve and not model else "-"
        drawing.band(ax, steps, values, sd, color)
        drawing.line(ax, steps, values, color=color, ls=dashes, label=label)
        warned = curve.get(f"warning{model}", np.full(len(steps), "")) != ""
        drawn.append((steps, values, sd, np.asarray(warned)))
    x, y, sd, warned = map(np.concatenate, zip(*drawn, strict=True))
    # One diverged estimate would flatten all the rest.
    framed = ~warned if len(set(x[~warned])) > len(steps) / 2 else np.ones_like(warned)
    in_view = y[framed]
    best = next((n for n in ("best_valid_likelihood", "best_train_likelihood") if n in run), None)
    if best and steps[0] <= run["best_step"] <= steps[-1]:
        ax.plot(run["best_step"], run[best], "k*", ms=10, label="recommended, audited", zorder=6)
        in_view = np.append(in_view, run[best])
    drawing.frame(ax, in_view, sd[framed])
    drawing.mark_warned(ax, x[warned], y[warned])
    drawing.over_updates(ax, f"{run.attrs.get(TRACKED_BOUND, 'log-likelihood')} per row (nats)")
    drawing.legend_above(ax, columns=3)
    return ax


def plot_entropy(run: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot the entropy of the live and the averaged model, with 95% bands.

    Parameters
    ----------
    run : xarray.Dataset
        A tracked run, a tracker's history, or what `filter_log` makes of either.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    drawing.need(run, "entropy", ("eval_step",), "Only the default tracking gives it.")
    curve, ax = evaluations(run), drawing.axes(ax)
    steps, drawn = curve["step"].values, []
    for suffix, label, color in ("", "live", GREY), ("_averaged", "averaged", BLUE):
        if f"entropy{suffix}" in curve:
            values, sd = curve[f"entropy{suffix}"].values, curve[f"entropy{suffix}_sd"].values
            drawing.band(ax, steps, values, sd, color)
            drawing.line(ax, steps, values, color=color, label=label)
            drawn.append((steps, values, sd))
    x, y, sd = map(np.concatenate, zip(*drawn, strict=True))
    drawing.frame(ax, y, sd)
    drawing.mark_warned(ax, x[np.isinf(sd)], y[np.isinf(sd)])
    drawing.over_updates(ax, "entropy (nats)")
    drawing.legend_above(ax)
    return ax


def plot_log_z(
    run: xr.Dataset,
    bridge: xr.Dataset | None = None,
    *,
    relative: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot log Z with its 95% band: filtered, smoothed, by bridge sampling alone, and the bias.

    It draws whichever of these it is given. With all four, this is figure 3.4 of Desjardins (2013).

    Parameters
    ----------
    run : xarray.Dataset
        Any result. That of ``filter_log(run, [AISObserver(), BridgeObserver()], smooth=True)`` has
        the filtered and the smoothed estimate, and the bias, which gets an axis on the right.
    bridge : xarray.Dataset, optional
        The result of ``filter_log(run, [BridgeObserver()])``.
    relative : bool
        Subtract the best estimate from each, since log Z grows by far more than they differ.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    log_z = drawing.need(run, "log_z", ("step",), "Give a run, or a result of logz.filter_log.")
    steps, values = log_z["step"].values, log_z.values
    if not np.isfinite(values).any():
        raise NothingToPlotError(f"This run has no estimate of log Z. {_UNTRACKED}")
    sd = drawing.need(run, "log_z_sd", ("step",), "Every estimate needs its sd.").values
    smoothed = "log_z_filtered" in run
    label = "smoothed" if smoothed else "filtered" if "observers" in run.attrs else "estimate"
    others = {}
    if bridge is not None:
        alone = drawing.need(bridge, "log_z", ("step",), "bridge must come from logz.filter_log.")
        others["bridge only"] = alone.reindex(step=steps).values, SKY, 0.6
    if smoothed:
        others["filtered"] = run["log_z_filtered"].values, ORANGE, 1.0

    ax, level = drawing.axes(ax), values if relative else 0.0
    in_view = [values - level]
    for name, (series, color, width) in others.items():
        drawing.line(ax, steps, series - level, color=color, lw=width, label=name)
        if len(finite := (series - level)[np.isfinite(series - level)]):
            in_view.append(np.quantile(finite, [0.005, 0.995]))
    drawing.band(ax, steps, values - level, sd, "k")
    drawing.line(ax, steps, values - level, color="k", lw=0.9, label=label)
    drawing.frame(ax, np.concatenate(in_view), sd)
    if "warning" in run:
        warned = run["warning"].values > 0
        drawing.mark_warned(ax, steps[warned], (values - level)[warned])
    drawing.over_updates(ax, f"log Z less the {label} (nats)" if relative else "log Z (nats)")
    _relabel_if_log(ax, run, relative)
    twins = [_bias(ax, steps, run)] if "bias" in run else []
    drawing.legend_above(ax, *twins, columns=5)
    return ax


def _relabel_if_log(ax: Axes, run: xr.Dataset, relative: bool) -> None:
    """Label a tempering log, which has no updates, and without a reference only a difference."""
    if (name := run["step"].attrs.get("long_name")) == "last step used":
        ax.set_xlabel(name)
        if not relative and run["log_z"].attrs.get("long_name", "").startswith("log Z of"):
            ax.set_ylabel("difference in log Z (nats)")


def _bias(ax: Axes, steps: np.ndarray, run: xr.Dataset) -> Axes:
    right, bias = ax.twinx(), run["bias"].values
    drawing.line(right, steps, bias, color=GREEN, ls="--", label="bias (right axis)")
    if "bias_sd" in run:
        drawing.frame(right, np.append(bias, 0), 1.5 * run["bias_sd"].values)
        drawing.band(right, steps, bias, run["bias_sd"].values, GREEN, alpha=0.08)
    right.set_ylabel("bias per update (nats)", color=GREEN)
    right.tick_params(axis="y", colors=GREEN)
    return right


def plot_innovations(run: xr.Dataset, *, figure: Figure | None = None) -> Figure:
    """Plot how far each observer was from the filter's belief, in standard deviations.

    An observer whose noise is stated correctly stays in the grey band 19 times in 20. One that
    reads first, when the filter knows nothing yet, stays near 0. Crosses mark readings that fell
    low and were left out. A long run is thinned, but keeps its outliers.

    Parameters
    ----------
    run : xarray.Dataset
        A tracked run, a tracker's history, or what `filter_log` makes of either.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in. Each observer gets a row.

    Returns
    -------
    matplotlib.figure.Figure
    """
    names = observers_in(run)
    if not names:
        raise NothingToPlotError(f"This Dataset has no innovations. {_UNTRACKED}")
    figure = drawing.figure(figure, innovations_size(run))
    rows = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for ax, name in zip(rows, names, strict=True):
        values = run[f"innovation_{name}"].values
        known = np.flatnonzero(np.isfinite(values))
        steps, values = run["step"].values[known], values[known]
        outliers = drawing.extremes(values)
        outliers = outliers[abs(values[outliers]) > 4]
        kept = np.union1d(drawing.spaced(len(values), 2 * drawing.BINS), outliers)
        ax.axhspan(-drawing.Z, drawing.Z, color=GREY, alpha=0.15, lw=0)
        ax.plot(steps[kept], values[kept], ".", color=BLUE, ms=2 if len(kept) > 300 else 5)
        if f"outvoted_{name}" in run:
            low = np.flatnonzero(run[f"outvoted_{name}"].values[known] == 1)
            low = low[drawing.spaced(len(low), drawing.BINS)]
            ax.plot(steps[low], values[low], "x", color=RED, ms=5)
        reach = max(4, 1.15 * abs(values).max(initial=0))
        if reach > 20:
            reach *= 2
            ax.set_yscale("symlog", linthresh=2)
            far = 10 ** int(np.log10(reach))
            ax.set_yticks([-far, 0, far], [f"−{far:g}", "0", f"{far:g}"])
        ax.set_ylim(-reach, reach)
        spread = f": root mean square {np.sqrt(np.mean(values**2)):.2f}" if len(values) else ""
        ax.set_title(f"{name}{spread}", loc="left", fontsize="medium", **drawing.AS_TEXT)
        drawing.over_updates(ax, "sd, log scale" if reach > 20 else "sd")
        ax.label_outer()
    return figure


def observers_in(run: xr.Dataset) -> list[str]:
    """Return the names of the observers that have innovations."""
    return [
        str(name).removeprefix("innovation_")
        for name, variable in drawing.dataset(run).data_vars.items()
        if str(name).startswith("innovation_") and variable.dims == ("step",) and variable.size
    ]


def innovations_size(run: xr.Dataset) -> tuple[float, float]:
    """Return the size of a figure with a row per observer."""
    return drawing.SIZE[0], 0.9 + 1.3 * len(observers_in(run))
