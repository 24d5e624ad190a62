"""What the formats share. Readers return the arguments of `logz.Pairwise`; writers take them."""

from typing import Any

import numpy as np

from logz.diagnostics import InputError, worded
from logz.rows.columns import ALPHABETS

Arguments = dict[str, Any]

# Programs that number the states of an alignment do so in these orders.
USUAL_LETTERS = {len(ALPHABETS[kind]): ALPHABETS[kind] for kind in ("protein", "rna")}
NAME_ARRAYS = (
    "Save the couplings J of an Ising model, whose energy is −Σ_{i<j} J_ij s_i s_j, with "
    "numpy.savez(path, couplings=J, units='spin'), and add fields=h if it has any. For a Potts "
    "model, leave out the units. Save an RBM with numpy.savez(path, weights=..., visible_bias=..., "
    "hidden_bias=...)."
)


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
    raise InputError(
        "it does not say whether its units are ±1 or 0/1, which make two models. Pass "
        f"{units_remedy()}."
    )


def units_remedy() -> str:
    """Word the two ways to state two-valued units."""
    return worded("units='spin' or units='binary'", "--model-units spin or --model-units binary")
