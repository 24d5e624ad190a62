"""Weights and samples as images."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from logz.analysis import drawing
from logz.checks import whole
from logz.diagnostics import InputError, option
from logz.io.models import load_model
from logz.models.rbm.model import RBM, as_rbm
from logz.rows import as_rows

SIZE = (7.5, 4.6)
_LEAST_SIDE = 5  # 16 columns are more likely a table than a picture


def plot_weights(
    model: Any, shape: tuple[int, int] | None = None, *, count: int = 100, ax: Axes | None = None
) -> Axes:
    """Show the weights of the hidden units, those with the largest norm first.

    Parameters
    ----------
    model : RBM or xarray.Dataset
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
    units = _model(model).weights.T.astype(float)
    order = np.argsort(-np.linalg.norm(units, axis=1), kind="stable")[: whole(count, "count")]
    shape = picture_shape(shape, units.shape[1])
    # A few huge weights would wash out all the others.
    reach = float(np.quantile(abs(units[order]), 0.995) or abs(units).max() or 1)
    ax = drawing.axes(ax, SIZE)
    image = _show(ax, units[order], shape, "hidden unit, by norm", "RdBu_r", (-reach, reach))
    ax.figure.colorbar(image, ax=ax, label="weight", extend="both", shrink=0.8)
    ax.set_title(f"{len(order)} of {len(units)} hidden units", loc="left", fontsize="medium")
    return ax


def plot_samples(
    source: Any,
    shape: tuple[int, int] | None = None,
    *,
    count: int = 60,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Show binary rows, with 1 in black.

    Parameters
    ----------
    source : array_like of shape (rows, visible), RBM or xarray.Dataset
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
    if isinstance(source, xr.Dataset | RBM) or hasattr(source, "intercept_visible_"):
        from logz.estimators.samples import sample  # slow to import

        model = _model(source)
        picture_shape(shape, model.n_visible)
        source = sample(model, count, seed=seed)
    rows = as_rows(source, "the samples")[:count]
    shape = picture_shape(shape, rows.shape[1])
    ax = drawing.axes(ax, SIZE)
    _show(ax, rows, shape, "sample", "gray_r", (0, 1))
    return ax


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


def _model(model: Any) -> RBM:
    if not isinstance(model, xr.Dataset):
        return as_rbm(model)
    drawing.need(model, "weights", ("visible", "hidden"), "Give a run, a sweep or a model.")
    return load_model(model)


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
