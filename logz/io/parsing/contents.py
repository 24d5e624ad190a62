"""The bytes or lines of someone's file: decompressed, decoded and within the limits."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from logz.diagnostics import InputError
from logz.rows import MAX_BYTES, MAX_LINES

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_CHUNK = 2**20  # bytes read at a time
_SPOOL = 2**26  # a longer pipe or gzip file is unpacked to disk, to spare memory


@contextmanager
def open_contents(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file for reading and seeking, unpacked if it is gzipped or alone in a zip."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(Path(path).expanduser().open("rb"))
            _check_length(os.fstat(file.fileno()).st_size, path)
            if not Path(path).expanduser().is_file():  # a pipe
                file = _copy(file, path, stack)
            if peek(file, 4) == b"PK\3\4":
                file = _unzipped(file, path, stack)
            if peek(file, 2) == b"\x1f\x8b":
                file = _copy(stack.enter_context(gzip.open(file)), path, stack)
        except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{path} is a damaged or incomplete gzip or zip file: {error}."
            ) from None
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:  # the last two: no such path can be
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {path}: {cause}.") from None
        file.seek(0)
        yield file


def peek(file: IO[bytes], count: int) -> bytes:
    """Return the first bytes of a file, and leave it at its start."""
    file.seek(0)
    head = file.read(count)
    file.seek(0)
    return head


def _unzipped(file: IO[bytes], path: str | os.PathLike[str], stack: ExitStack) -> IO[bytes]:
    """Return the only file in a zip archive; or the archive, if it has several or is npz."""
    try:
        archive = stack.enter_context(zipfile.ZipFile(file))
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return file  # the reader of npz files words the damage
    names = [each for each in archive.namelist() if not re.match("__MACOSX/|.*/$", each)]
    if len(names) != 1 or names[0].endswith((".npy", ".pkl")):
        return file
    _check_length(archive.getinfo(names[0]).file_size, path)
    return _copy(stack.enter_context(archive.open(names[0])), path, stack)


def _copy(source: Any, path: str | os.PathLike[str], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(SpooledTemporaryFile(_SPOOL))  # noqa: SIM115
    while chunk := source.read(_CHUNK):
        _check_length(copy.tell() + len(chunk), path)
        copy.write(chunk)
    copy.seek(0)
    return copy


def _check_length(length: int, path: str | os.PathLike[str]) -> None:
    if length > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES / 2**30:g} GiB for a file, once "
            "decompressed. Use a part of it."
        )


def line_blocks(file: IO[bytes], name: str, size: int = -1) -> Iterator[list[str]]:
    """Yield the lines of a text file, whole, about `size` characters at a time."""
    import chardet  # slow to import

    found = chardet.detect(peek(file, _CHUNK), include_encodings=_ENCODINGS)
    stream, count = io.TextIOWrapper(file, found["encoding"] or "utf-8", "replace"), 0
    try:
        while text := stream.read(size) + stream.readline():
            if "\0" in text:  # MMseqs2 ends each entry with one, after its last line
                text = re.sub(r"(?m)^\0(?!\0)", "", text)
            if any(control in text for control in "\0\1\2\3\4"):
                raise InputError(
                    f"{name} is not text: it is damaged, or in a format that is not read. "
                    "Save it as CSV or npz."
                )
            text = text.removesuffix("\n").replace("\ufeff", "")
            if (count := count + text.count("\n") + 1) > MAX_LINES:
                raise InputError(
                    f"{name} is over the limit of {MAX_LINES:,} lines. Use a part of it."
                )
            yield text.split("\n")
    finally:
        if not file.closed:
            stream.detach()  # the file is the caller's to close
