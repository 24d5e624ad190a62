"""Nested state, saved bit for bit and without pickle.

The file has two byte variables, whatever the number of leaves: `arrays` holds the arrays end to
end, and `tree` is JSON in which every node is a pair of a type and its content. Equal arrays may
share their bytes.
"""

import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.io.disk import damaged, make_parents
from logz.io.files import PathLike, checked, create
from logz.io.paths import resolved
from logz.numerics.device import DeviceArray

_ARRAY_KINDS = "biufcU"  # never objects, whose bytes are pointers
_SHARED, _LARGE = 2**14, 2**22  # bytes


def save_state(state: dict[str, Any], path: PathLike, kind: str) -> None:
    """Write a tree of dicts, lists, arrays and scalars atomically, replacing any file there."""
    arrays = _Bytes()
    tree = np.frombuffer(json.dumps(_encode(state, arrays, "state")).encode(), np.uint8)
    contents = {
        "tree": ([tree], "structure of the state, as JSON"),
        "arrays": (arrays.pieces, "bytes of the state's arrays"),
    }
    make_parents(path := resolved(path))
    with create(path, kind, {}) as file:
        for name, (pieces, long_name) in contents.items():
            file.createDimension(f"{name}_byte", sum(map(len, pieces)))
            variable, start = file.createVariable(name, "u1", (f"{name}_byte",)), 0
            variable.long_name = long_name
            for piece in filter(len, pieces):
                variable[start : (start := start + len(piece))] = np.frombuffer(piece, np.uint8)


def load_state(path: PathLike, kind: str, without: str = "") -> dict[str, Any]:
    """Verify and read what `save_state` wrote. The entry `without` is None instead."""
    with checked(path := resolved(path), kind, internal=True) as file:
        try:
            tree, arrays = json.loads(file["tree"][:].tobytes()), file["arrays"]
            if without:
                tree[1][without] = ["plain", None]
            return _decode(tree, arrays if arrays.size > 16 * _LARGE else arrays[:])
        except (IndexError, TypeError, ValueError, struct.error) as error:
            raise damaged(path, f"it holds no valid state ({error})") from error


class _Bytes:
    """Arrays end to end. Small ones are joined, for few writes, and large ones are never copied."""

    def __init__(self) -> None:
        self.pieces: list[Any] = [bytearray()]
        self.size = 0
        self._seen: dict[int, tuple[int, np.ndarray]] = {}  # by checksum: the start and the bytes

    def add(self, array: Any) -> int:
        """Return where an array's bytes start, after appending them if they are new."""
        if array.nbytes >= _SHARED:  # a run holds the same model in several roles
            content = np.ravel(array).view(np.uint8)
            start, same = self._seen.setdefault(zlib.crc32(content.data), (self.size, content))
            if same is not content and np.array_equal(same, content):
                return start
            if array.ndim > 2 and array[0].nbytes >= _SHARED:  # perhaps a stack of models
                for n, part in enumerate(content.reshape(len(array), -1)):
                    self._seen.setdefault(zlib.crc32(part.data), (self.size + n * len(part), part))
        if array.nbytes < _LARGE:
            self.pieces[-1] += array.tobytes()
        else:
            self.pieces += [content, bytearray()]
        self.size += array.nbytes
        return self.size - array.nbytes


def _encode(node: Any, arrays: _Bytes, where: str) -> list[Any]:
    """Describe a node in JSON's terms, and append its arrays to `arrays`."""
    match node:
        case None | bool() | str():
            return ["plain", node]
        case np.ndarray() | np.generic() if node.dtype.kind in _ARRAY_KINDS:
            place = [node.dtype.str, node.shape, arrays.add(node)]
            return ["array" if isinstance(node, np.ndarray) else "scalar", place]
        case DeviceArray():
            return _encode(np.asarray(node), arrays, where)
        case int():
            return ["int", hex(node)]
        case float():
            return ["float", struct.pack(">d", node).hex()]
        case list() | tuple():
            items = [_encode(item, arrays, f"{where}[{index}]") for index, item in enumerate(node)]
            return ["list" if isinstance(node, list) else "tuple", items]
        case dict() if all(isinstance(key, str) for key in node):
            return ["dict", {key: _encode(node[key], arrays, f"{where}[{key!r}]") for key in node}]
    raise InputError(
        f"Cannot save {where}, a {type(node).__name__}. Use dicts with string keys, lists, "
        "numeric arrays, numbers, strings and None."
    )


def _decode(node: list[Any], arrays: Any) -> Any:
    """Rebuild what `_encode` described."""
    match node:
        case ["plain", value]:
            return value
        case ["array" | "scalar" as form, [dtype, shape, start]] if (
            np.dtype(dtype).kind in _ARRAY_KINDS
        ):
            count = math.prod(shape)
            content = arrays[start : start + count * np.dtype(dtype).itemsize]
            array = np.frombuffer(content, dtype, count).reshape(shape).copy()
            return array if form == "array" else array[()]
        case ["int", digits]:
            return int(digits, 16)
        case ["float", digits]:
            return struct.unpack(">d", bytes.fromhex(digits))[0]
        case ["list", items]:
            return [_decode(item, arrays) for item in items]
        case ["tuple", items]:
            return tuple(_decode(item, arrays) for item in items)
        case ["dict", dict(items)]:
            return {key: _decode(item, arrays) for key, item in items.items()}
    raise ValueError(f"unknown node {node!r:.40}")
