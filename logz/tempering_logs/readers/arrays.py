"""Tempering logs as named arrays: energies by step, rung and chain."""

from collections.abc import Hashable, Mapping
from itertools import permutations

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import InputError
from logz.tempering_logs.readers.hints import setting
from logz.tempering_logs.readers.ladder import from_grid, to_betas
from logz.tempering_logs.readers.openmmtools import is_openmmtools, read_openmmtools
from logz.tempering_logs.readers.options import AXES, SIGNS, Options, axis_role
from logz.tempering_logs.readers.pymbar import is_pymbar, read_pymbar
from logz.tempering_logs.readers.samples import ChainLog
from logz.tempering_logs.readers.tables import read_long
from logz.tempering_logs.readers.values import element, load

# The axes that go with a program's own names for its samples and βs, and the βs' number of axes.
_LAYOUTS: dict[tuple, tuple[str, ...]] = {
    ("lnlikelihood", "betas", 1): ("rung", "chain", "step"),  # emcee 2
    ("loglikelihood", "beta_history", 2): ("rung", "chain", "step"),  # ptemcee 1.0
    ("log_like", "betas", 2): ("step", "rung", "chain"),  # Eryn
}


def read_arrays(arrays: Mapping, options: Options) -> ChainLog:
    """Read a Dataset, or any mapping of names to arrays; only those that it needs are loaded."""
    names = list(arrays.variables if isinstance(arrays, xr.Dataset) else arrays)
    if is_pymbar(names, options):
        return read_pymbar(arrays, names, options)
    group = options.group(names)
    found = options.find(names, group)
    if is_openmmtools(names, found):
        return read_openmmtools(arrays, options)
    value, scale = options.quantities(found, names)
    (values, dims), (ladder, ladder_dims) = (load(arrays, found[role]) for role in (value, scale))
    if values.ndim == 1 and not options.axes:
        return _read_columns(arrays, found, options, {value: values, scale: ladder})

    own_names = (str(found[role]).removeprefix(group) for role in (value, scale))
    layout = _LAYOUTS.get((*own_names, ladder.ndim)) if values.ndim == 3 and not dims else None
    axes = list(options.axes or layout or ())
    axes = _name_axes(axes, found, found[value], values.shape, dims, ladder.shape)
    sizes = dict(zip(axes, values.shape, strict=True))
    if dims and ladder_dims:
        ladder_axes = [dict(zip(dims, axes, strict=True)).get(dim, "") for dim in ladder_dims]
    else:
        ladder_axes = [axis for axis in axes if axis in ["rung", "step", "chain"][: ladder.ndim]]

    def misfit(role: str, shape: tuple, need: str) -> InputError:
        return InputError(
            f"{found[role]!r} has shape {shape}, but {found[value]!r} has {sizes}. It needs "
            f"{need}; check {setting('axes')}"
        )

    if "rung" not in ladder_axes or ladder.shape != tuple(map(sizes.get, ladder_axes)):
        raise misfit(scale, ladder.shape, "a value per rung, or per rung and step in its order")
    betas = to_betas(ladder, scale, options, lambda *at: element(found[scale], at))
    if dims and (label := dims[axes.index("step")]) in names and arrays[label].dtype.kind in "iuf":
        found.setdefault("step", label)
    steps = load(arrays, found["step"])[0] if "step" in found else None
    if steps is not None and steps.shape != (sizes["step"],):
        raise misfit("step", steps.shape, "a value per step")

    def where(*place: int) -> str:
        at = dict(zip(AXES, place, strict=True))
        return element(found[value], tuple(at[axis] for axis in axes))

    return from_grid(
        _ordered(values, axes), _ordered(betas, ladder_axes), steps, SIGNS[value], options, where
    )


def _ordered(array: np.ndarray, axes: list[str]) -> np.ndarray:
    """View an array as steps × rungs × chains."""
    axes = axes + [axis for axis in AXES if axis not in axes]
    return array[(..., *[None] * (3 - array.ndim))].transpose([axes.index(axis) for axis in AXES])


def _name_axes(
    given: list[str], found: dict, name: Hashable, shape: tuple, dims: tuple | None, ladder: tuple
) -> list[str]:
    """Return the role of each axis, as it is given or by its name; never from its length."""
    roles = {found[role]: role for role in ("step", "chain") if role in found}
    roles |= {found[role]: "rung" for role in ("beta", "temperature") if role in found}
    named = [roles.get(dim) or axis_role(dim) or "" for dim in dims or [""] * len(shape)]
    axes = given or named
    if len(axes) != len(shape) or sorted(axes) not in (["rung", "step"], sorted(AXES)):
        raise InputError(
            f"{name!r} has shape {shape}{f' along {dims}' if dims else ''}. Say which of its two "
            f"or three axes is which, as in {_orders(shape, ladder)}"
        )
    if any(own and own != role for own, role in zip(named, axes, strict=True)):
        raise InputError(
            f"{setting('axes', ','.join(axes))} contradicts the names {dims} of {name!r}"
        )
    return axes


def _orders(shape: tuple, ladder: tuple) -> str:
    """Spell each order of axes that the βs fit, with the sizes that it would mean."""
    ways = []
    for axes in permutations([*AXES][: max(2, len(shape))]):
        sizes = dict(zip(axes, shape, strict=False))
        spanned = [axis for axis in axes if axis in ["rung", "step", "chain"][: len(ladder)]]
        if len(axes) == len(shape) and ladder == tuple(map(sizes.get, spanned)):
            meaning = ", ".join(f"{size:,} {axis}s" for axis, size in sizes.items())
            ways.append(f"{setting('axes', ','.join(axes))} for {meaning}")
    return ", or ".join(ways) or setting("axes", "step,rung")


def _read_columns(arrays: Mapping, found: dict, options: Options, loaded: dict) -> ChainLog:
    """Read flat arrays as the columns of a long table."""
    if "step" in found:
        loaded["step"] = load(arrays, found["step"])[0]
    if "chain" in found:
        loaded["chain"] = load(arrays, found["chain"], "iufbSUOT")[0]
    if len({column.shape for column in loaded.values()}) > 1:
        shapes = {found[role]: column.shape for role, column in loaded.items()}
        raise InputError(f"flat arrays need one value per sample each, but have shapes {shapes}")
    columns = {
        role: pd.Series(column.astype(column.dtype.newbyteorder("="), copy=False), copy=False)
        for role, column in loaded.items()
    }
    return read_long(columns, list(found.values()), options, lambda row: f"row {row}")
