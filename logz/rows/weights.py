"""Weights of rows: their checks, and means over weighted rows."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from logz.diagnostics import InputError, option


class Weights(NamedTuple):
    """Those of the training, validation and test rows; None where all count alike."""

    rows: Any = None
    valid: Any = None
    test: Any = None

    def checked(self, rows: Any, valid: Any, test: Any = None) -> Self:
        """Return them as arrays, if each fits its rows."""
        names = "row_weights", "valid_weights", "test_weights"
        return type(self)(*map(as_weights, self, (rows, valid, test), names))


def as_weights(weights: Any, rows: np.ndarray | None, name: str) -> np.ndarray | None:
    """Return a checked copy of one weight for each row, if any are given."""
    if weights is None:
        return None
    if rows is None:
        raise InputError(f"{option(name)} was given, but no array of the rows that it weighs.")
    try:
        values = np.array(weights.tolist() if hasattr(weights, "detach") else weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{option(name)} must be numbers: {error}.") from None
    if values.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(
            f"{option(name)} must have one number for each of the {len(rows):,} rows, but has "
            f"shape {values.shape}."
        )
    values = values.ravel()
    if not (sound := np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            f"{option(name)} must be finite and at least 0, but that of row {sound.argmin()} "
            f"(counting from 0) is {values[sound.argmin()]}."
        )
    if not values.any():
        raise InputError(f"{option(name)} is 0 for every row.")
    return values


def effective_count(weights: np.ndarray) -> float:
    """Return how many unweighted rows would give a mean of the same variance."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def mean_and_error(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Return the mean over rows and its standard error, which is infinite for a single row.

    So it is if a row that has weight is not finite, as when a model forbids it.
    """
    if (odd := ~np.isfinite(values)).any():
        if len(counted := values[odd if weights is None else odd & (weights > 0)]):
            return sum(np.unique(counted).tolist()), math.inf
        values = np.where(odd, 0, values)
    shares = np.ones(len(values)) if weights is None else weights / weights.max()
    shares = shares / shares.sum()
    mean, hidden = float(np.average(values, weights=weights)), float(shares @ shares)
    spread = float(np.square(shares * (values - mean)).sum())
    return mean, math.sqrt(spread / (1 - hidden)) if hidden < 1 else math.inf
