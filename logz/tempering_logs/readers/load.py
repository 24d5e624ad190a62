"""Open another program's tempering log, from a file or from memory. Nothing is unpickled."""

import os
from collections.abc import Mapping
from typing import IO

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import Code, InputError
from logz.io.parsing.arrays import open_arrays
from logz.io.parsing.contents import line_blocks, open_contents
from logz.io.parsing.table_layout import Known
from logz.io.parsing.tables import parse_blocks
from logz.rows.memory import check_size, extended
from logz.tempering_logs.readers.arrays import read_arrays
from logz.tempering_logs.readers.ladder import check_rung_count
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog
from logz.tempering_logs.readers.tables import needed_columns, read_frame

_BLOCK = 2**22  # characters of a table that are parsed at a time
_NAMELESS = (
    "has no betas. Give named arrays, as numpy.savez(path, energy=..., beta=...) saves them; "
    "log-likelihoods go under the name log_likelihood"
)


def read_chain_log(source: object, options: Options) -> ChainLog:
    """Read a log in any form, check its ladder as a whole, and note what was left out."""
    log = _read(source, options)
    check_rung_count(len(log.rungs))
    for number, rung in enumerate(log.rungs):
        if rung.first_step() < np.inf:
            continue
        if number in (0, len(log.rungs) - 1):
            raise InputError(
                f"rung {rung}, at the end of the ladder, has no samples, so its log Z is unknown. "
                "Remove it from the log to get the ratio of the rest"
            )
        log.warnings.append(Code.EMPTY_RUNG(f"rung {rung} has no samples, and is bridged over"))
    if log.skipped:
        log.warnings.append(
            Code.SKIPPED(f"{log.skipped} samples were NaN or blank, and are left out")
        )
    return log


def _read(log: object, options: Options) -> ChainLog:
    if isinstance(log, str | os.PathLike):
        return _read_file(os.fspath(log), options)
    if isinstance(log, pd.DataFrame):
        return read_frame(log, options)
    if isinstance(log, xr.DataArray):
        if log.name is None:
            raise InputError("name the DataArray 'energy' or 'log_likelihood', with its rename()")
        log = log.to_dataset()
    if isinstance(log, np.ndarray) and log.dtype.names:
        log = {name: log[name] for name in log.dtype.names}
    if isinstance(log, Mapping):
        return read_arrays(log, options)
    if isinstance(log, np.ndarray):
        raise InputError(f"a bare array {_NAMELESS}")
    raise InputError(
        "a log is a path, a DataFrame, a Dataset or a mapping of names to arrays, "
        f"not {type(log).__name__}"
    )


def _read_file(path: str, options: Options) -> ChainLog:
    """Tell the format by the contents. No lock is taken from a running sampler."""
    with open_contents(path) as file, open_arrays(file, path) as arrays:
        if arrays is None:
            return _read_text(file, path, options)
        if "" in arrays:
            raise InputError(f"{path} is a bare array, which {_NAMELESS}")
        return read_arrays(arrays, options)


def _read_text(file: IO[bytes], name: str, options: Options) -> ChainLog:
    """Read a table a block at a time, so that only its numbers are ever held whole."""
    columns: dict[int, np.ndarray] = {}
    # A row's line is its own number plus an offset, which is noted only where it changes.
    starts, offsets, count = [], [], 0
    for table in parse_blocks(line_blocks(file, name, _BLOCK), name, Known(is_log=True)):
        names = list(table.frame.columns)
        columns = columns or {place: np.empty(0, int) for place in needed_columns(names, options)}
        for place, column in columns.items():
            columns[place] = extended(column, table.frame.iloc[:, place].to_numpy(), name)
        offset = table.lines - np.arange(count, count + len(table.lines))
        changes = np.flatnonzero(np.diff(offset, prepend=-1))
        starts.append(count + changes)
        offsets.append(offset[changes])
        count += len(offset)
        check_size(8 * count * len(columns), name)

    def where(row: int) -> str:
        run = np.concatenate(starts).searchsorted(row, "right") - 1
        return f"line {row + np.concatenate(offsets)[run]} of {name}"

    series = {n: pd.Series(each, dtype=each.dtype, copy=False) for n, each in columns.items()}
    frame = pd.DataFrame(series, copy=False)
    frame.columns = pd.Index([names[place] for place in columns])
    return read_frame(frame, options, where)
