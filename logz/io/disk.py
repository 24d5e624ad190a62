"""Atomic writes, whole-file checksums and the writer's lock: all that depends on the system.

HDF5's own checksums miss its chunk indexes and heaps, where damage is read as fill values or
crashes the library. So a CRC-32 of the whole file follows HDF5's last byte, where other readers
ignore it, and is checked before HDF5 sees the file.
"""

import errno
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

from logz.diagnostics import InputError, StoreError

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SEAL_MARK = b"\nlogz-crc32:"
_SEAL_BYTES = len(_SEAL_MARK) + 8


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to fill, which is then sealed, synced and renamed to `path`."""
    if os.sep == "/" and "\\" in str(path.absolute()):  # netCDF would read it as a separator
        raise InputError(f"netCDF cannot write to a path with a backslash: {path}")
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # netCDF calls every failure to create "permission denied"; get the real cause first.
        temporary.write_bytes(bytes(512))
        yield temporary
        with open(temporary, "r+b") as file:
            file.write(_seal(file, temporary.stat().st_size))
            file.flush()
            os.fsync(file.fileno())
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


def unwritable(path: Path, error: Exception) -> StoreError:
    """Explain a failed write."""
    reason = getattr(error, "strerror", None) or error
    advice = "Choose a place that can be written"
    if isinstance(error, RuntimeError) or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EFBIG):
        advice = "The disk is full, or a quota or file-size limit was reached: make room"
        with suppress(OSError):
            reason = f"{reason}; {shutil.disk_usage(path.parent).free / 1e6:,.0f} MB free"
    return StoreError(f"Cannot write {path} ({reason}). {advice}. What was saved before is intact.")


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


def lock(path: Path) -> BinaryIO:
    """Take a lock that lasts until the returned file is closed, or the process dies."""
    file = open(path, "ab")  # noqa: SIM115
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        raise InputError(
            f"Another writer is using {path.parent}. Wait for it, or choose another folder."
        ) from None
    return file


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
            os.fsync(folder)
        finally:
            os.close(folder)
