"""Couplings and fields among the named arrays of a file."""

from collections.abc import Collection

import numpy as np

from logz.diagnostics import InputError, option
from logz.io.models.extras import account_for, is_ignored, simple_name
from logz.io.models.pairwise.common import Arguments, two_valued
from logz.io.parsing.stored import Arrays, read_parameter, read_text, stored_names

_NAMES = ("couplings", "fields"), ("j", "h")
# Orders of a Potts model's axes that are in use, with i and j for sites, and a and b for states.
_ORDERS = "iajb", "ijab", "abij", "aibj"


def readings(arrays: Arrays, ignored: Collection[str], units: str | None) -> list[Arguments]:
    """Return each way of reading them that fits their shapes; none if no arrays have the names."""
    kept = Arrays(arrays.format, {k: v for k, v in arrays.items() if not is_ignored(k, ignored)})
    names = {key: simple_name(key) for key in kept}
    found = [(j, h) for j in kept for h in kept if (names[j], names[h]) in _NAMES]
    if not found:
        return []
    if len(found) > 1:
        raise InputError(
            f"found more than one model among its arrays ({', '.join(sorted(kept)[:20])}). Name "
            f"those that are no part of the model in {option('ignore_arrays')}."
        )
    account_for(arrays, [*found[0], "units", "alphabet"], ignored)
    couplings, fields = (read_parameter(kept[key], key) for key in found[0])
    stated = _text(arrays, "units", ignored)
    if couplings.ndim != 4:
        if couplings.shape != (fields.size,) * 2 or np.squeeze(fields).ndim > 1:
            raise _clash(couplings, fields)
        columns = stored_names(kept, next(iter(kept[found[0][1]].dims), None), fields.size, "names")
        rest = {"units": two_valued(stated, units), "columns": columns}
        return [{"couplings": couplings, "fields": fields.ravel(), **rest}]
    if stated and stated.lower() != "potts":
        raise InputError(f"its units are {stated!r:.40}, but its couplings are a Potts model's.")
    alphabet, ways = _text(arrays, "alphabet", ignored), []
    for order in _ORDERS:
        j, h = np.einsum(f"{order}->iajb", couplings), fields if order[0] == "i" else fields.T
        if j.shape == h.shape * 2:
            columns = stored_names(kept, None, len(h), "names")
            ways.append({"couplings": j, "fields": h, "alphabet": alphabet, "columns": columns})
    if not ways:
        raise _clash(couplings, fields)
    return ways


def _text(arrays: Arrays, key: str, ignored: Collection[str]) -> str | None:
    """Return what an array or an attribute says, as one word."""
    if is_ignored(key, ignored):
        return None
    if key in arrays:
        return "".join(read_text(arrays[key], key)).strip()
    return np.asarray(arrays.attrs.get(key, "")).astype(str).item().strip() or None


def _clash(couplings: np.ndarray, fields: np.ndarray) -> InputError:
    return InputError(
        f"its couplings of shape {couplings.shape} do not go with its fields of shape "
        f"{fields.shape}. Save them as (site, state, site, state) and (site, state), or for "
        "two-valued units as (site, site) and (site,)."
    )
