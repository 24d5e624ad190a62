"""Tempering logs as named arrays: energies by step, rung and chain, or pymbar's ``u_kn``."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import InputError
from logz.io.chain_logs.ladder import (
    SKIP_NAN,
    after_burn_in,
    check_rung_count,
    finish,
    from_grid,
    to_betas,
)
from logz.io.chain_logs.options import (
    ALTERNATIVES,
    AXES,
    Options,
    axis_role,
    missing_role,
    simplified,
)
from logz.io.chain_logs.samples import ChainLog, Rung, row_blocks
from logz.io.chain_logs.tables import read_long
from logz.io.parsing.arrays import Stored, read_array
from logz.rows import check_size

# What netCDF holds where a killed run wrote nothing; xarray masks it only if the file declares it.
_UNWRITTEN = 9.969209968386869e36


def read_arrays(arrays: Mapping, options: Options) -> ChainLog:
    """Read a Dataset, or any mapping of names to arrays; only those that it needs are loaded."""
    names = list(arrays.variables if isinstance(arrays, xr.Dataset) else arrays)
    plain = {simplified(name): name for name in names}
    found = options.find(names)
    if "ukn" in plain and not options.columns.keys() & {"energy", "log_likelihood"}:
        if "nk" not in plain:
            raise InputError("u_kn needs N_k beside it: the number of samples from each state")
        found |= {"u_kn": plain["ukn"], "N_k": plain["nk"]}
        return _read_potentials(arrays, found, options)
    for role, other in ALTERNATIVES:
        if role not in found and other not in found:
            raise missing_role(role, other, names)
    value = "energy" if "energy" in found else "log_likelihood"
    scale = "beta" if "beta" in found else "temperature"
    (values, dims), (ladder, ladder_dims) = (_load(arrays, found[role]) for role in (value, scale))
    if values.ndim == 1 and not options.axes:
        return _read_columns(arrays, found, options, {value: values, scale: ladder})

    axes = _name_axes(found, found[value], values, dims, options)
    sizes = dict(zip(axes, values.shape, strict=True))
    if dims and ladder_dims:
        ladder_axes = [dict(zip(dims, axes, strict=True)).get(dim, "") for dim in ladder_dims]
    else:
        ladder_axes = [axis for axis in axes if axis in ["rung", "step", "chain"][: ladder.ndim]]

    def misfit(role: str, shape: tuple, need: str) -> InputError:
        return InputError(
            f"{found[role]!r} has shape {shape}, but {found[value]!r} has {sizes}. It needs "
            f"{need}; check axes= (--axes)"
        )

    if "rung" not in ladder_axes or ladder.shape != tuple(map(sizes.get, ladder_axes)):
        raise misfit(scale, ladder.shape, "a value per rung, or per rung and step in its order")
    betas = to_betas(ladder, scale, options, lambda *at: _element(found[scale], at))
    if dims and (label := dims[axes.index("step")]) in names and arrays[label].dtype.kind in "iuf":
        found.setdefault("step", label)
    steps = _load(arrays, found["step"])[0] if "step" in found else None
    if steps is not None and steps.shape != (sizes["step"],):
        raise misfit("step", steps.shape, "a value per step")

    def where(*place: int) -> str:
        at = dict(zip(AXES, place, strict=True))
        return _element(found[value], tuple(at[axis] for axis in axes))

    sign = 1 if value == "energy" else -1
    return from_grid(
        _ordered(values, axes), _ordered(betas, ladder_axes), steps, sign, options, where
    )


def _load(arrays: Mapping, name: Hashable, kinds: str = "iuf") -> tuple[np.ndarray, tuple | None]:
    """Return an array of real numbers, and the names of its axes if it has any."""
    try:
        source = arrays[name]
        if isinstance(source, xr.DataArray):
            check_size(source.nbytes, repr(name))
        array = read_array(source, repr(name)) if isinstance(source, Stored) else np.asarray(source)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError):
        raise InputError(
            f"{name!r} is not a rectangular array of numbers. For rungs of unequal length use a "
            "long table, or pad with NaN and pass skip_nan=True (--skip-nan)"
        ) from None
    if array.dtype.kind not in kinds:
        raise InputError(f"{name!r} must hold real numbers, not {array.dtype}")
    if array.dtype.kind == "f" and np.fmax.reduce(array, None, initial=0).item() == _UNWRITTEN:
        array = np.where(array == _UNWRITTEN, np.nan, array)
    if np.ma.is_masked(source):
        array = np.where(source.mask, np.nan, array)
    return array, getattr(source, "dims", None) or None


def _element(name: Hashable, place: tuple) -> str:
    return f"{name}[{', '.join(map(str, place))}]"


def _ordered(array: np.ndarray, axes: list[str]) -> np.ndarray:
    """View an array as steps × rungs × chains."""
    axes = axes + [axis for axis in AXES if axis not in axes]
    return array[(..., *[None] * (3 - array.ndim))].transpose([axes.index(axis) for axis in AXES])


def _name_axes(
    found: dict, name: Hashable, values: np.ndarray, dims: tuple | None, options: Options
) -> list[str]:
    """Return the role of each axis, from the option or from its name; never from its length."""
    roles = {found[role]: role for role in ("step", "chain") if role in found}
    roles |= {found[role]: "rung" for role in ("beta", "temperature") if role in found}
    named = [roles.get(dim) or axis_role(dim) or "" for dim in dims or [""] * values.ndim]
    axes = list(options.axes or named)
    if len(axes) != values.ndim or sorted(axes) not in (["rung", "step"], sorted(AXES)):
        example = tuple(AXES)[: max(2, values.ndim)]
        raise InputError(
            f"{name!r} has shape {values.shape}{f' along {dims}' if dims else ''}. Say which of "
            f"its two or three axes is which, as in axes={example} (--axes {','.join(example)})"
        )
    if any(own and own != given for own, given in zip(named, axes, strict=True)):
        raise InputError(f"axes={options.axes} (--axes) contradicts the names {dims} of {name!r}")
    return axes


def _read_columns(arrays: Mapping, found: dict, options: Options, loaded: dict) -> ChainLog:
    """Read flat arrays as the columns of a long table."""
    if "step" not in found:
        raise missing_role("step", None, list(found.values()))
    loaded["step"] = _load(arrays, found["step"])[0]
    if "chain" in found:
        loaded["chain"] = _load(arrays, found["chain"], "iufbSUOT")[0]
    if len({column.shape for column in loaded.values()}) > 1:
        shapes = {found[role]: column.shape for role, column in loaded.items()}
        raise InputError(f"flat arrays need one value per sample each, but have shapes {shapes}")
    columns = {
        role: pd.Series(column.astype(column.dtype.newbyteorder("="), copy=False), copy=False)
        for role, column in loaded.items()
    }
    return read_long(columns, options, lambda row: f"row {row}")


def _read_potentials(arrays: Mapping, found: dict, options: Options) -> ChainLog:
    """Read ``u_kn``, whose samples come state by state, each state's in time order."""
    potentials, counts = (_load(arrays, found[role])[0] for role in ("u_kn", "N_k"))
    if options.axes or options.boltzmann:
        raise InputError(
            "u_kn is reduced already, and its axes are fixed: leave out axes= (--axes) and "
            "boltzmann= (--boltzmann)"
        )
    whole = np.isfinite(counts).all() and (counts == np.abs(np.round(counts))).all()
    if counts.ndim != 1 or not whole or potentials.shape != (len(counts), counts.sum()):
        raise InputError(
            f"u_kn must be states × samples, and N_k the whole number of samples from each state; "
            f"got shape {potentials.shape} and {counts.size} counts that add up to {counts.sum():g}"
        )
    check_rung_count(len(counts))
    ends, longest = np.cumsum(counts, dtype=int), int(counts.max())
    kept = after_burn_in(longest, options)
    rungs, skipped = [], 0
    for state, (start, end) in enumerate(zip([0, *ends[:-1]], ends, strict=True)):
        own = potentials[:, start:end][:, kept]
        usable = _usable(own, state, start + options.burn_in, options)
        steps = None if usable is None else np.flatnonzero(usable)
        skipped += 0 if steps is None else own.shape[1] - len(steps)
        own = own if steps is None else own[:, steps]
        rungs.append(Rung(state, np.nan, own[state, :, None], steps=steps, potentials=own))

    coldness = _relative_betas(potentials)
    if "beta" in found:
        betas = to_betas(_load(arrays, found["beta"])[0], "beta", options, lambda *k: f"beta{k}")
        if betas.shape != counts.shape or np.isnan(betas).any():
            raise InputError(f"{found['beta']!r} needs a value for each of the states of u_kn")
        rungs = [replace(rung, beta=float(beta)) for rung, beta in zip(rungs, betas, strict=True)]
        coldness = betas.astype(float) if len(set(betas.tolist())) == len(betas) else None
    if coldness is not None:
        rungs = [rungs[state] for state in np.argsort(-coldness, kind="stable")]
    log = ChainLog(rungs, range(longest)[kept], skipped=skipped)
    return finish(replace(log, ordered_by_temperature=coldness is not None))


