"""Couplings and fields among the named arrays of a file."""

from collections.abc import Collection

import numpy as np

from logz.diagnostics import InputError, option
from logz.io.models.extras import account_for, is_ignored, simple_name
from logz.io.models.pairwise.common import Arguments, two_valued
from logz.io.models.parameters import WEIGHTS
from logz.io.parsing.stored import Arrays, read_parameter, read_text, stored_names

_COUPLINGS, _FIELDS = {"couplings", "j"}, {"fields", "h"}
# Orders of a Potts model's axes that are in use, with i and j for sites, and a and b for states.
_ORDERS = "iajb", "ijab", "abij", "aibj"


def readings(arrays: Arrays, ignored: Collection[str], units: str | None) -> list[Arguments]:
    """Return each way of reading them that fits their shapes; none if no arrays have the names."""
    kept = Arrays(arrays.format, {k: v for k, v in arrays.items() if not is_ignored(k, ignored)})
    if not (found := _found(kept)):
        return []
    account_for(arrays, [*found, "units", "alphabet"], ignored)
    couplings, *given = (read_parameter(kept[key], key) for key in found)
    if not given:
        _refuse_stray_field(arrays, ignored)
    stated = _text(arrays, "units", ignored)
    if couplings.ndim != 4:
        fields = given[0] if given else np.zeros(len(couplings), couplings.dtype)
        if couplings.shape != (fields.size,) * 2 or np.squeeze(fields).ndim > 1:
            raise _clash(couplings, fields)
        columns = stored_names(kept, next(iter(kept[found[-1]].dims), None), fields.size, "names")
        rest = {"units": two_valued(stated, units), "columns": columns}
        return [{"couplings": couplings, "fields": fields.ravel(), **rest}]
    if stated and stated.lower() != "potts":
        raise InputError(f"its units are {stated!r:.40}, but its couplings are a Potts model's.")
    alphabet, ways = _text(arrays, "alphabet", ignored), []
    for order in _ORDERS:
        j = np.einsum(f"{order}->iajb", couplings)
        if given:
            h = given[0] if order[0] == "i" else given[0].T
        else:
            h = np.zeros(j.shape[:2], j.dtype)
        if j.shape == h.shape * 2:
            columns = stored_names(kept, None, len(h), "names")
            ways.append({"couplings": j, "fields": h, "alphabet": alphabet, "columns": columns})
    if not ways:
        raise _clash(couplings, *given)
    return ways


def _found(kept: Arrays) -> list[str]:
    """Return the names of the couplings and of any fields; none if it is no pairwise model."""
    couplings, fields, weights = (
        [key for key in kept if simple_name(key) in names]
        for names in (_COUPLINGS, _FIELDS, WEIGHTS)
    )
    if not fields:  # then a J may be an RBM's weights, or describe the data that it was trained on
        couplings = [key for key in couplings if not weights and _could_couple(kept[key].shape)]
    if not couplings:
        return []
    if len(couplings) > 1 or len(fields) > 1:
        raise InputError(
            f"found more than one model among its arrays ({', '.join(sorted(kept)[:20])}). Name "
            f"those that are no part of the model in {option('ignore_arrays')}."
        )
    return couplings + fields


def _could_couple(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 or (len(shape) == 2 and shape[0] == shape[1])


def _refuse_stray_field(arrays: Arrays, ignored: Collection[str]) -> None:
    """Refuse to take the fields for 0 if an attribute may hold them, as a uniform one would."""
    for key in arrays.attrs:
        if simple_name(key) in {*_FIELDS, "field"} and not is_ignored(key, ignored):
            raise InputError(
                f"it has no array of fields, but has the attribute {key}. Save the fields as an "
                f"array, or if there are none, name {key} in {option('ignore_arrays')}."
            )


def _text(arrays: Arrays, key: str, ignored: Collection[str]) -> str | None:
    """Return what an array or an attribute says, as one word."""
    if is_ignored(key, ignored):
        return None
    if key in arrays:
        return "".join(read_text(arrays[key], key)).strip()
    return np.asarray(arrays.attrs.get(key, "")).astype(str).item().strip() or None


def _clash(couplings: np.ndarray, fields: np.ndarray | None = None) -> InputError:
    other = "any model" if fields is None else f"its fields of shape {fields.shape}"
    return InputError(
        f"its couplings of shape {couplings.shape} do not go with {other}. Save couplings and "
        "fields as (site, state, site, state) and (site, state), or for two-valued units as "
        "(site, site) and (site,)."
    )
