"""List the arrays in a binary file (npy, npz, netCDF, MATLAB, IDX) and read them on demand.

Shapes are known before any values are read, so that an oversized array is refused unread.
"""

import io
import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from logz.diagnostics import InputError
from logz.rows import check_size

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MATLAB_NUMBERS = re.compile(r"double|single|logical|sparse|u?int\d+")
NO_PICKLES = "Nothing is ever unpickled, as that can run code. Save plain arrays with numpy.savez."


@dataclass(frozen=True)
class Stored:
    """An array that has not been read yet."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], Any]
    dims: tuple[str, ...] = ()  # in netCDF, the names of its axes

    @classmethod
    def in_hdf5(cls, dataset: Any, transposed: bool = False) -> "Stored":
        """Describe an h5py dataset."""

        def read() -> np.ndarray:
            if dataset.size and not dataset.id.get_storage_size():  # it would be read as zeros
                raise OSError(f"{dataset.name} was declared but never written")
            return dataset[()].T if transposed else dataset[()]

        shape = dataset.shape or ()
        return cls(shape[::-1] if transposed else shape, dataset.dtype, read)


Arrays = dict[str, Stored]  # the one array of a format without names is called ""


@contextmanager
def open_arrays(content: bytes, name: str) -> Iterator[Arrays | None]:
    """Give the arrays in the contents of the file `name`, or None if it may be text."""
    for magic, reason in _REFUSED:
        if re.match(magic, content):
            raise InputError(f"{name} {reason}")
    reader = next((reader for magic, reader in _READERS if re.match(magic, content)), None)
    with ExitStack() as stack:
        with _blame_file(name):
            arrays = reader(content, name, stack) if reader else None
        yield arrays


def read_array(stored: Stored, name: str) -> np.ndarray:
    """Return the values of an array, dense."""
    if stored.dtype.hasobject:
        raise InputError(f"{name} holds Python objects. {NO_PICKLES}")
    cells = math.prod(stored.shape)
    check_size(cells * stored.dtype.itemsize, name)
    with _blame_file(name):
        values = stored.read()
        if hasattr(values, "toarray"):
            return densify(values, name)
    if np.ma.is_masked(values):
        return values.astype(np.float64).filled(np.nan)
    return np.asarray(values)


def densify(matrix: Any, name: str) -> np.ndarray:
    """Expand a sparse matrix, at a byte a cell if its values allow."""
    matrix = matrix.tocsr()
    matrix.sum_duplicates()
    if np.isin(matrix.data, range(256)).all():
        matrix = matrix.astype(np.uint8)
    check_size(math.prod(matrix.shape) * matrix.dtype.itemsize, name)
    return matrix.toarray()


@contextmanager
def _blame_file(name: str) -> Iterator[None]:
    """Word whatever a library raises on damaged bytes; there is no common type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged or incomplete: {error}") from None


def _stored_npy(open_stream: Callable[[], IO[bytes]]) -> Stored:
    npy = np.lib.format
    with open_stream() as stream:
        short = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)

    def read() -> np.ndarray:
        with open_stream() as stream:
            return npy.read_array(stream, allow_pickle=False)

    return Stored(shape, dtype, read)


def _npy(content: bytes, name: str, stack: ExitStack) -> Arrays:
    return {"": _stored_npy(partial(io.BytesIO, content))}


def _npz(content: bytes, name: str, stack: ExitStack) -> Arrays:
    archive = stack.enter_context(zipfile.ZipFile(io.BytesIO(content)))
    members = archive.namelist()
    if any(member.endswith(".pkl") for member in members):
        raise InputError(f"{name} is a PyTorch file, which is a pickle. {NO_PICKLES}")
    arrays = {
        member.removesuffix(".npy"): _stored_npy(partial(archive.open, member))
        for member in members
        if member.endswith(".npy")
    }
    if not arrays:
        raise InputError(f"{name} is a workbook or zip archive. Save it as CSV, or unpack it.")
    if {"format", "shape", "data"} <= arrays.keys():
        from scipy.sparse import load_npz

        check_size(sum(member.file_size for member in archive.infolist()), name)
        shape = tuple(read_array(arrays["shape"], name).tolist())
        return {"": Stored(shape, np.dtype(np.uint8), partial(load_npz, io.BytesIO(content)))}
    return arrays


