"""Checks of the arrays that a pairwise model is made from."""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from logz.diagnostics import InputError
from logz.models.arguments import parameter
from logz.rows.units import MAX_STATES

_ROUNDING = 1e-5  # of the largest coupling; two triangles that differ by less count as equal


def checked_fields(fields: Any, units: str) -> np.ndarray:
    """Return a read-only copy of the fields."""
    fields = parameter(fields, "fields", forbidding=units != "spin")
    if units != "potts":
        if fields.ndim != 1 or not len(fields):
            raise InputError(f"fields must have one value a site, not the shape {fields.shape}.")
        return fields
    if fields.ndim != 2 or not len(fields):
        hint = " For two-valued units, pass units='spin' or units='binary'." * (fields.ndim == 1)
        raise InputError(f"fields must be site × state, not of shape {fields.shape}.{hint}")
    if not 2 <= fields.shape[1] <= MAX_STATES:
        raise InputError(f"A site has from 2 to {MAX_STATES} states, not {fields.shape[1]}.")
    if (empty := np.isinf(fields).all(axis=1)).any():
        raise InputError(f"Every state of site {empty.argmax()} (counting from 0) is forbidden.")
    return fields


def zero_fields(couplings: Any, pairs: Any, units: str) -> np.ndarray:
    """Return fields of 0, in the shape and precision that go with these couplings."""
    if pairs is not None:
        raise InputError(
            "With pairs, give the fields too, since they say how many sites there are."
        )
    if not scipy.sparse.issparse(couplings):
        couplings = parameter(couplings, "couplings", forbidding=True)
    shape = couplings.shape[: 2 if units == "potts" else 1]
    if not shape or couplings.shape != shape * 2:
        raise InputError(
            "couplings must be site × state × site × state, or with units='spin' or "
            f"units='binary' site × site, but have shape {couplings.shape}."
        )
    return np.zeros(shape, couplings.dtype)


def checked_couplings(
    couplings: Any, pairs: Any, shape: tuple[int, ...], units: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted pairs and the couplings of each, for fields of this shape."""
    if scipy.sparse.issparse(couplings) and units != "potts" and pairs is None:
        pairs, couplings = _from_sparse(couplings, shape[0], units)
    elif scipy.sparse.issparse(couplings):
        raise InputError(
            "A sparse matrix holds the couplings of spin or binary units. For a sparse Potts "
            "model, give its pairs, and a block of couplings for each."
        )
    else:
        couplings = parameter(couplings, "couplings", forbidding=units != "spin")
        if pairs is None:
            pairs, couplings = _from_dense(couplings, shape)
        else:
            pairs, couplings = _from_listed(checked_pairs(pairs, shape[0]), couplings, shape[1:])
    pairs.flags.writeable = couplings.flags.writeable = False
    return pairs, couplings


def checked_pairs(pairs: Any, sites: int, name: str = "pairs") -> np.ndarray:
    """Return a list of pairs of different sites, in the order given."""
    try:
        pairs = np.asarray(pairs)
    except ValueError:  # its rows differ in length
        pairs = np.asarray(None)
    pairs = pairs if pairs.size else np.zeros((0, 2), int)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
        raise InputError(f"{name} must hold two whole numbers a row: the sites of each pair.")
    wrong = ((pairs < 0) | (pairs >= sites)).any(axis=1) | (pairs[:, 0] == pairs[:, 1])
    if wrong.any():
        raise InputError(
            f"{name} must join two different sites from 0 to {sites - 1}, but has "
            f"{tuple(pairs[wrong.argmax()].tolist())}."
        )
    return pairs.astype(np.int32, order="C")


def all_pairs(sites: int) -> np.ndarray:
    """Return the sorted pairs of the complete graph."""
    return np.stack(np.triu_indices(sites, 1), axis=1, dtype=np.int32)


def _from_dense(couplings: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    if couplings.shape != shape * 2:
        form = "site × state × site × state" if len(shape) == 2 else "site × site"
        swapped = couplings.shape == (shape[0],) * 2 + shape[1:] * 2
        raise InputError(
            f"couplings must be {form}, which is {shape * 2} beside these fields, but have shape "
            f"{couplings.shape}.{' Transpose them with (0, 2, 1, 3).' * swapped}"
        )
    by_sites, sites = np.moveaxis(couplings, len(shape), 1), np.arange(shape[0])
    pairs = all_pairs(shape[0])
    upper, lower = by_sites[tuple(pairs.T)], by_sites[tuple(pairs.T[::-1])]
    _check_triangles(pairs, upper, _turned(lower), by_sites[sites, sites])
    return pairs, np.ascontiguousarray(upper)


def _from_sparse(matrix: Any, sites: int, units: str) -> tuple[np.ndarray, np.ndarray]:
    if matrix.shape != (sites, sites):
        raise InputError(f"couplings must be {sites} × {sites}, not of shape {matrix.shape}.")
    (matrix := scipy.sparse.coo_array(matrix, copy=True)).sum_duplicates()
    values = parameter(matrix.data, "couplings", forbidding=units != "spin")
    row, column = matrix.row.astype(np.int64), matrix.col.astype(np.int64)
    apart = row != column
    keys = (np.minimum(row, column) * sites + np.maximum(row, column))[apart]
    keys, which = np.unique(keys, return_inverse=True)
    triangles = np.zeros((2, len(keys)), values.dtype)
    triangles[(row > column)[apart].view(np.uint8), which] = values[apart]
    pairs = np.stack(np.divmod(keys, sites), axis=1, dtype=np.int32)
    _check_triangles(pairs, triangles[0], triangles[1], values[~apart])
    return pairs, triangles[0].copy()


def _from_listed(
    pairs: np.ndarray, couplings: np.ndarray, states: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    if couplings.shape != (shape := (len(pairs), *states * 2)):
        raise InputError(f"With these pairs, couplings must be {shape}, not {couplings.shape}.")
    if (backwards := pairs[:, 0] > pairs[:, 1]).any():
        couplings, pairs = couplings.copy(), np.sort(pairs, axis=1)
        couplings[backwards] = _turned(couplings[backwards])
    if (np.diff(order := np.lexsort(pairs.T[::-1])) < 0).any():
        pairs, couplings = pairs[order], couplings[order]
    if (twice := ~np.diff(pairs, axis=0).any(axis=1)).any():
        raise InputError(f"pairs has {tuple(pairs[twice.argmax()].tolist())} twice. List it once.")
    return pairs, couplings


def _turned(couplings: np.ndarray) -> np.ndarray:
    return couplings.swapaxes(1, -1) if couplings.ndim > 1 else couplings


def _check_triangles(
    pairs: np.ndarray, upper: np.ndarray, lower: np.ndarray, diagonal: np.ndarray
) -> None:
    if diagonal.any():
        raise InputError(
            "couplings must be 0 on the diagonal, since a site is not coupled to itself. Move "
            "what a single site adds to log q into the fields."
        )
    largest = np.abs(upper).max(initial=0, where=np.isfinite(upper))
    with np.errstate(invalid="ignore"):  # where both are −inf
        differs = np.abs(upper - lower) > _ROUNDING * largest
    if differs.any():
        first, second = pairs[np.unravel_index(differs.argmax(), differs.shape)[0]]
        raise InputError(
            f"couplings must be symmetric, but those of sites {first} and {second} (counting from "
            "0) differ between the two triangles. Each pair counts once in log q, so if yours are "
            "in one triangle, add its transpose."
        )