def _usable(own: np.ndarray, state: int, start: int, options: Options) -> np.ndarray | None:
    """Check the samples of one state; return which have no NaN, or None if none has."""
    usable = None
    for rows in row_blocks(own.shape[1], len(own)):
        block = own[:, rows]
        if np.isfinite(block).all():
            continue
        absent, impossible = np.isnan(block), block == -np.inf
        impossible[state] |= block[state] == np.inf
        for row, column in np.argwhere(impossible if options.skip_nan else impossible | absent)[:1]:
            place = _element("u_kn", (row, start + rows.start + column))
            if absent[row, column]:
                raise InputError(f"{place} is NaN. {SKIP_NAN}")
            raise InputError(f"{place} is {block[row, column]}, which state {state} cannot draw")
        if absent.any():
            usable = np.ones(own.shape[1], bool) if usable is None else usable
            usable[rows] = ~absent.any(axis=0)
    return usable


def _relative_betas(potentials: np.ndarray) -> np.ndarray | None:
    """Return each state's β over the coldest one's, if ``u_kn`` is β × energy; else None."""
    some = potentials[:, :: potentials.shape[1] // 250 + 1].astype(float)
    some = some[:, (np.abs(some) < 1e100).all(axis=0)]
    coldest = some[np.abs(some).sum(axis=1).argmax()]
    if not coldest.any():
        return None
    betas = some @ coldest / (coldest @ coldest)
    fits = np.allclose(
        some, np.outer(betas, coldest), rtol=1e-5, atol=1e-7 * np.abs(coldest).mean()
    )
    return betas if fits and betas.min() >= 0 else None
