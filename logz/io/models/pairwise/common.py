"""What the formats share. Readers return the arguments of `logz.Pairwise`; writers take them."""

from typing import Any

import numpy as np

from logz.diagnostics import InputError, worded
from logz.rows.columns import ALPHABETS

Arguments = dict[str, Any]

# Programs that number the states of an alignment do so in these orders.
USUAL_LETTERS = {len(ALPHABETS[kind]): ALPHABETS[kind] for kind in ("protein", "rna")}


def distinct_pairs(
    first: np.ndarray, second: np.ndarray, sites: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted pairs that these ends join in either order, and which pair each is."""
    keys = np.minimum(first, second).astype(np.int64) * sites + np.maximum(first, second)
    keys, which = np.unique(keys, return_inverse=True)
    return np.stack(np.divmod(keys, sites), axis=1), which


def two_valued(stated: str | None, given: str | None) -> str:
    """Return the units that a file states, or else those that its user does."""
    if (units := (stated or given or "").lower()) in ("spin", "binary"):
        return units
    if units:
        raise InputError(f"its units must be spin or binary, not {units!r:.40}.")
    remedy = worded("units='spin' or units='binary'", "--model-units spin or --model-units binary")
    raise InputError(
        f"it does not say whether its units are ±1 or 0/1, which make two models. Pass {remedy}."
    )
