"""Open a run lazily, whatever its writer is doing.

No file stays open between reads. Each read checks that the file is still the one that was verified,
and looks for the rows again if a writer has moved them.
"""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from logz.diagnostics import InputError, StoreError, worded
from logz.io.disk import damaged, is_sealed
from logz.io.files import PathLike, is_logz_file, open_netcdf, plain
from logz.io.paths import resolved
from logz.io.store.folder import (
    CHECKPOINT,
    RUN,
    Checkpoint,
    Contents,
    Piece,
    identity,
    scan,
    segment_files,
)
from logz.io.store.layout import Layout

_BLOCK_BYTES = 2**22


def open_run(path: PathLike, *, recover: bool = False) -> xr.Dataset:
    """Open a finished, running or killed run, up to its last checkpoint.

    Every file is checked against its checksum at once. Values are loaded when they are used, and
    only the steps asked for. A writer is never disturbed, and the result does not change when the
    run goes on: open it again to see more. A file that another program has saved again is read
    whole.

    Parameters
    ----------
    path : str or path-like
        The folder of a run, or its ``run.nc``.
    recover : bool, default False
        If a file in the folder is damaged, return the steps that precede it, with the file named
        in the attribute ``damage``. Nothing on disk is changed.

    Returns
    -------
    xarray.Dataset
        The run. Its attribute ``status`` is ``"finished"`` or ``"unfinished"``.

    Raises
    ------
    InputError
        If there is no run at `path`, or its format is newer than this version of logz.
    StoreError
        If a file is truncated, corrupt or missing. The message names it.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"open_run needs the path of a run, not {type(path).__name__}.")
    path = resolved(path)
    if path.is_dir():
        contents = scan(path, recover)
        log = _Log(contents, path, contents.checkpoint)
    else:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        contents = Contents()
        contents.add_run(path)
        kind = contents.summary.attrs.get("logz_kind")
        if kind == "segment" or (kind != "run" and "step" not in contents.layout.sizes):
            raise InputError(f"{path} is a logz {kind} file. Give a run's folder or its {RUN}.")
        if not is_sealed(path):  # saved again by another program, in any encoding
            # Not lazily: netCDF-C crashes if a file with strings is opened again while it is open.
            with open_netcdf(path) as run:
                run.load()
            run.attrs = {"status": "finished"} | plain(run.attrs)
            return run
        contents.finished = contents.summary.attrs.get("status") != "unfinished"
        log = _Log(contents, path.parent, _checkpoint_beside(path))
    return xr.open_dataset(path, engine=_Backend, log=log)


def unfinished_run(path: PathLike) -> xr.Dataset | None:
    """Open `path` if it is the folder of an unfinished run, and say which its best model is.

    Any ``model.nc`` there is from before the run was extended.
    """
    folder = resolved(path)
    if not (segment_files(folder) and (folder / CHECKPOINT).exists()):
        return None
    run = open_run(folder)
    if run.attrs["status"] == "finished" or "best_step" not in run:
        return None
    step, last = run["best_step"].item(), run["step"][-1].item()
    model = f"the {run.attrs['best_model']} model of update {step:,}"
    warnings.warn(
        f"The run in {path} is unfinished: it is still running, or was killed. Its last checkpoint "
        f"is at update {last:,}. This uses its best model so far, which is "
        f"{model if step else 'the untrained model of update 0'}. If it was killed, go on with "
        f"{worded('resume=True', 'logz train --resume')}.",
        stacklevel=3,
    )
    return run


def run_at(path: PathLike) -> xr.Dataset | None:
    """Open `path` if it is a run that recommends a model, whether or not it has finished."""
    if (run := unfinished_run(path)) is not None:
        return run
    return (
        open_run(path) if is_logz_file(path) == "run" or (resolved(path) / RUN).exists() else None
    )


@contextmanager
def open_piece(piece: Piece) -> Iterator[h5py.File]:
    """Open a file that must not have changed. h5py does so far quicker than netCDF4."""
    with open(piece.path, "rb") as raw:
        if identity(os.fstat(raw.fileno())) != piece.identity:
            raise damaged(piece.path, "it has changed since it was verified")
        with h5py.File(raw, "r") as file:
            yield file


def block_rows(layout: Layout, name: str) -> int:
    """Return how many rows of a variable to hold in memory at a time."""
    return max(_BLOCK_BYTES // (8 * math.prod(layout.shape(name)[1:]) or 1), 1)


def read_rows(file: h5py.File, layout: Layout, name: str, start: int, stop: int) -> np.ndarray:
    """Read a range of a file's own rows, padded to the layout of the whole run."""
    return layout.padded(name, stop - start, file[name][start:stop] if name in file else None)


