"""Read the graph of a pairwise model."""

import numpy as np

from logz.diagnostics import InputError
from logz.io.data.load import load_data
from logz.io.files import PathLike


def load_graph(path: PathLike) -> np.ndarray:
    """Return the pairs of a table whose first two columns are sites that count from 1."""
    pairs = np.asarray(load_data(path, visible="gaussian"))[:, :2]
    if pairs.shape[1] < 2 or (pairs % 1).any() or not 1 <= pairs.min() <= pairs.max() < 2**31:
        raise InputError(
            f"{path} must have a row for each pair, which starts with its two sites. They count "
            "from 1."
        )
    return pairs.astype(int) - 1
