"""Held-out rows against a model's samples: what the likelihood alone does not show."""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logz.analysis import drawing, images
from logz.analysis.drawing import BLUE, GREY, ORANGE
from logz.analysis.typical import Samples, quick_samples
from logz.checks import whole
from logz.estimators.given import ModelLike
from logz.estimators.weighting import chosen, weighting
from logz.models.families import AnyModel, visible_of
from logz.models.visible import Visible
from logz.numerics.weights import resample, squared_distances

SIZE = (7.5, 7.0)
_ROWS, _SWEEPS = 1000, 50  # of each kind; and of each sample, after its mode has been chosen
_NEIGHBOURS, _BLOCK = 60_000, 2000  # training rows that are searched, and at a time
_MOST_PRODUCTS, _FEWEST_QUERIES = 10**10, 250  # of cells, in the search for one kind of row
_PAIRED, _POINTS = 300, 4000  # columns whose pairs are compared; and points in one scatter
_MOST_CELLS = 2**24  # of the one-hot rows of one kind


def plot_fit(
    model: ModelLike,
    rows: Any,
    valid: Any,
    *,
    sequence_weights: bool | None = None,
    seed: int = 0,
    figure: Figure | None = None,
) -> Figure:
    """Plot a model's samples against held-out rows.

    The panels are the units' means, their pair correlations, the first two principal components,
    and the distance to the nearest training row. In the first two, training rows show how close
    real data come. Samples that lie nearer to the training rows than held-out ones do are copies.

    Parameters
    ----------
    model : RBM, Pairwise, Model, DBM, DBN or xarray.Dataset
        A model, or a run or sweep for the one that it recommends.
    rows, valid : array_like of shape (rows, visible)
        The training rows, and held-out ones.
    sequence_weights : bool, optional
        Whether rows count by them, as a model that was trained with them has learnt. The default is
        as the run did, or else for an alignment.
    seed : int
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw in.

    Returns
    -------
    matplotlib.figure.Figure
    """
    choice, density = chosen(sequence_weights, [model]), images.model_in(model)
    return draw_fit(density, rows, valid, choice, whole(seed, "seed", 0), figure)[0]