def _checkpoint_beside(path: Path) -> Checkpoint | None:
    """Find the run that a file belongs to, so that its rows can be followed when it is extended."""
    if path.name != RUN or not (path.parent / CHECKPOINT).exists():
        return None
    try:
        return Checkpoint.load(path.parent)[0]
    except (InputError, StoreError):
        return None


class _Log:
    """The rows that a run had when it was opened, wherever they are now."""

    def __init__(self, contents: Contents, folder: Path, checkpoint: Checkpoint | None) -> None:
        self.contents, self.pieces = contents, contents.pieces
        self.folder, self.run_id = folder, checkpoint and checkpoint.run_id
        self.layout, self.summary = contents.layout.beside(contents.summary)

    def read(self, name: str, key: tuple[Any, ...]) -> np.ndarray:
        """Read with an integer, a slice or an array of indices for each dimension."""
        shape = self.layout.shape(name)
        indices = [np.arange(size)[part] for size, part in zip(shape, key, strict=True)]
        while True:
            try:
                values = self._gather(name, *map(np.atleast_1d, indices))
                return values.reshape([index.size for index in indices if index.ndim])
            except OSError as error:
                self._follow(error)

    def _gather(self, name: str, rows: np.ndarray, *others: np.ndarray) -> np.ndarray:
        """Collect rows from the files that hold them, a block at a time."""
        field, size = self.layout.fields[name], block_rows(self.layout, name)
        values = np.empty([len(index) for index in (rows, *others)], field.dtype)
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        for piece in self.pieces:
            held = piece.rows.get(field.dims[0], range(0))
            first, end = np.searchsorted(rows, [held.start, held.stop])
            if first == end:
                continue
            with open_piece(piece) as file:
                while first < end:
                    last = min(np.searchsorted(rows, rows[first] + size), end)
                    local = rows[first:last] - held.start
                    block = read_rows(file, self.layout, name, local[0], local[-1] + 1)
                    for axis, index in enumerate((local - local[0], *others)):
                        if not np.array_equal(index, np.arange(block.shape[axis])):
                            block = block.take(index, axis)
                    values[order[first:last]] = block
                    first = last
        return values

    def _follow(self, error: OSError) -> None:
        """Find the rows again after a writer has consolidated them."""
        if self.run_id and (self.folder / CHECKPOINT).exists():
            now = scan(self.folder, recover=self.contents.damage is not None)
            same_run = now.checkpoint and now.checkpoint.run_id == self.run_id
            whole = all(now.layout.sizes.get(d, 0) >= n for d, n in self.layout.lengths.items())
            if same_run and whole and now.pieces != self.pieces:
                self.pieces = now.pieces
                return
        raise StoreError(
            f"The run in {self.folder} was removed or replaced after it was opened. Open it again."
        ) from error


class _Array(BackendArray):
    """One variable of a log, as xarray's lazy indexing wants it."""

    def __init__(self, log: _Log, name: str) -> None:
        self.log, self.name = log, name
        self.shape, self.dtype = log.layout.shape(name), log.layout.fields[name].dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        read = partial(self.log.read, self.name)
        if not isinstance(key, indexing.VectorizedIndexer):
            return read(key.tuple)
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, read)


class _Backend(BackendEntrypoint):
    """Hands a log to xarray, which adds caching and copy-on-write."""

    def open_dataset(  # type: ignore[override]
        self, filename_or_obj: Any, *, drop_variables: Any = None, log: _Log
    ) -> xr.Dataset:
        """Wrap the log's variables without reading them."""
        arrays = {
            name: indexing.LazilyIndexedArray(_Array(log, name)) for name in log.layout.fields
        }
        status = "finished" if log.contents.finished else "unfinished"
        run = log.layout.dataset(arrays, log.summary, status)
        run.attrs |= log.contents.versions
        if log.contents.damage:
            run.attrs["damage"] = log.contents.damage
        return run
