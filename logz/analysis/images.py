"""Weights and samples as images."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from logz.analysis import drawing, logos
from logz.analysis.typical import Samples, quick_samples
from logz.checks import whole
from logz.diagnostics import InputError, option
from logz.estimators.given import ModelLike, model_of
from logz.io.models.datasets import model_variables
from logz.models.families import family_of, recognised, visible_of
from logz.rows import as_numbers
from logz.rows.units import Units, has_labels

SIZE = (7.5, 4.6)
SHOWN = 60  # samples
_LEAST_SIDE = 5  # 16 columns are more likely a table than a picture


def plot_weights(
    model: ModelLike,
    shape: tuple[int, int] | None = None,
    *,
    count: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Show the weights of the hidden units, those with the largest norm first.

    Those of Potts units are sequence logos, at most six: a letter's height is its weight, less the
    site's mean. Small letters are left out, and beyond 40 sites each unit shows its 30 strongest.
    Those of Gaussian visible units are per sd of the unit.

    Parameters
    ----------
    model : RBM, Pairwise or xarray.Dataset
        A model, or a run or sweep for the model that it recommends.
    shape : (int, int), optional
        The height and width of a row of data as a picture. The default is a square of at least
        5 × 5 if the width allows, and otherwise one matrix with a line per hidden unit.
    count : int
        The most hidden units to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    family = family_of(model := model_in(model))
    if (filters := family.filters(model)) is None:
        raise drawing.NothingToPlotError(f"A {type(model).__name__} has no weights to show.")
    if (units := filters.weights).ndim == 3:
        count, ax = min(whole(count, "count"), logos.MOST_UNITS), drawing.axes(ax, logos.SIZE)
        logos.draw_logos(ax, filters, family.visible(model), count)
        return ax
    order = np.argsort(-np.linalg.norm(units, axis=1), kind="stable")[: whole(count, "count")]
    shape = picture_shape(shape, units.shape[1])
    # A few huge weights would wash out all the others.
    sizes = np.where(np.isinf(units), 0, abs(units))  # a forbidden pair is drawn in grey
    reach = float(np.quantile(sizes[order], 0.995) or sizes.max() or 1)
    ax = drawing.axes(ax, SIZE)
    image = _show(ax, units[order], shape, f"{filters.noun}, by norm", "RdBu_r", (-reach, reach))
    ax.figure.colorbar(image, ax=ax, label="weight", extend="both", shrink=0.8)
    ax.set_title(f"{len(order)} of {len(units)} {filters.noun}s", loc="left", fontsize="medium")
    return ax


def plot_samples(
    source: Any,
    shape: tuple[int, int] | None = None,
    *,
    count: int = SHOWN,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Show rows: 1 in black, real values in grey levels, and Potts states in colour.

    Parameters
    ----------
    source : array_like of shape (rows, visible), RBM, Pairwise or xarray.Dataset
        Data, or the result of `sample`; or a model, run or sweep to draw from.
    shape : (int, int), optional
        As for `plot_weights`.
    count : int
        The most rows to show.
    seed : int
        For drawing from a model.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    count = whole(count, "count")
    if isinstance(source, xr.Dataset) or recognised(source) is not None:
        visible = visible_of(model := model_in(source))
        picture_shape(shape, visible.width)
        units, samples = visible.units, quick_samples(model, count, 1000, seed)
    else:
        units = _units_in(source)
        samples = Samples(units.rows(source, "the samples")[:count], math.inf)
    picture_shape(shape, samples.rows.shape[1])
    return show_samples(drawing.axes(ax, SIZE), samples, units, shape)


def show_samples(ax: Axes, samples: Samples, units: Units, shape: Any) -> Axes:
    """Draw checked samples, under any note on their worth."""
    show_rows(ax, samples.rows, units, shape)
    ax.set_title(samples.note, loc="left", fontsize="medium")
    return ax


def show_rows(ax: Axes, rows: np.ndarray, units: Units, shape: Any) -> None:
    """Draw checked rows."""
    shape, rows = picture_shape(shape, rows.shape[1]), np.asarray(rows)
    if units.kind == "potts":
        logos.draw_states(ax, rows, units.alphabet)
    elif units.kind != "gaussian":
        _show(ax, rows > 0, shape, "sample", "gray_r", (0, 1))
    elif shape:
        _show(ax, rows, shape, "sample", "gray_r", (rows.min(), rows.max()))
    else:  # the columns of a table have units of their own
        scores = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-300)
        image = _show(ax, scores, None, "sample", "RdBu_r", (-3, 3))
        ax.figure.colorbar(image, ax=ax, label="sds from the column's mean", shrink=0.8)


def _units_in(rows: Any) -> Units:
    """Return the kind of unit that some rows look like."""
    if has_labels(rows):
        return Units.of("potts", rows)
    values = as_numbers(rows, "the samples")
    if values.dtype == np.uint8 and values.max() > 1:
        return Units.of("potts", rows)
    if np.isin(values, (0, 1)).all():
        return Units("binary")
    return Units("spin" if np.isin(values, (-1, 1)).all() else "gaussian")


def picture_shape(shape: Any, width: int) -> tuple[int, int] | None:
    """Return the checked shape of a row as a picture, or None if it is not one."""
    if shape is None:
        side = math.isqrt(width)
        return (side, side) if side * side == width and side >= _LEAST_SIDE else None
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise InputError(f"shape must be (height, width), not {shape!r:.60}.")
    high, wide = (whole(each, f"each side of {option('shape')}") for each in shape)
    if high * wide != width:
        raise InputError(
            f"{option('shape')} is {high} × {wide}, but there are {width} visible units."
        )
    return high, wide


def model_in(given: ModelLike) -> Any:
    """Do as `model_of`, but a Dataset without a model has nothing to plot."""
    if isinstance(given, xr.Dataset) and not model_variables(given):
        raise drawing.NothingToPlotError(
            "This Dataset has no model. Give a run, a sweep or a model."
        )
    return model_of(given)


def _show(
    ax: Axes,
    rows: np.ndarray,
    shape: tuple[int, int] | None,
    noun: str,
    colors: str,
    limits: tuple[float, float],
) -> AxesImage:
    """Draw each row as a tile, or else as a line of a matrix."""
    cmap = colormaps[colors].with_extremes(bad="#aab4be")
    if shape is None:
        ax.set(xlabel="visible unit", ylabel=noun)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return ax.imshow(rows, cmap, aspect="auto", vmin=limits[0], vmax=limits[1])
    zoom = max(24 // max(shape), 1)  # so that the borders of small tiles stay thin
    tiles = rows.reshape(-1, *shape).repeat(zoom, axis=1).repeat(zoom, axis=2)
    border = max(max(tiles.shape[1:]) // 14, 1)
    high, wide = tiles.shape[1] + border, tiles.shape[2] + border
    across = min(math.ceil(math.sqrt(1.5 * len(rows) * high / wide)), len(rows))
    down = math.ceil(len(rows) / across)
    across = math.ceil(len(rows) / down)
    sheet = np.full((down * high + border, across * wide + border), np.nan)
    for number, tile in enumerate(tiles):
        top, left = number // across * high + border, number % across * wide + border
        sheet[top : top + high - border, left : left + wide - border] = tile
    ax.set_axis_off()
    return ax.imshow(sheet, cmap, vmin=limits[0], vmax=limits[1])
