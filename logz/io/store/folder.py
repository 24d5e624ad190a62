"""The files of a run folder, and which of them make up the run.

The checkpoint decides. The log is the rows of ``run.nc`` that it counts, then the segments that it
counts. Rows are only ever appended, so an older checkpoint still holds for a newer ``run.nc``.
"""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from logz.diagnostics import InputError, StoreError
from logz.io.disk import damaged
from logz.io.files import checked, open_netcdf, plain
from logz.io.migrations.checksums import with_checksum
from logz.io.state import load_state, save_state
from logz.io.store.layout import Field, Layout, in_log

CHECKPOINT, RUN, SEGMENTS, MODEL = "checkpoint.nc", "run.nc", "segments", "model.nc"
# The files of a finished run's models, and the prefix of each one's variables in its summary.
MODELS = {MODEL: "", "final.nc": "final_", "averaged.nc": "averaged_"}
SWEEP, PLAN = "sweep.nc", "plan.nc"  # in the folder of a sweep


def segment_path(folder: Path, number: int) -> Path:
    """Return the path of a segment. They count from 1."""
    return folder / SEGMENTS / f"{number:06d}.nc"


def segment_files(folder: Path) -> dict[int, Path]:
    """List the segments on disk, committed or not, in order."""
    paths = (folder / SEGMENTS).glob("*.nc")
    return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))


def identity(status: os.stat_result) -> tuple[int, int, int]:
    """Return what changes when a file is replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Checkpoint:
    """The record of which files belong to a run."""

    run_id: str
    commits: int = 0
    consolidated: int = 0  # the segments up to this one have moved into run.nc
    consolidated_rows: dict[str, int] = field(default_factory=dict)

    def save(self, folder: Path, summary: xr.Dataset, state: dict[str, Any] | None) -> None:
        """Replace the checkpoint: the one step at which a run changes."""
        content = {"store": vars(self), "summary": summary.to_dict("array"), "state": state}
        save_state(content, folder / CHECKPOINT, "checkpoint")

    @classmethod
    def load(
        cls, folder: Path, *, with_state: bool = False
    ) -> tuple["Checkpoint", xr.Dataset, dict[str, Any] | None]:
        """Read the checkpoint and its summary; and if asked its state, the bulk of the file."""
        content = load_state(folder / CHECKPOINT, "checkpoint", "" if with_state else "state")
        summary = with_checksum(xr.Dataset.from_dict(content["summary"]), folder / CHECKPOINT)
        return cls(**content["store"]), summary, content["state"]


@dataclass(frozen=True)
class Piece:
    """A verified file, and the rows of the log that it holds."""

    path: Path
    identity: tuple[int, int, int]
    rows: dict[str, range]


@dataclass
class Contents:
    """What a run held when it was scanned."""

    checkpoint: Checkpoint | None = None
    summary: xr.Dataset = field(default_factory=xr.Dataset)
    layout: Layout = field(default_factory=Layout)
    pieces: list[Piece] = field(default_factory=list)
    versions: dict[str, Any] = field(default_factory=dict)  # those of the newest piece
    finished: bool = False
    damage: str | None = None

    def add_run(self, path: Path) -> None:
        """Start from a consolidated file: what the checkpoint counts of it, or else all."""
        before = _identify(path)
        with checked(path, "run" if self.checkpoint else None) as file:
            layout, self.versions = _describe(file), _versions(file)
            if self.checkpoint:
                layout = _first_rows(layout, self.checkpoint.consolidated_rows, path)
            else:
                with open_netcdf(path) as dataset:
                    self.summary = dataset.drop_vars(layout.fields).load()
        self._append(path, before, layout)

    def add_segment(self, path: Path) -> None:
        """Append a segment, which must start where the log ends."""
        before = _identify(path)
        with checked(path, "segment", internal=True) as file:
            layout, attrs = _describe(file, self.layout), plain(file.__dict__)
            self.versions = _versions(file)
        run_id, starts = attrs.pop("segment_of"), json.loads(attrs.pop("segment_starts"))
        lengths = self.layout.lengths
        if not self.checkpoint:
            if all(starts.get(d, 0) + n <= lengths.get(d, 0) for d, n in layout.lengths.items()):
                return  # left over from a consolidation
            self.summary.attrs = attrs
        if starts != lengths or (self.checkpoint and run_id != self.checkpoint.run_id):
            raise damaged(path, "it does not follow the part of the run before it")
        self._append(path, before, layout)

    def _append(self, path: Path, before: tuple[int, int, int], layout: Layout) -> None:
        """Record a file that has been verified."""
        if _identify(path) != before:
            raise damaged(path, "it changed while it was being read")
        ends = self.layout.lengths
        rows = {d: range(ends.get(d, 0), ends.get(d, 0) + n) for d, n in layout.lengths.items()}
        self.pieces.append(Piece(path, before, rows))
        self.layout = self.layout.then(layout)


def scan(folder: Path, recover: bool = False) -> Contents:
    """Verify a run's files and list them, starting again if a writer moves them meanwhile."""
    while True:
        before, contents = _identities(folder), Contents()
        try:
            _gather(folder, contents, recover)
        except (InputError, StoreError) as error:
            if _moved(folder, before, contents):
                continue
            if isinstance(error, InputError):
                raise
            if not (recover and contents.pieces):
                raise StoreError(f"{error} {_advice(folder, contents, recover)}") from error
            contents.damage, contents.finished = contents.damage or str(error), False
        return contents


