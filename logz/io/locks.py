"""The one writer of a folder."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from logz.diagnostics import InputError, StoreError
from logz.io.paths import check_for_netcdf, try_writing, unwritable

LOCK = ".lock"
_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP


class FolderLock:
    """Makes a folder if need be, and holds it until it is closed or the process dies."""

    def __init__(self, folder: Path) -> None:
        check_for_netcdf(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try_writing(folder)
            self._folder, self._identity = folder, folder.stat()
        except OSError as error:
            raise unwritable(folder, error) from error
        # Keeping the file also rules out a soft lock, which would outlive a killed writer.
        self._lock = FileLock(folder / LOCK, thread_local=False, preserve_lock_file=True)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another writer is using {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise unwritable(folder, error) from error
            raise StoreError(
                f"The file system of {folder} has no locks ({os.strerror(error.errno)}), so a "
                "second writer could damage the folder. Choose one on a local disk, or have the "
                "file system mounted with locks: on Lustre, that is the option flock."
            ) from error

    def folder(self) -> Path:
        """Return the folder to write in, unless its name has since been lost or given away."""
        if not self._lock.is_locked:
            raise InputError(f"The writer of {self._folder} is closed.")
        if not (self._folder.is_dir() and os.path.samestat(self._folder.stat(), self._identity)):
            raise StoreError(
                f"{self._folder} was moved, renamed or removed while it was being written. A moved "
                "folder is whole up to its last checkpoint: resume it under its new name."
            )
        return self._folder

    def close(self) -> None:
        """Release the lock."""
        self._lock.release()


@contextmanager
def taking(folder: Path, what: str, check: Callable[[], None]) -> Iterator[FolderLock]:
    """Lock the folder of a run or a sweep, unless `check` raises. Keep it unless the block does."""
    if os.path.isfile(folder):
        raise InputError(f"{folder} is a file. A {what} needs a folder.")
    if os.path.isdir(folder) and not os.path.exists(folder / LOCK):
        check()  # a refusal must not even leave a lock file
    lock = FolderLock(folder)
    try:
        check()
        yield lock
    except BaseException:
        lock.close()
        raise
