"""The one writer of a folder."""

import errno
import io
import os
import sys
import weakref
from pathlib import Path

from logz.diagnostics import InputError, StoreError
from logz.io.paths import check_for_netcdf, try_writing, unwritable

LOCK = ".lock"

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl


class FolderLock:
    """Makes a folder if need be, and holds it until it is closed or the process dies."""

    def __init__(self, folder: Path) -> None:
        check_for_netcdf(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try_writing(folder)
            self._folder, self._identity = folder, folder.stat()
            self._file = _locked(folder / LOCK)
        except OSError as error:
            raise unwritable(folder, error) from error
        _held.add(self._file)

    def folder(self) -> Path:
        """Return the folder to write in, unless its name has since been lost or given away."""
        if self._file.closed:
            raise InputError(f"The writer of {self._folder} is closed.")
        if not (self._folder.is_dir() and os.path.samestat(self._folder.stat(), self._identity)):
            raise StoreError(
                f"{self._folder} was moved, renamed or removed while it was being written. A moved "
                "folder is whole up to its last checkpoint: resume it under its new name."
            )
        return self._folder

    def close(self) -> None:
        """Release the lock."""
        if not self._file.closed and sys.platform != "win32":
            fcntl.flock(self._file, fcntl.LOCK_UN)  # a child forked just now may still share it
        self._file.close()


def _locked(path: Path) -> io.FileIO:
    file = io.FileIO(path, "a")
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        raise InputError(
            f"Another writer is using {path.parent}. Wait for it, or choose another folder."
        ) from None
    return file


def _disown() -> None:
    """Close a forked child's copies, or a data loader would keep the lock of a dead writer."""
    for file in _held:
        file.close()


_held: weakref.WeakSet[io.FileIO] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
