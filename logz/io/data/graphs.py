"""Read the graph of a pairwise model.

The reader of data would doubt a table that starts ``1,2``, or whose first column counts upwards, as
the pairs of a chain do. So text is read here.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from logz.diagnostics import InputError
from logz.io.data.load import load_data
from logz.io.files import PathLike
from logz.io.parsing.arrays import open_arrays
from logz.io.parsing.contents import line_blocks, open_contents

_BETWEEN = re.compile(r" *[,;\t] *| +")


def load_graph(path: PathLike, sites: int) -> np.ndarray:
    """Return the pairs of a table whose first two columns are sites that count from 1."""
    with open_contents(path) as file, open_arrays(file, str(path)) as arrays:
        if arrays is None:
            pairs = np.array([*_pairs_in(chain.from_iterable(line_blocks(file, str(path))))])
        else:
            pairs = np.asarray(load_data(path, visible="gaussian"))[:, :2]
    needed = (
        f"{path} must have a row for each pair, which starts with two different sites from 1 to "
        f"{sites:,}"
    )
    if pairs.shape[1:] != (2,):
        raise InputError(f"{needed}.")
    wrong = ~np.isin(pairs, np.arange(1, sites + 1)).all(axis=1) | (pairs[:, 0] == pairs[:, 1])
    if wrong.any():
        raise InputError(f"{needed}, but row {wrong.argmax() + 1:,} does not.")
    return pairs.astype(int) - 1


def _pairs_in(lines: Iterable[str]) -> Iterator[list[float]]:
    """Yield the first two numbers of each row, past any header, and any index with no heading."""
    header: list[str] = []
    kept = (line for line in lines if line.strip() and not line.lstrip().startswith(("#", "%")))
    for number, line in enumerate(kept):
        cells = _BETWEEN.split(line.replace('"', "").strip(" \r"))
        if not number and (not cells[0] or np.isnan([*map(_number, cells[:2])]).all()):
            header = cells
        elif header and len(cells) > len(header):  # R's row names would pass for sites
            raise InputError(f"The graph's header, {' '.join(header):.60}, must name every column.")
        else:
            indexed = header[:1] == [""]
            yield [*map(_number, [*cells, "", ""][indexed:][:2])]


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
