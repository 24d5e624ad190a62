"""The bytes or lines of someone's file: decompressed, decoded and within the limits."""

import codecs
import gzip
import io
import os
import zlib
from pathlib import Path
from typing import BinaryIO

from logz.diagnostics import InputError
from logz.rows import MAX_BYTES, MAX_LINES


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Return a file's contents, decompressed if it is gzipped, whatever its name."""
    try:
        with Path(path).expanduser().open("rb") as file:
            _check_length(os.fstat(file.fileno()).st_size, path)
            content = _read_within_limit(file, path)
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(content)) as stream:
                # Seeking measures the contents without keeping them.
                _check_length(stream.seek(MAX_BYTES + 1), path)
                stream.seek(0)
                content = stream.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged or incomplete gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return content


def _read_within_limit(file: BinaryIO, path: str | os.PathLike[str]) -> bytes:
    """Read in blocks: a pipe has no size, and `read(limit)` would reserve the whole limit."""
    content = io.BytesIO()
    while block := file.read(2**20):
        _check_length(content.tell() + len(block), path)
        content.write(block)
    return content.getvalue()


def _check_length(length: int, path: str | os.PathLike[str]) -> None:
    if length > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES / 2**30:g} GiB for a file, once "
            "decompressed. Use a part of it."
        )


def decode_lines(content: bytes, name: str) -> list[str]:
    """Return the lines of text in UTF-8, UTF-16 or Windows-1252, with any line ends."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    elif content[1:4:2] == b"\0\0" or content[0:4:2] == b"\0\0":
        text = content.decode("utf-16-le" if content[0] else "utf-16-be", "replace")
    else:
        try:
            text = content.decode("utf-8")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    if any(control in text for control in "\0\1\2\3\4"):
        raise InputError(f"{name} is not text: it is damaged, or in a format that is not read.")
    for old, new in ("\ufeff", ""), ("\r\n", "\n"), ("\r", "\n"), ("\N{MINUS SIGN}", "-"):
        text = text.replace(old, new)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines. Use a part of it.")
    return text.split("\n")
