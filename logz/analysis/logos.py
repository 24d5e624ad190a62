"""The weights of Potts units as sequence logos, and their states as coloured cells."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, BboxTransformFrom
from scipy.special import entr

from logz.analysis import drawing
from logz.analysis.drawing import BLUE, GREEN, GREY, ORANGE, RED, SKY
from logz.analysis.typical import state_counts
from logz.models.family import Filters
from logz.models.visible import Visible
from logz.rows.columns import ALPHABETS, Alphabet

MOST_UNITS, SIZE = 6, (7.5, 7.5)  # a logo needs an inch of height to be read
_LARGE, _MOST_LETTERS = 0.3, 4  # a letter's least share of its unit's largest; and of one site
_THINNEST = 0.01  # of a line's height; a smaller letter would be a stroke
_MOST_SITES, _CHOSEN, _MOST_LINES = 40, 30, 12  # sites that fit in a line, and with their numbers
_LONGEST = 3  # characters of a label
_LONGEST_NAME = 16  # characters of a column's name, below the axis
_AMINO = {"AVILM": "k", "FWY": ORANGE, "KRH": BLUE, "DE": RED, "STNQ": GREEN, "CGP": SKY}
_NUCLEIC = {"A": GREEN, "C": BLUE, "G": ORANGE, "TU": RED}


def draw_logos(ax: Axes, filters: Filters, visible: Visible, count: int) -> None:
    """Draw the filters of largest norm. A letter's height is its weight; below 0, it hangs.

    Each shows only its large weights, and of a long row only the sites where those are largest.
    """
    weights, alphabet = np.moveaxis(filters.weights, 0, -1), visible.units.alphabet
    sites, states = weights.shape[:2]
    labels = _labels(alphabet, sites, states)
    real = np.arange(states)[:, None] < np.array([*map(len, labels)])[:, None, None]
    # Adding a constant over a site's states changes no probability.
    weights = (weights - weights.mean(axis=1, keepdims=True, where=real)) * real
    order = np.argsort(-np.square(weights).sum(axis=(0, 1)), kind="stable")[:count]
    letters, across = _Letters(alphabet, sites, states), sites if sites <= _MOST_SITES else _CHOSEN
    for place, unit in enumerate(order):
        heights = weights[..., unit]
        shown = np.sort(np.argsort(-np.square(heights).sum(axis=1), kind="stable")[:across])
        ranks = np.argsort(np.argsort(-abs(heights), axis=1), axis=1)
        heights = heights * (abs(heights) >= _LARGE * abs(heights).max()) * (ranks < _MOST_LETTERS)
        above, below = (heights[shown].clip(*ends).sum(axis=1) for ends in ((0, None), (None, 0)))
        scale = (0.92 if across == sites else 0.8) / (above.max() - below.min() or 1)
        base = 0.47 - place - scale * above.max()
        ax.axhline(base, color=GREY, lw=0.4)
        for column, site in enumerate(shown, 1):
            letters.stack(site, scale * heights[site], column, base)
            if across < sites:
                ax.text(column, -place - 0.47, str(site + 1), ha="center", size=7)
    letters.draw(ax)
    ax.hlines(-0.5 - np.arange(len(order) - 1), 0.5, across + 0.5, color="k", lw=0.6)
    ax.set(xlim=(0.5, across + 0.5), ylim=(0.5 - len(order), 0.5), xlabel="site")
    ax.set_yticks(-np.arange(len(order)), list(map(str, order)))
    ax.set_ylabel(f"{filters.noun}, each on its own scale")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if across < sites:
        ax.set(xticks=[], xlabel=f"the {across} strongest of {sites:,} sites, by their numbers")
    elif visible.columns:
        names = [name[:_LONGEST_NAME] for name in visible.columns]
        ax.set_xticks(np.arange(sites) + 1, names, rotation=90, **drawing.AS_TEXT)
    ax.set_title(
        f"{len(order)} of {weights.shape[-1]} {filters.noun}s", loc="left", fontsize="medium"
    )


def draw_conservation(figure: Figure, rows: np.ndarray, alphabet: str) -> None:
    """Draw a sequence logo of some rows, in as many lines as it needs.

    A stack's height is the site's information, ``log2(letters) − H``, times its share of non-gaps.
    """
    sites, is_letter = rows.shape[1], np.array([*alphabet]) != "-"
    counts = state_counts(rows, len(alphabet))
    counts, most = counts * is_letter, np.log2(max(is_letter.sum(), 2))
    entropy = entr(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).sum(axis=1)
    heights = counts / len(rows) * (most - entropy[:, None] / np.log(2))
    lines = lines_for(sites)
    across = -(-sites // lines)
    for line, ax in enumerate(figure.subplots(lines, squeeze=False)[:, 0]):
        letters, first = _Letters(alphabet, sites, len(alphabet)), line * across
        for site in range(first, min(first + across, sites)):
            letters.stack(site, heights[site], site + 1, 0.0, _THINNEST * most)
        letters.draw(ax)
        ax.set(xlim=(first + 0.5, first + across + 0.5), ylim=(0, most), ylabel="bits")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5]))
    ax.set_xlabel("site")


def lines_for(sites: int) -> int:
    """Return the lines of a sequence logo."""
    return min(-(-sites // _MOST_SITES), _MOST_LINES)


class _Letters:
    """Stacks of letters, which are drawn together."""

    def __init__(self, alphabet: Alphabet | None, sites: int, states: int) -> None:
        self._labels, self._palette = _labels(alphabet, sites, states), _palette(alphabet, states)
        self._paths: list[Path] = []
        self._colors: list = []

    def stack(self, site: int, heights: np.ndarray, x: float, y: float, least: float = 0) -> None:
        """Stack a site's letters above and below a point, with the largest outermost."""
        ends = {True: y, False: y}
        for state in np.argsort(abs(heights)):
            low, height = ends[up := heights[state] > 0], heights[state]
            ends[up] += height
            if abs(height) > least:
                placed = Affine2D().scale(0.9, abs(height))
                placed.translate(x - 0.45, min(low, low + height))
                self._paths.append(_glyph(self._labels[site][state]).transformed(placed))
                self._colors.append(self._palette[state])

    def draw(self, ax: Axes) -> None:
        """Add them to the axes."""
        ax.add_collection(PathCollection(self._paths, facecolors=self._colors, linewidths=0))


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
    return [next((groups[g] for g in groups if letter in g), "0.65") for letter in str(alphabet)]


@cache
def _glyph(label: str) -> Path:
    """Return the outline of a label, stretched to the unit square. A gap is a hollow box."""
    text = "□" if label == "-" else label[:_LONGEST].replace("$", r"\$")
    font = FontProperties(family="DejaVu Sans Mono", weight="bold")
    path = TextPath((0, 0), text if text.strip() else "□", prop=font, usetex=False)
    return Path(path.vertices, path.codes).transformed(BboxTransformFrom(path.get_extents()))
