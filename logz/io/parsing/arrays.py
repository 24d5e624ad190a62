"""Recognise a binary file (npy, npz, HDF5, netCDF, MATLAB, IDX, safetensors), and list it."""

import io
import json
import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import IO, Any

import numpy as np

from logz.io.parsing import hdf5
from logz.io.parsing.contents import peek
from logz.io.parsing.stored import OPAQUE, Arrays, Stored, blame_file, read_array
from logz.io.parsing.unread import refuse_archive, refuse_format
from logz.rows import check_size

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_HEAD = 4200  # bytes that tell a format: HDF5 may begin after a user block of up to 4,096


@contextmanager
def open_arrays(content: bytes | IO[bytes], name: str) -> Iterator[Arrays | None]:
    """Give the arrays in the contents of the file `name`, or None if it may be text."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    head = peek(file, _HEAD)
    reader = next((each for magic, each in _READERS if re.match(magic, head, re.DOTALL)), None)
    if reader is None:
        refuse_format(head, name)
    with ExitStack() as stack:
        with blame_file(name):
            arrays = reader(file, name, stack) if reader else None
        yield arrays


def _stored_npy(open_stream: Callable[[], AbstractContextManager[IO[bytes]]]) -> Stored:
    npy = np.lib.format
    with open_stream() as stream:
        short = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)

    def read() -> np.ndarray:
        with open_stream() as stream:
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)

    return Stored(shape, dtype, read)


def _npy(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    return Arrays("npy", {"": _stored_npy(lambda: nullcontext(file))})


def _npz(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    archive = stack.enter_context(zipfile.ZipFile(file))
    refuse_archive(archive.namelist(), name)
    arrays = Arrays("npz")
    for member in archive.namelist():
        if member.endswith(".npy"):
            arrays[member.removesuffix(".npy")] = _stored_npy(partial(archive.open, member))
    if not {"format", "shape", "data"} <= arrays.keys():
        return arrays

    def read_sparse() -> Any:
        from scipy.sparse import load_npz

        file.seek(0)
        return load_npz(file)

    check_size(sum(member.file_size for member in archive.infolist()), name)
    shape = tuple(read_array(arrays["shape"], name).tolist())
    return Arrays("npz", {"": Stored(shape, np.dtype(np.uint8), read_sparse)})


def _idx(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    content = file.read()
    dtype, rank = np.dtype(_IDX_TYPES[content[2]]), content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    values = np.frombuffer(content, dtype, offset=4 + 4 * rank)
    if len(values) != math.prod(shape):
        raise ValueError(f"its header gives the shape {shape}, but {len(values)} values follow.")
    return Arrays("IDX", {"": Stored(shape, dtype, values.reshape(shape).copy)})


def _matlab_5(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    from scipy.io import loadmat, whosmat

    def read(key: str) -> Any:
        return loadmat(file, variable_names=[key])[key]

    types = {"logical": "uint8", "sparse": "uint8", "char": "U"}
    arrays = Arrays("MATLAB")
    for key, shape, kind in whosmat(file):
        dtype = types.get(kind, kind if hdf5.MATLAB_NUMBERS.fullmatch(kind) else OPAQUE)
        arrays[key] = Stored(shape, np.dtype(dtype), partial(read, key))
    return arrays


def _safetensors(file: IO[bytes], name: str, stack: ExitStack) -> Arrays:
    from safetensors import deserialize

    @cache
    def tensors() -> dict[str, Any]:
        file.seek(0)
        return dict(deserialize(file.read()))

    def read(key: str, dtype: np.dtype) -> np.ndarray:
        tensor = tensors()[key]
        if tensor["dtype"] == "BF16":  # NumPy lacks it: it is the upper half of a float32
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view(dtype)
        else:
            values = np.frombuffer(tensor["data"], dtype)
        return values.reshape(tensor["shape"])

    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    arrays = Arrays("safetensors", attrs=header.pop("__metadata__", None) or {})
    for key, about in header.items():
        kind = {"BF16": "F32", "BOOL": "B8"}.get(about["dtype"], about["dtype"])
        known = re.fullmatch(r"([BFIU])(8|16|32|64)", kind)
        dtype = np.dtype(f"<{known[1].lower()}{int(known[2]) // 8}") if known else OPAQUE
        arrays[key] = Stored(tuple(about["shape"]), dtype, partial(read, key, dtype))
    return arrays


_READERS = [
    (rb"\x93NUMPY", _npy),
    (rb"PK[\x03\x05]", _npz),
    (rb'.{4}\0{4}\{\s*["}]', _safetensors),
    (rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]", _idx),
    (rb"CDF[\x01\x02\x05]", hdf5.read_netcdf),
    (rb"MATLAB 5\.0 MAT-file", _matlab_5),
    (rb"MATLAB 7\.3 MAT-file", hdf5.read_matlab_73),
    (rb"(|.{512}|.{1024}|.{2048}|.{4096})\x89HDF", hdf5.read_hdf5),
]