def _gather(folder: Path, contents: Contents, recover: bool) -> None:
    """Fill `contents` in order, so that after an error it holds what precedes the damage."""
    try:
        _identify(folder / CHECKPOINT)
        contents.checkpoint, contents.summary, _ = Checkpoint.load(folder)
    except StoreError as error:
        segments, has_run = segment_files(folder), (folder / RUN).exists()
        missing = not (folder / CHECKPOINT).exists()
        if missing and not has_run and set(segments) <= {1} and not (recover and segments):
            raise InputError(f"{folder} holds no run, or none with a checkpoint yet.") from None
        contents.finished = missing and not segments  # run.nc was copied here on its own
        if not contents.finished:
            if not recover:
                raise
            contents.damage = str(error)
        if has_run:
            contents.add_run(folder / RUN)
        for path in segments.values():
            contents.add_segment(path)
        if not contents.pieces:
            raise
        return
    checkpoint = contents.checkpoint
    if checkpoint.consolidated:
        contents.add_run(folder / RUN)
    for number in range(checkpoint.consolidated + 1, checkpoint.commits + 1):
        contents.add_segment(segment_path(folder, number))
    contents.finished = checkpoint.consolidated == checkpoint.commits


def _identities(folder: Path) -> list[tuple[int, int, int] | None]:
    """Identify the two files that a writer replaces."""
    paths = folder / CHECKPOINT, folder / RUN
    return [identity(path.stat()) if path.exists() else None for path in paths]


def _moved(folder: Path, before: list[tuple[int, int, int] | None], contents: Contents) -> bool:
    """Say whether a writer's progress, and not damage, may explain a failed scan."""
    now = _identities(folder)
    if now == before or now[1] != before[1] or not contents.checkpoint:
        return now != before
    return Checkpoint.load(folder)[0].consolidated != contents.checkpoint.consolidated


def _advice(folder: Path, contents: Contents, recover: bool) -> str:
    """Say what can be done about a damaged file."""
    if recover or (contents.checkpoint and not contents.pieces):
        return "No part of the log precedes it. Restore it from a copy."
    return f"logz.open_run({str(folder)!r}, recover=True) reads the log up to the damage."


def _identify(path: Path) -> tuple[int, int, int]:
    """Identify a file that ought to exist."""
    try:
        return identity(path.stat())
    except FileNotFoundError:
        raise StoreError(f"{path} is missing.") from None


def _describe(file: netCDF4.Dataset, known: Layout | None = None) -> Layout:
    """Read the layout of a file's log. Attributes are slow to read, so reuse those known."""
    sizes, fields = {dim: len(each) for dim, each in file.dimensions.items()}, {}
    for name, variable in file.variables.items():
        if in_log(dims := variable.dimensions, variable.dtype):
            seen = known.fields.get(name) if known else None
            attrs = seen.attrs if seen else plain(variable.__dict__)
            attrs.pop("_FillValue", None)
            if attrs.get("dtype") != "bool":  # xarray's encoding, which xarray must undo
                fields[name] = Field(dims, variable.dtype, attrs, int(variable.size))
    used = {dim for each in fields.values() for dim in each.dims}
    return Layout({dim: size for dim, size in sizes.items() if dim in used}, fields)


def _versions(file: netCDF4.Dataset) -> dict[str, Any]:
    return plain({name: file.__dict__.get(name) for name in ("format_version", "logz_version")})


def _first_rows(layout: Layout, rows: dict[str, int], path: Path) -> Layout:
    """Cut a layout down to the rows that a checkpoint counts."""
    lengths = layout.lengths
    if any(lengths.get(dim, 0) < count for dim, count in rows.items()):
        raise damaged(path, "it is shorter than the checkpoint says")
    fields = dict(layout.fields)
    for name, each in fields.items():
        if (time := each.dims[0]) in lengths:
            fields[name] = replace(each, cells=each.cells // lengths[time] * rows.get(time, 0))
    return Layout(layout.sizes | {dim: rows.get(dim, 0) for dim in lengths}, fields)


def folder_of(source: Path) -> Path | None:
    """Return the folder of the run or sweep at a path; None if that is a lone file."""
    if source.is_dir():
        return source
    return source.parent if source.name in (RUN, SWEEP) else None
