"""Atomic writes, and whole-file checksums.

HDF5's own checksums miss its chunk indexes and heaps, where damage is read as fill values or
crashes the library. So a CRC-32 of the whole file follows HDF5's last byte, where other readers
ignore it, and is checked before HDF5 sees the file.
"""

import os
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from logz.diagnostics import StoreError
from logz.io.paths import check_for_netcdf, unwritable

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SEAL_MARK = b"\nlogz-crc32:"
_SEAL_BYTES = len(_SEAL_MARK) + 8
_NAME_KEPT = 50  # characters of a name, so that its temporary one is within 255 bytes


def leftovers(folder: Path, pattern: str) -> Iterator[Path]:
    """Yield the temporary files that killed writes left, of the files that match a glob pattern."""
    files = Path(pattern)
    return folder.glob(str(files.with_name(f".{files.name}.????????.tmp")))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to fill, which is then synced and renamed to a resolved `path`."""
    temporary = path.with_name(f".{path.name[:_NAME_KEPT]}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary
        with open(temporary, "r+b") as file:
            _sync(file.fileno())
        with suppress(OSError):  # a private file stays private
            shutil.copymode(path, temporary)
        _rename(temporary, path)
    except (OSError, RuntimeError) as error:
        if isinstance(error, StoreError):
            raise
        raise unwritable(path, error) from error
    finally:
        with suppress(OSError):
            os.truncate(temporary, 0)  # HDF5 keeps a file open if it could not close it
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def sealed(path: Path) -> Iterator[Path]:
    """Do as `atomic` does for a netCDF file, and add its checksum."""
    check_for_netcdf(path)
    with atomic(path) as temporary:
        # netCDF calls every failure to create "permission denied"; get the real cause first.
        temporary.write_bytes(bytes(512))
        yield temporary
        with open(temporary, "r+b") as file:
            file.write(_seal(file, temporary.stat().st_size))


def write_file(path: Path, content: bytes) -> None:
    """Write a resolved path, and any missing folders: all of `content`, or nothing.

    It takes bytes, since NumPy can lose the end of a real file to a full disk without an error.
    """
    make_parents(path)
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def make_parents(path: Path) -> None:
    """Make the folders that a file needs."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def damaged(path: Path, reason: object) -> StoreError:
    """Name a file that cannot be trusted."""
    return StoreError(f"{path} is damaged: {reason}.")


def verify(path: Path) -> bool:
    """Raise if a file is truncated or fails its checksum; return whether it has a checksum."""
    with open(path, "rb") as file:
        size, head = os.fstat(file.fileno()).st_size, file.read(52)
        file.seek(max(size - _SEAL_BYTES, 0))
        seal = file.read()
        if seal.startswith(_SEAL_MARK):
            if seal != _seal(file, size - _SEAL_BYTES):
                raise damaged(path, "its contents do not match its checksum")
            return True
    if head.startswith(HDF5_SIGNATURE) and size > 8:
        # The superblock says where HDF5 ends. Other programs stop there; we add the seal.
        offset = {0: 40, 1: 44}.get(head[8], 28)
        end = int.from_bytes(head[offset : offset + 8], "little")
        if size < max(end, len(head) + 1) or end < size <= end + _SEAL_BYTES:
            raise damaged(path, "it is truncated, or its end was overwritten")
    return False


def is_sealed(path: Path) -> bool:
    """Say whether a file ends with a checksum, right or wrong."""
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - _SEAL_BYTES, 0))
        return file.read().startswith(_SEAL_MARK)


def _seal(file: BinaryIO, size: int) -> bytes:
    """Compute the seal of a file's first `size` bytes, and leave the position after them."""
    file.seek(0)
    checksum = 0
    for start in range(0, size, 2**20):
        checksum = zlib.crc32(file.read(min(2**20, size - start)), checksum)
    return _SEAL_MARK + b"%08x" % checksum


def _rename(source: Path, target: Path) -> None:
    """Replace `target` in one step that outlasts a power cut."""
    if sys.platform == "win32":
        for _ in range(200):  # Windows refuses while a reader has the target open
            with suppress(PermissionError):
                return os.replace(source, target)
            time.sleep(0.05)
    os.replace(source, target)
    with suppress(OSError):  # not every file system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            _sync(folder)
        finally:
            os.close(folder)


def _sync(descriptor: int) -> None:
    """Wait until what was written is on the disk."""
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync leaves it in the drive's cache
        import fcntl

        with suppress(OSError):  # network shares do not offer it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
