"""The contact map, and the heat map of single mutants."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logz.analysis import drawing
from logz.analysis.coupling import APART
from logz.analysis.drawing import RED
from logz.analysis.scan import SCORE
from logz.analysis.variants import substitutions, variant_column
from logz.checks import whole
from logz.diagnostics import InputError

CONTACTS_SIZE, MUTATIONS_SIZE = (6.6, 5.8), (9.0, 4.6)
_BY_CHEMISTRY = "GAVLIMFYWPCSTNQHKRDE"
_MOST_LABELLED = 60  # residues


def plot_contacts(pairs: pd.DataFrame, *, count: int | None = None, ax: Axes | None = None) -> Axes:
    """Plot every pair's score below the diagonal, and the predicted contacts above it.

    Parameters
    ----------
    pairs : pandas.DataFrame
        What `contacts` returned.
    count : int, optional
        The best pairs to mark, of those at least five sites apart. The default is one a site.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _need(pairs, ["i", "j", "score"], "contacts")
    sites, far = int(pairs["j"].max()), pairs[pairs["j"] - pairs["i"] >= APART]
    best = far.nlargest(sites if count is None else whole(count, "count"), "score")
    best, scores = best[best["score"] > 0], np.full((sites, sites), np.nan)
    scores[pairs["j"] - 1, pairs["i"] - 1] = pairs["score"]
    # Neighbours along the chain score highest, and would wash out the rest.
    top = max((far if len(far) else pairs)["score"].max(), 1e-12)
    ax, extent = drawing.axes(ax, CONTACTS_SIZE), (0.5, sites + 0.5, sites + 0.5, 0.5)
    image = ax.imshow(scores, "Blues", vmin=0, vmax=top, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="score", shrink=0.8)
    label = f"the best {len(best):,} pairs at least {APART} sites apart"
    ax.plot(best["j"], best["i"], "o", color=RED, ms=np.clip(240 / sites, 1, 6), mew=0, label=label)
    ax.axline((1, 1), slope=1, color=drawing.GREY, lw=0.5)
    ax.set(xlabel="site", ylabel="site")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    drawing.legend_above(ax)
    return ax


def plot_mutations(scan: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the single mutants as a heat map. Dots mark the wild type, and grey has no score.

    Parameters
    ----------
    scan : pandas.DataFrame
        What `mutations` returned.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    _need(scan, [SCORE], "mutations")
    named = zip(map(substitutions, variant_column(scan)), scan[SCORE], strict=True)
    singles = [(*c[0], score) for c, score in named if c and len(c) == 1 and not np.isnan(score)]
    if not singles:
        raise drawing.NothingToPlotError("There is no single mutant with a score to plot.")
    own = {residue: old.upper() for old, residue, _, _ in singles}
    letters = {*own.values(), *(new.upper() for _, _, new, _ in singles)}
    order, first = sorted(letters, key=lambda a: (_BY_CHEMISTRY.find(a) % 21, a)), min(own)
    scores = np.full((len(order), max(own) - first + 1), np.nan)
    for old, residue, new, score in singles:
        scores[[order.index(old.upper()), order.index(new.upper())], residue - first] = 0, score
    reach = float(np.quantile(abs(scores[np.isfinite(scores)]), 0.99)) or 1.0
    ax, colors = drawing.axes(ax, MUTATIONS_SIZE), colormaps["RdBu_r"].with_extremes(bad="0.8")
    extent = first - 0.5, max(own) + 0.5, len(order) - 0.5, -0.5
    options: Any = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    image = ax.imshow(scores.clip(-reach, reach), colors, vmin=-reach, vmax=reach, **options)
    ax.figure.colorbar(image, ax=ax, label="change in log-likelihood (nats)", extend="both")
    size = np.clip(300 / scores.shape[1], 1, 5)
    ax.plot([*own], [order.index(old) for old in own.values()], "k.", ms=size)
    ax.set_yticks(range(len(order)), order, fontsize="small", **drawing.AS_TEXT)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if scores.shape[1] <= _MOST_LABELLED:
        names = [f"{old}{residue}" for residue, old in own.items()]
        ax.set_xticks([*own], names, rotation=90, fontsize="small", **drawing.AS_TEXT)
    ax.set(xlabel="residue", ylabel="mutant letter")
    return ax


def _need(table: Any, columns: list[str], source: str) -> None:
    if not (isinstance(table, pd.DataFrame) and {*columns} <= {*table.columns} and len(table)):
        raise InputError(f"This is not a table with rows, as logz.{source} returns.")
