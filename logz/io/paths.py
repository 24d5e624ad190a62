"""A user's path, resolved once and checked before any work. Light, for the command line."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from logz.diagnostics import InputError, StoreError

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Return a path as the user wrote it, but for ``~``, which a shell may have left alone."""
    try:
        if "\0" not in (name := os.path.expanduser(path)):
            return Path(name)
    except TypeError:
        pass
    raise InputError(f"{path!r:.80} is not a path.")


def resolved(path: PathLike) -> Path:
    """Return the absolute path, free of ``~``, ``..`` and links.

    Python, xarray and netCDF each read those in their own way, and the working directory may
    change during a run.
    """
    return Path(os.path.realpath(expanded(path)))


def output_file(path: PathLike) -> Path:
    """Resolve the path of a file to write, and refuse it if it could not be written."""
    path = resolved(path)
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file. Choose another name.")
        try_writing(next(folder for folder in path.parents if folder.exists()))
    except OSError as error:
        raise unwritable(path, error) from error
    return path


def try_writing(folder: Path) -> None:
    """Raise the system's error unless a folder takes a new file. Permissions alone do not tell."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(b"\0")


def check_for_netcdf(path: Path) -> None:
    """Refuse a path that the netCDF library would misread, or could not encode."""
    name = str(path.absolute())
    if os.sep == "/" and "\\" in name:
        raise InputError(f"netCDF cannot use a path with a backslash: {path}. Rename it.")
    if (shown := name.encode(errors="replace").decode()) != name:
        raise InputError(f"netCDF cannot use a path that is not UTF-8: {shown}. Rename it.")


def unwritable(path: Path, error: Exception) -> StoreError:
    """Explain a failed write."""
    reason = getattr(error, "strerror", None) or error
    advice = "Choose a place that can be written"
    full = getattr(error, "errno", 0) in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    if full or isinstance(error, RuntimeError):  # netCDF gives no cause
        advice = "The disk is full, or a quota or file-size limit was reached: make room"
        with suppress(OSError):
            reason = f"{reason}; {shutil.disk_usage(path.parent).free / 1e6:,.0f} MB free"
    return StoreError(f"Cannot write {path} ({reason}). {advice}. What was saved before is intact.")