def draw_fit(
    model: AnyModel, rows: Any, valid: Any, choice: bool | None, seed: int, figure: Figure | None
) -> tuple[Figure, Samples]:
    """Do as `plot_fit`, and return the samples too. The `choice` is of sequence weights."""
    visible, rng = visible_of(model), np.random.default_rng(seed)
    rows, valid = visible.rows(rows, "rows"), visible.rows(valid, "valid")
    count = max(min(_ROWS, _MOST_CELLS // visible.cells), 2)
    samples = quick_samples(model, count, _SWEEPS, seed, rows)
    weighted = [weighting(each, visible, choice).weights for each in (rows, valid)]
    train, valid = (_some(x, count, rng, w) for x, w in zip((rows, valid), weighted, strict=True))
    rows = _some(rows, _NEIGHBOURS, rng)
    encode = _encoder(visible, rows)
    held, others = encode(valid), {"training rows": encode(train), "samples": encode(samples.rows)}

    figure, notes = drawing.figure(figure, SIZE), [samples.note]
    notes.append("Rows count by their sequence weights" * (weighted[0] is not None))
    figure.suptitle(". ".join(filter(None, notes)), fontsize="medium")
    of_means, of_pairs, of_components, of_distances = figure.subplots(2, 2).flat
    means = {name: each.mean(axis=0) for name, each in others.items()}
    _against(of_means, "Means", held.mean(axis=0), means, rng)
    varied = np.argsort(-held.var(axis=0), kind="stable")[: 2 * _PAIRED]
    columns = _some(varied, _PAIRED, rng)
    pairs = {name: _covariances(each, columns, visible) for name, each in others.items()}
    _against(of_pairs, "Pair correlations", _covariances(held, columns, visible), pairs, rng)
    _components(of_components, others["training rows"], held, others["samples"])
    queries = max(_MOST_PRODUCTS // (len(rows) * visible.cells), _FEWEST_QUERIES)
    both = np.concatenate([held := held[:queries], others["samples"][:queries]])
    blocks = (encode(rows[n : n + _BLOCK]) for n in range(0, len(rows), _BLOCK))
    nearest = np.min([squared_distances(both, block).min(axis=1) for block in blocks], axis=0)
    _distances(of_distances, visible, *np.split(nearest, [len(held)]))
    return figure, samples


def _some(rows: np.ndarray, most: int, rng: np.random.Generator, weights: Any = None) -> np.ndarray:
    if weights is not None:
        return rows[rng.permutation(resample(np.log(weights), most, rng))]
    return rows[rng.permutation(len(rows))[:most]]


def _encoder(visible: Visible, rows: np.ndarray) -> Any:
    """Return a function from rows to floats: 0/1, one-hot, or in the training rows' sds."""
    if visible.units.kind == "potts":
        states = np.eye(visible.units.states, dtype=np.float32)
        return lambda some: states[some.astype(int)].reshape(len(some), -1)
    if visible.units.kind == "gaussian":
        centre, spread = rows.mean(axis=0), rows.std(axis=0)
        return lambda some: (some - centre) / np.where(spread > 0, spread, 1)
    return lambda some: (some > 0).astype(np.float32)


def _covariances(rows: np.ndarray, columns: np.ndarray, visible: Visible) -> np.ndarray:
    """Return the covariances of pairs of one-hot columns, except those of the same site."""
    centred = rows[:, columns] - rows[:, columns].mean(axis=0)
    sites = columns // (rows.shape[1] // visible.width)
    return (centred.T @ centred / len(rows))[sites[:, None] < sites]


def _against(
    ax: Axes, title: str, held: np.ndarray, others: dict[str, np.ndarray], rng: np.random.Generator
) -> None:
    shown = _some(np.arange(len(held)), _POINTS, rng)
    for (name, values), color in zip(others.items(), (GREY, ORANGE), strict=True):
        if len(held) > 2 and held.std() and values.std():
            name += f", r = {np.corrcoef(held, values)[0, 1]:.3f}"
        size = 2 if len(shown) > 500 else 6
        ax.plot(held[shown], values[shown], ".", color=color, ms=size, alpha=0.6, label=name)
    ax.axline((0, 0), slope=1, color="k", lw=0.6)
    _finish(ax, title, "in held-out rows", "in the others")


def _components(ax: Axes, train: np.ndarray, held: np.ndarray, drawn: np.ndarray) -> None:
    centre = train.mean(axis=0)
    centred = (train - centre).astype(np.float64)
    # From the rows' Gram matrix, which is small however many columns there are.
    top = max(len(train) - 2, 0), len(train) - 1
    axes = centred.T @ scipy.linalg.eigh(centred @ centred.T, subset_by_index=top)[1][:, [-1, 0]]
    axes /= np.maximum(np.linalg.norm(axes, axis=0), 1e-12)
    for name, rows, color in ("held-out rows", held, BLUE), ("samples", drawn, ORANGE):
        ax.plot(*((rows - centre) @ axes).T, ".", color=color, ms=3, alpha=0.5, label=name)
    _finish(ax, "Principal components", "first, of the training rows", "second")


def _distances(ax: Axes, visible: Visible, held: np.ndarray, drawn: np.ndarray) -> None:
    real, per_site = visible.units.kind == "gaussian", 2 if visible.units.kind == "potts" else 1
    both = [np.sqrt(d.clip(0)) if real else np.rint(d / per_site) for d in (held, drawn)]
    low, high = min(map(min, both)), max(map(max, both))
    width = np.ceil((high - low + 1) / 40)
    edges: Any = (
        np.linspace(low, high + 1e-9, 40) if real else np.arange(low - 0.5, high + width, width)
    )
    for name, values, color in zip(("held-out rows", "samples"), both, (BLUE, ORANGE), strict=True):
        shares, label = np.full(len(values), 1 / len(values)), f"{name}, mean {values.mean():.3g}"
        ax.hist(values, edges, weights=shares, histtype="step", color=color, lw=1.5, label=label)
    _finish(ax, "Nearest training row", "distance in sds" if real else "units that differ", "share")


def _finish(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set(xlabel=x, ylabel=y)
    ax.legend(fontsize="small", markerscale=2, framealpha=0.7)