def _idx(content: bytes, name: str, stack: ExitStack) -> Arrays:
    dtype, rank = np.dtype(_IDX_TYPES[content[2]]), content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    values = np.frombuffer(content, dtype, offset=4 + 4 * rank)
    if len(values) != math.prod(shape):
        raise ValueError(f"its header gives the shape {shape}, but {len(values)} values follow.")
    return {"": Stored(shape, dtype, values.reshape(shape).copy)}


def _netcdf(content: bytes, name: str, stack: ExitStack) -> Arrays:
    import netCDF4

    def read(variable: Any) -> np.ndarray:
        # Unless the file says so, 255 is white and not the default mark for a missing byte.
        if np.dtype(variable.dtype).itemsize == 1 and "_FillValue" not in variable.ncattrs():
            variable.set_auto_mask(False)
        return variable[...]

    if re.match(rb"CDF[\x01\x02]", content) and len(content) < 2**16:
        from scipy.io import netcdf_file

        # netCDF4 reads ahead, and refuses a small classic file that has no slack after it. The
        # slack would hide a truncation, so SciPy reads the file first.
        netcdf_file(io.BytesIO(content)).close()
        content += bytes(2**13)
    root = stack.enter_context(netCDF4.Dataset("contents", memory=content))
    return {
        f"{group.path}/{key}".lstrip("/"): Stored(
            item.shape, np.dtype(item.dtype), partial(read, item), item.dimensions
        )
        for group in (root, *root.groups.values())
        for key, item in group.variables.items()
    }


def _matlab_5(content: bytes, name: str, stack: ExitStack) -> Arrays:
    from scipy.io import loadmat, whosmat

    def read(key: str) -> Any:
        return loadmat(io.BytesIO(content), variable_names=[key])[key]

    small = {"logical": "uint8", "sparse": "uint8"}
    return {
        key: Stored(shape, np.dtype(small.get(kind, kind)), partial(read, key))
        for key, shape, kind in whosmat(io.BytesIO(content))
        if _MATLAB_NUMBERS.fullmatch(kind)
    }


def _matlab_73(content: bytes, name: str, stack: ExitStack) -> Arrays:
    import h5py
    from scipy.sparse import csc_array

    def read_sparse(item: Any, shape: tuple[int, ...]) -> Any:
        check_size(sum(part.nbytes for part in item.values()), name)
        matrix = csc_array((item["data"][:], item["ir"][:], item["jc"][:]), shape=shape)
        matrix.check_format()
        return matrix

    arrays = {}
    for key, item in stack.enter_context(h5py.File(io.BytesIO(content))).items():
        kind = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode()
        if "MATLAB_sparse" in item.attrs:
            shape = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
            arrays[key] = Stored(shape, np.dtype(np.uint8), partial(read_sparse, item, shape))
        elif isinstance(item, h5py.Dataset) and _MATLAB_NUMBERS.fullmatch(kind):
            arrays[key] = Stored.in_hdf5(item, transposed=True)  # MATLAB stores columns first
    return arrays


def is_matlab(content: bytes) -> bool:
    """Tell whether these are the contents of a .mat file."""
    return re.match(rb"MATLAB \d\.\d MAT-file", content) is not None


_REFUSED = [
    (rb"\x80[\x02-\x05]", f"is a pickle. {NO_PICKLES}"),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "is compressed, but not with gzip. Unpack it first."),
    (rb"\xd0\xcf\x11\xe0", "is an Excel workbook. Save it as CSV."),
]
_READERS = [
    (rb"\x93NUMPY", _npy),
    (rb"PK[\x03\x05]", _npz),
    (rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]", _idx),
    (rb"CDF[\x01\x02\x05]|\x89HDF", _netcdf),
    (rb"MATLAB 5\.0 MAT-file", _matlab_5),
    (rb"MATLAB 7\.3 MAT-file", _matlab_73),
]
