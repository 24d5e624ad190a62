"""Divide rows into training, validation and test rows, with no near-duplicates across them."""

from typing import Any

import numpy as np

from logz.checks import number, whole
from logz.diagnostics import InputError, option
from logz.estimators.sequences import IDENTITY, clusters_of, whole_clusters
from logz.estimators.weighting import is_alignment
from logz.rows import as_numbers
from logz.rows.units import categories, has_labels
from logz.training.copies import copied_together

ROLES = "train", "valid", "test"


def split(
    rows: Any,
    valid_share: float = 0.1,
    test_share: float = 0.1,
    *,
    identity: float | None = None,
    seed: int = 0,
) -> tuple[Any, Any, Any]:
    """Divide rows at random into training, validation and test rows.

    Rows that a chain of near-duplicates joins stay together, since a held-out row with a near copy
    in training makes a model look better than it is.

    Parameters
    ----------
    rows : array_like of shape (rows, visible)
    valid_share, test_share : float
        The most of the rows that each gets. A cluster that would not fit stays in training.
    identity : float, optional
        Two rows are near if they agree in at least this share of the sites. The default is 0.8 for
        an alignment. Other rows are near only if one is a copy of the other, beyond chance.
    seed : int

    Returns
    -------
    train, valid, test
        Each in the order, and with the names, that the rows had. With a share of 0 it is None.
    """
    roles = roles_of(rows, valid_share, test_share, identity, seed)[0]
    rows = rows if hasattr(rows, "shape") else np.asarray(rows)
    train, valid, test = (rows[roles == n] if n in roles else None for n in range(len(ROLES)))
    return train, valid, test


def roles_of(
    rows: Any, valid_share: float, test_share: float, identity: float | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's place in `ROLES`, and the number of its cluster."""
    shares = {"valid_share": valid_share, "test_share": test_share}
    if sum(number(share, name, below=1) for name, share in shares.items()) >= 1:
        raise InputError(f"{' and '.join(map(option, shares))} leave no rows for training.")
    rng = np.random.default_rng(whole(seed, "seed", 0))
    if identity is None and not is_alignment(rows):
        values = categories(rows, "rows")[0] if has_labels(rows) else as_numbers(rows, "rows")
        clusters = copied_together(np.asarray(values))
    else:
        clusters = clusters_of(rows, IDENTITY if identity is None else identity)
    roles = np.zeros(len(clusters), int)
    for role, (name, share) in enumerate(shares.items(), 1):
        left = np.flatnonzero(roles == 0)
        held = whole_clusters(clusters[left], int(share * len(clusters)), rng)
        if share and not held.any():
            raise InputError(
                f"No cluster of near rows is small enough for a {option(name)} of {share:g}. Raise "
                f"that, or the {option('identity')}."
            )
        roles[left[held]] = role
    return roles, clusters
