"""The weights of Potts units as sequence logos, and their states as coloured cells."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, BboxTransformFrom

from logz.analysis import drawing
from logz.analysis.drawing import BLUE, GREEN, GREY, ORANGE, RED, SKY
from logz.models.family import Filters
from logz.models.visible import Visible
from logz.rows.columns import ALPHABETS, Alphabet

MOST_UNITS = 6  # a logo needs a sixth of a figure's height to be read
_SMALLEST = 0.02  # of the tallest stack; a smaller letter would be a line
_LONGEST = 3  # characters of a label
_MOST_NAMED, _LONGEST_NAME = 40, 16  # columns, and characters of each, that fit below the axis
_AMINO = {"AVILM": "k", "FWY": ORANGE, "KRH": BLUE, "DE": RED, "STNQ": GREEN, "CGP": SKY}
_NUCLEIC = {"A": GREEN, "C": BLUE, "G": ORANGE, "TU": RED}


def draw_logos(ax: Axes, filters: Filters, visible: Visible, count: int) -> None:
    """Draw the filters of largest norm. A letter's height is its weight; below 0, it hangs."""
    weights, alphabet = np.moveaxis(filters.weights, 0, -1), visible.units.alphabet
    sites, states = weights.shape[:2]
    labels = _labels(alphabet, sites, states)
    real = np.arange(states)[:, None] < np.array([*map(len, labels)])[:, None, None]
    # Adding a constant over a site's states changes no probability.
    weights = (weights - weights.mean(axis=1, keepdims=True, where=real)) * real
    order = np.argsort(-np.square(weights).sum(axis=(0, 1)), kind="stable")[:count]
    paths, colors, palette = [], [], _palette(alphabet, states)
    for place, unit in enumerate(order):
        heights = weights[..., unit] / (2.1 * (abs(weights[..., unit]).sum(axis=1).max() / 2 or 1))
        ax.axhline(-place, color=GREY, lw=0.5)
        for site, stack in enumerate(heights):
            ends = {True: 0.0, False: 0.0}
            for state in np.argsort(abs(stack)):
                low, height = ends[up := stack[state] > 0], stack[state]
                ends[up] += height
                if abs(height) > _SMALLEST / 2:
                    placed = Affine2D().scale(0.9, abs(height))
                    placed.translate(site + 0.55, min(low, low + height) - place)
                    paths.append(_glyph(labels[site][state]).transformed(placed))
                    colors.append(palette[state])
    ax.add_collection(PathCollection(paths, facecolors=colors, linewidths=0))
    ax.set(xlim=(0.5, sites + 0.5), ylim=(0.5 - len(order), 0.5), xlabel="site")
    ax.set_yticks(-np.arange(len(order)), list(map(str, order)))
    ax.set_ylabel(f"{filters.noun}, each on its own scale")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if visible.columns and sites <= _MOST_NAMED:
        names = [name[:_LONGEST_NAME] for name in visible.columns]
        ax.set_xticks(np.arange(sites) + 1, names, rotation=90, **drawing.AS_TEXT)
    ax.set_title(
        f"{len(order)} of {weights.shape[-1]} {filters.noun}s", loc="left", fontsize="medium"
    )


def draw_states(ax: Axes, rows: np.ndarray, alphabet: Alphabet | None) -> None:
    """Draw rows of Potts states, with a colour for each."""
    states = len(alphabet) if isinstance(alphabet, str) else int(rows.max()) + 1
    colors = ListedColormap(_palette(alphabet, states))
    extent = 0.5, rows.shape[1] + 0.5, len(rows) + 0.5, 0.5
    options = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    image = ax.imshow(rows, colors, vmin=-0.5, vmax=states - 0.5, **options)  # type: ignore[arg-type]
    ax.set(xlabel="site", ylabel="sample")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    bar = ax.figure.colorbar(image, ax=ax, label="state", ticks=MaxNLocator(integer=True))
    if isinstance(alphabet, str):
        bar.set_ticks(range(states), labels=[*alphabet], **drawing.AS_TEXT)


def _labels(alphabet: Alphabet | None, sites: int, states: int) -> Sequence[Sequence[str]]:
    if isinstance(alphabet, tuple):
        return alphabet
    return [alphabet or list(map(str, range(states)))] * sites


def _palette(alphabet: Alphabet | None, states: int) -> list:
    """Colour amino acids by their chemistry, and anything else by its number."""
    if alphabet not in ALPHABETS.values():
        return [colormaps["tab20"](2 * n % 20 + n // 10 % 2) for n in range(states)]
    groups = _AMINO if alphabet == ALPHABETS["protein"] else _NUCLEIC
    return [next((groups[g] for g in groups if letter in g), "0.8") for letter in str(alphabet)]


@cache
def _glyph(label: str) -> Path:
    """Return the outline of a label, stretched to the unit square. A gap is a hollow box."""
    text = "□" if label == "-" else label[:_LONGEST].replace("$", r"\$")
    font = FontProperties(family="DejaVu Sans Mono", weight="bold")
    path = TextPath((0, 0), text if text.strip() else "□", prop=font, usetex=False)
    return Path(path.vertices, path.codes).transformed(BboxTransformFrom(path.get_extents()))
