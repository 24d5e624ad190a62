"""Versioned, checksummed netCDF files: everything that logz writes is one."""

import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray as xr

from logz.diagnostics import InputError, StoreError
from logz.io.disk import HDF5_SIGNATURE, damaged, make_parents, sealed, verify
from logz.io.migrations.checksums import with_checksum
from logz.io.paths import PathLike, check_for_netcdf, output_file, resolved
from logz.version import FORMAT_VERSION, __version__

# The netCDF library is not thread-safe.
NETCDF_LOCK = threading.RLock()


def write_dataset(dataset: xr.Dataset, path: PathLike, kind: str, overwrite: bool = False) -> None:
    """Write a Dataset so that `path` holds either all of it or what it held before."""
    path = output_file(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Remove it, or choose another name.")
    check_for_netcdf(path)
    make_parents(path)
    with sealed(path) as temporary:
        dump(dataset, temporary, kind)


def read_dataset(path: PathLike, kind: str | None = None) -> xr.Dataset:
    """Verify a file of logz, of the given kind if there is one, and load it into memory."""
    path = resolved(path)
    with checked(path, kind), open_netcdf(path) as dataset:
        return dataset.load()


def is_logz_file(path: PathLike) -> str | None:
    """Return the kind of a file that logz wrote, and None for anything else."""
    return text_attribute(path, "logz_kind")


def text_attribute(path: PathLike, name: str) -> str | None:
    """Return a text among the attributes of an HDF5 file, without reading or verifying the rest."""
    try:
        with open_hdf5(resolved(path)) as file:
            text = file.attrs[name]
    except (OSError, KeyError, RuntimeError, ValueError):
        return None
    text = text.item() if isinstance(text, np.ndarray) and text.size == 1 else text
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def stamped(attrs: Mapping[Any, Any], kind: str) -> dict[str, Any]:
    """Add the kind of file and the versions to global attributes."""
    stamp = {"format_version": FORMAT_VERSION, "logz_kind": kind, "logz_version": __version__}
    return plain(attrs) | stamp


def plain(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """Turn attributes into Python values that netCDF holds, the same in memory as on disk."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, int):
            return int(value) if -(2**63) <= value < 2**63 else str(value)
        return value

    return {name: convert(value) for name, value in attrs.items() if value is not None}


def dump(dataset: xr.Dataset, path: Path, kind: str) -> None:
    """Write a stamped Dataset in place, with its values as they are in memory."""
    dataset = dataset.drop_encoding()
    dataset.attrs = stamped(dataset.attrs, kind)
    with NETCDF_LOCK:
        dataset.to_netcdf(path, engine="netcdf4")


@contextmanager
def create(path: Path, kind: str, attrs: Mapping[Any, Any]) -> Iterator[netCDF4.Dataset]:
    """Write atomically through netCDF4 itself, which is several times quicker than xarray."""
    with sealed(path) as temporary, NETCDF_LOCK, netCDF4.Dataset(temporary, "w") as file:
        file.set_fill_off()
        file.setncatts(stamped(attrs, kind))
        yield file


@contextmanager
def checked(
    path: Path, kind: str | None, *, internal: bool = False, foreign: bool = False
) -> Iterator[netCDF4.Dataset]:
    """Open a file after checking its checksum, version and kind; name it if reading fails.

    A file that another program wrote or edited has no checksum. That is damage in an `internal`
    file. A `foreign` one may lack our attributes too.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    check_for_netcdf(path)
    try:
        has_seal = verify(path)
        with open(path, "rb") as raw:
            if not raw.read(8).startswith((HDF5_SIGNATURE, b"CDF")):
                raise damaged(path, "it does not begin as a netCDF file does")
        with NETCDF_LOCK, netCDF4.Dataset(path) as file:
            if not foreign or "format_version" in file.ncattrs():
                _check_stamp(path, file.__dict__, kind)
            if internal and not has_seal:
                raise damaged(path, "its checksum is missing, so something else has changed it")
            file.set_auto_maskandscale(False)
            yield file
    except StoreError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (OSError, RuntimeError) as error:
        raise damaged(path, getattr(error, "strerror", None) or error) from error


def open_netcdf(path: Path) -> xr.Dataset:
    """Open a file lazily, with no number taken for a date."""
    opened = partial(xr.open_dataset, decode_times=False, decode_timedelta=False)
    with open(path, "rb") as file:
        if file.read(3) != b"CDF":
            return with_checksum(opened(path, engine="netcdf4"), path)
    try:  # netCDF4 reads the missing end of a truncated classic file as zeros; SciPy notices
        return with_checksum(opened(io.BytesIO(path.read_bytes()), engine="scipy"), path)
    except (IndexError, TypeError, ValueError) as error:
        raise damaged(path, "it is truncated, or is not classic netCDF") from error


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Read through a Python file, which HDF5 neither locks nor shares with other handles."""
    with open(path, "rb") as raw, h5py.File(raw, "r") as file:
        yield file


def _check_stamp(path: Path, attrs: Mapping[str, Any], kind: str | None) -> None:
    """Refuse a file that is not ours, is too new, or holds something else."""
    version = attrs.get("format_version")
    if not isinstance(version, int | np.integer):
        raise InputError(f"{path} was not written by logz: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but logz {__version__} reads up to format "
            f"version {FORMAT_VERSION}. Upgrade logz."
        )
    if kind is not None and attrs.get("logz_kind") != kind:
        raise InputError(f"{path} is a logz {attrs.get('logz_kind')} file, not a {kind} file.")
