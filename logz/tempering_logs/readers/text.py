"""Read a log from a text file a block at a time, so that only its numbers are ever held whole."""

from typing import IO

import numpy as np
import pandas as pd

from logz.io.parsing.contents import line_blocks
from logz.io.parsing.tables import parse_blocks
from logz.rows import check_size
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog
from logz.tempering_logs.readers.tables import needed_columns, read_frame

_BLOCK = 2**22  # characters


def read_text(file: IO[bytes], name: str, options: Options) -> ChainLog:
    """Read the table in an open file."""
    columns: dict[int, np.ndarray] = {}
    # A row's line is its own number plus an offset, which is noted only where it changes.
    starts, offsets, count = [], [], 0
    for table in parse_blocks(line_blocks(file, name, _BLOCK), name, needs_header=True):
        names = list(table.frame.columns)
        columns = columns or {place: np.empty(0, int) for place in needed_columns(names, options)}
        for place, column in columns.items():
            columns[place] = _extended(column, table.frame.iloc[:, place].to_numpy())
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


def _extended(column: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Append in place. Joining all the blocks at the end would hold the column twice."""
    column = column.astype(np.result_type(column, block), copy=False)
    column.resize(len(column) + len(block), refcheck=False)
    column[-len(block) :] = block
    return column
