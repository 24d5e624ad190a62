"""List the arrays of HDF5 and netCDF files, with the values that they mark missing as NaN.

netCDF-C reads only what it wrote: it crashes on some plain HDF5, and is not thread-safe.
"""

import io
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO, Any

import h5py
import numpy as np

from logz.diagnostics import InputError
from logz.io.parsing.stored import OPAQUE, Arrays, Stored
from logz.rows.memory import blocks, check_size

MATLAB_NUMBERS = re.compile(r"double|single|logical|sparse|u?int\d+")
_TEXT = np.dtype(str)
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_CODING = (  # the attributes that say what a stored number means
    *("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range"),
    *("scale_factor", "add_offset", "_Unsigned"),
)


def in_hdf5(dataset: h5py.Dataset, transposed: bool = False) -> Stored:
    """Describe an h5py dataset."""
    text = h5py.check_string_dtype(dataset.dtype) is not None

    def read() -> np.ndarray:
        if dataset.size and not dataset.is_virtual and not dataset.id.get_storage_size():
            raise OSError(f"{dataset.name} was declared but never written")  # it would read as 0
        if text:
            return np.array(dataset.asstr("utf-8", "replace")[()], str)
        _check_filters(dataset)
        coding = {key: dataset.attrs[key] for key in _CODING if key in dataset.attrs}
        if dataset.dtype.kind in "iuf" and dataset.fillvalue != 0:  # 0 is what no choice gives
            coding.setdefault("_FillValue", dataset.fillvalue)
        values = _decoded(np.asarray(dataset[()]), coding)
        return values.T if transposed else values

    shape = dataset.shape or ()
    dtype = _TEXT if text else OPAQUE if dataset.dtype.hasobject else dataset.dtype
    if transposed:
        return Stored(shape[::-1], dtype, read)
    return Stored(shape, dtype, read, _axis_names(dataset))


def list_hdf5(file: h5py.File) -> Arrays:
    """List the datasets and attributes of an open file, at any depth."""
    arrays = Arrays("HDF5")
    for key, item in [("", file), *_items(file)]:
        if isinstance(item, h5py.Dataset):
            if not (item.is_scale and _BARE_DIMENSION in str(item.attrs.get("NAME"))):
                arrays[key] = in_hdf5(item)
            continue
        for attribute in item.attrs:
            with suppress(OSError, TypeError):  # a type that NumPy lacks
                arrays.attrs[f"{key}/{attribute}".lstrip("/")] = item.attrs[attribute]
    return arrays


def is_netcdf(file: h5py.File) -> bool:
    """Tell whether netCDF wrote a file, and nothing was added that netCDF-C would die of."""
    datasets = [item for _, item in _items(file) if isinstance(item, h5py.Dataset)]
    marked = "_NCProperties" in file.attrs or any(
        "_Netcdf4Dimid" in each.attrs for each in datasets
    )
    return marked and all(each.dtype.char not in "eg" for each in datasets)


