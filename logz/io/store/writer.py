"""Write a run so that a crash at any moment loses nothing that was committed.

A commit writes an immutable segment and then replaces the checkpoint. Finishing copies the log into
``run.nc``, replaces the checkpoint, and only then removes the segments.
"""

import json
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import netCDF4
import xarray as xr

from logz.diagnostics import InputError, StoreError, worded
from logz.io.disk import leftovers, make_parents, sealed
from logz.io.files import NETCDF_LOCK, PathLike, create, dump
from logz.io.locks import LOCK, taking
from logz.io.paths import resolved
from logz.io.store.folder import (
    CHECKPOINT,
    MODELS,
    RUN,
    SEGMENTS,
    Checkpoint,
    Piece,
    scan,
    segment_files,
    segment_path,
)
from logz.io.store.layout import Layout
from logz.io.store.reader import block_rows, open_piece, read_rows

_OUTPUTS = (CHECKPOINT, RUN, *MODELS)


class RunWriter:
    """The one writer of a run folder. It holds a lock from its creation until it is closed."""

    def __init__(self, folder: PathLike, resume: bool = False) -> None:
        folder = resolved(folder)
        with taking(folder, "run", lambda: _refuse_to_overwrite(folder, resume)) as self._lock:
            self._checkpoint, self._layout = Checkpoint(secrets.token_hex(8)), Layout()
            if (self.folder / CHECKPOINT).exists():
                contents = scan(self.folder)  # find damage now, not after hours more of training
                assert contents.checkpoint is not None
                self._checkpoint, self._layout = contents.checkpoint, contents.layout
            self._tidy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the lock."""
        self._lock.close()

    @property
    def folder(self) -> Path:
        """Where to write. It raises once the writer is closed, or if the folder has been moved."""
        return self._lock.folder()

    @property
    def state(self) -> dict[str, Any] | None:
        """The last committed state, read from disk, or None before the first commit."""
        if not self._checkpoint.commits:
            return None
        return Checkpoint.load(self.folder, with_state=True)[2]

    def commit(
        self, segment: xr.Dataset, summary: xr.Dataset, state: dict[str, Any] | None
    ) -> None:
        """Append a segment, and record the summary and the state that go with its end."""
        added = Layout.of(segment)
        layout = self._layout.then(added)
        layout.beside(summary)  # a clash must show now, not when the run is opened
        checkpoint = replace(self._checkpoint, commits=self._checkpoint.commits + 1)
        place = {
            "segment_of": checkpoint.run_id,
            "segment_starts": json.dumps(self._layout.lengths),
        }
        path = segment_path(self.folder, checkpoint.commits)
        make_parents(path)
        with create(path, "segment", summary.attrs | place) as file:
            _define(file, added)
            for name, field in added.fields.items():
                if field.cells:
                    file[name][:] = segment.variables[name].values
        try:
            checkpoint.save(self.folder, summary, state)
        except (InputError, StoreError):
            path.unlink(missing_ok=True)
            raise
        self._checkpoint, self._layout = checkpoint, layout

    def finish(self, summary: xr.Dataset) -> None:
        """Consolidate the log and the summary into ``run.nc``, and remove the segments."""
        if not self._checkpoint.commits:
            self.commit(xr.Dataset(), summary, None)
        contents = scan(self.folder)
        _consolidate(self.folder / RUN, contents.pieces, *contents.layout.beside(summary))
        checkpoint = replace(
            self._checkpoint,
            consolidated=self._checkpoint.commits,
            consolidated_rows=contents.layout.lengths,
        )
        checkpoint.save(self.folder, summary, self.state)
        self._checkpoint = checkpoint
        self._tidy()

    def _tidy(self) -> None:
        """Remove what the checkpoint does not count: spent segments and a crash's leftovers."""
        counted = range(self._checkpoint.consolidated + 1, self._checkpoint.commits + 1)
        junk = [
            path for number, path in segment_files(self.folder).items() if number not in counted
        ]
        for pattern in (*_OUTPUTS, f"{SEGMENTS}/*.nc"):
            junk += leftovers(self.folder, pattern)
        for path in junk:
            with suppress(OSError):  # on Windows a reader may have it open; the next tidy gets it
                path.unlink()
        with suppress(OSError):
            (self.folder / SEGMENTS).rmdir()


def _refuse_to_overwrite(folder: Path, resume: bool) -> None:
    """Raise unless the folder is free, or holds a run that is to be resumed."""
    segments = segment_files(folder)
    found = [folder / name for name in _OUTPUTS if (folder / name).exists()]
    found += segments.values()
    if (folder / CHECKPOINT).exists():
        if not resume:
            go_on = worded("Resume it", "Give --resume to go on with it")
            raise InputError(f"{folder} already holds a run. {go_on}, or choose another folder.")
    elif found:
        ours = (folder / LOCK).exists() and found == [segments.get(1)]
        if not (resume and ours):  # killed before its first commit
            raise InputError(
                f"{found[0]} would be overwritten, and there is no {CHECKPOINT} to resume "
                "from. Move it, or choose another folder."
            )


def _define(file: netCDF4.Dataset, layout: Layout) -> None:
    """Declare all the variables before any is written, which spares netCDF a sync for each."""
    for dim, size in layout.sizes.items():
        if dim not in file.dimensions:
            file.createDimension(dim, size)
    for name, field in layout.fields.items():
        file.createVariable(name, field.dtype, field.dims).setncatts(field.attrs)
    file.set_auto_maskandscale(False)


def _consolidate(path: Path, pieces: list[Piece], layout: Layout, summary: xr.Dataset) -> None:
    """Copy the pieces into one file, a block at a time."""
    with sealed(path) as temporary:
        dump(summary.assign_attrs(status="finished"), temporary, "run")
        with NETCDF_LOCK, netCDF4.Dataset(temporary, "a") as target:
            target.set_fill_off()
            _define(target, layout)
            for piece in pieces:
                with open_piece(piece) as source:
                    for name, field in layout.fields.items():
                        rows = piece.rows.get(field.dims[0], range(0))
                        for start in range(0, len(rows), size := block_rows(layout, name)):
                            stop = min(start + size, len(rows))
                            block = read_rows(source, layout, name, start, stop)
                            if block.size:
                                target[name][rows.start + start : rows.start + stop] = block