def read_hdf5(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    """List an HDF5 file, which may be netCDF-4."""
    opened = stack.enter_context(h5py.File(file, "r"))
    return read_netcdf(file, name, stack) if is_netcdf(opened) else list_hdf5(opened)


def read_netcdf(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    """List a netCDF file, and hold the library's lock until `stack` closes."""
    import netCDF4

    from logz.io.files import NETCDF_LOCK  # slow to import

    file.seek(0)
    content = file.read()
    if re.match(rb"CDF[\x01\x02]", content) and len(content) < 2**16:
        from scipy.io import netcdf_file

        # netCDF4 reads ahead, and refuses a small classic file that has no slack after it. The
        # slack would hide a truncation, so SciPy reads the file first.
        netcdf_file(io.BytesIO(content)).close()
        content += bytes(2**13)
    stack.enter_context(NETCDF_LOCK)
    groups = [stack.enter_context(netCDF4.Dataset("contents", memory=content))]
    arrays = Arrays("netCDF")
    for group in groups:
        groups.extend(group.groups.values())
        arrays.attrs |= {f"{group.path}/{k}".lstrip("/"): v for k, v in group.__dict__.items()}
        for key, item in group.variables.items():
            dtype, fill = np.dtype(item.dtype), None
            if dtype.kind in "iuf":
                fill = netCDF4.default_fillvals[dtype.str[1:]]
            read = partial(_read_variable, item, fill, name)
            path = f"{group.path}/{key}".lstrip("/")
            arrays[path] = Stored(item.shape, dtype, read, item.dimensions)
    return arrays


def read_matlab_73(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    """List a MATLAB file of version 7.3, which stores columns first."""
    from scipy.sparse import csc_array

    def read_sparse(item: Any, shape: tuple[int, ...]) -> Any:
        check_size(sum(part.nbytes for part in item.values()), name)
        matrix = csc_array((item["data"][:], item["ir"][:], item["jc"][:]), shape=shape)
        matrix.check_format()
        return matrix

    def read_chars(item: Any) -> np.ndarray:
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(item[()].T)])

    arrays = Arrays("MATLAB")
    for key, item in stack.enter_context(h5py.File(file, "r")).items():
        kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
        if "MATLAB_sparse" in item.attrs:
            shape = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
            arrays[key] = Stored(shape, np.dtype(np.uint8), partial(read_sparse, item, shape))
        elif isinstance(item, h5py.Dataset) and MATLAB_NUMBERS.fullmatch(kind):
            arrays[key] = in_hdf5(item, transposed=True)
        elif kind == "char":
            arrays[key] = Stored(item.shape[-1:], _TEXT, partial(read_chars, item))
        elif not key.startswith("#"):  # MATLAB's own bookkeeping
            arrays[key] = Stored((), OPAQUE, tuple)
    return arrays


def _items(file: h5py.File) -> Iterator[tuple[str, Any]]:
    names: list[str] = []
    file.visit(names.append)
    return ((name, file[name]) for name in names)


def _axis_names(dataset: h5py.Dataset) -> tuple[str, ...]:
    """Name the axes by their labels or their dimension scales, if all have one."""
    if not dataset.shape:
        return ()
    if dataset.is_scale and dataset.ndim == 1:
        return (dataset.name.rpartition("/")[2],)
    names = [axis.label or (axis[0].name if len(axis) else "") for axis in dataset.dims]
    return tuple(name.rpartition("/")[2] for name in names) if all(names) else ()


def _check_filters(dataset: h5py.Dataset) -> None:
    pipeline = dataset.id.get_create_plist()
    for number, _, _, label in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{dataset.name} is compressed with the HDF5 filter {number} "
                f"({label.decode(errors='replace')[:20] or 'unnamed'}), which h5py lacks. Save "
                "it with gzip, or in Python import hdf5plugin first."
            )


def _read_variable(variable: Any, fill: Any, name: str) -> np.ndarray:
    """Read a netCDF variable, in which `fill` stands wherever nothing was written."""
    variable.set_auto_maskandscale(False)
    if fill is None:
        values = np.asarray(variable[...])
        return values.astype(str) if variable.dtype is str else values
    values = np.empty(variable.shape, variable.dtype)
    chunks = variable.chunking()
    # In blocks, since netCDF4 holds two copies of what it reads; of whole chunks, for speed.
    for part in blocks(values, chunks[0] if isinstance(chunks, list) else 1):
        values[part] = variable[part]
    coding = {key: variable.getncattr(key) for key in _CODING if key in variable.ncattrs()}
    if values.dtype != np.uint8 and "_Unsigned" not in coding:
        coding.setdefault("_FillValue", fill)
    elif "_FillValue" not in coding and values.ndim > 1 and values.size:
        # Unless the file says so, 255 is white, and not the default mark for a missing byte.
        blank = np.count_nonzero(values.reshape(len(values), -1).min(axis=1) == fill)
        if blank:
            raise InputError(
                f"{name}: {blank:,} rows of {variable.name} hold only {fill}, which netCDF also "
                "puts where nothing was written. Remove them, or if they are white images, save "
                "the array as npz or with a wider type."
            )
    return _decoded(values, coding)


def _decoded(values: np.ndarray, coding: Mapping[str, Any]) -> np.ndarray:
    """Apply netCDF's conventions. xarray's decoder would widen bytes though none is missing."""
    if not coding or values.dtype.kind not in "iuf":
        return values
    stored = values.dtype
    if stored.kind == "i" and np.bytes_(coding.get("_Unsigned", "")).lower() == b"true":
        values = values.view(stored.str.replace("i", "u"))

    def numbers(*keys: str) -> list[Any]:
        found = []
        for mark in (each for key in keys for each in np.ravel(coding.get(key, []))):
            with suppress(ValueError), np.errstate(over="ignore"):  # a word marks no number
                if stored.kind == "f":  # a mark in double precision stands for the nearest single
                    mark = stored.type(float(mark))
                found.append(mark.view(values.dtype) if mark.dtype == stored else float(mark))
        return found

    marks = numbers("_FillValue", "missing_value")
    low = [*numbers("valid_range", "valid_min"), -math.inf][0]
    high = [math.inf, *numbers("valid_max", "valid_range")][-1]

    def missing(part: np.ndarray) -> np.ndarray:
        return np.logical_or.reduce([part < low, part > high, *(part == mark for mark in marks)])

    if any(missing(values[part]).any() for part in blocks(values)):
        wide = values.astype(np.result_type(values, np.float32), copy=False)
        values = np.where(missing(values), np.nan, wide)
    if "scale_factor" in coding or "add_offset" in coding:
        values = values * coding.get("scale_factor", 1.0) + coding.get("add_offset", 0.0)
    return values
