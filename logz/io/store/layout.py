"""How segments fit together: end to end along time, padded with NaN along everything else."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from logz.diagnostics import InputError
from logz.io.files import plain, stamped


def is_time(dim: object) -> bool:
    """Say whether segments follow one another along this dimension."""
    return dim == "step" or str(dim).endswith("_step")


@dataclass(frozen=True)
class Field:
    """A variable of the log without its values. Its first dimension is time."""

    dims: tuple[str, ...]
    dtype: np.dtype
    attrs: dict[str, Any]
    cells: int  # how many values are stored; the rest is padding


@dataclass(frozen=True)
class Layout:
    """The sizes and variables of a segment, or of several joined."""

    sizes: dict[str, int] = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)

    @classmethod
    def of(cls, segment: xr.Dataset) -> "Layout":
        """Describe a segment in memory."""
        fields = {}
        for name, variable in segment.variables.items():
            dims = tuple(map(str, variable.dims))
            if not in_log(dims, variable.dtype):
                raise InputError(f"{name} must hold numbers, along a step dimension first.")
            fields[str(name)] = Field(dims, variable.dtype, plain(variable.attrs), variable.size)
        return cls({str(dim): size for dim, size in segment.sizes.items()}, fields)

    @property
    def lengths(self) -> dict[str, int]:
        """The number of rows along each time dimension that has any."""
        return {dim: size for dim, size in self.sizes.items() if is_time(dim) and size}

    def then(self, later: "Layout") -> "Layout":
        """Append another layout."""
        sizes, fields = dict(self.sizes), dict(self.fields)
        for dim, size in later.sizes.items():
            before = sizes.get(dim, 0)
            sizes[dim] = before + size if is_time(dim) else max(before, size)
        for name, new in later.fields.items():
            old = fields.get(name)
            if old and old.dims != new.dims:
                raise InputError(f"{name} changed its dimensions from {old.dims} to {new.dims}.")
            if old and old.cells:
                dtype = np.promote_types(old.dtype, new.dtype) if new.cells else old.dtype
                new = Field(old.dims, dtype, old.attrs, old.cells + new.cells)
            fields[name] = new
        return Layout(sizes, fields)

    def beside(self, summary: xr.Dataset) -> tuple["Layout", xr.Dataset]:
        """Pad the log and a summary to common sizes. Integers with gaps become floats."""
        if shared := sorted(self.fields.keys() & summary.variables.keys()):
            raise InputError(f"{shared[0]} is in both the log and its summary.")
        sizes = {dim: max(size, summary.sizes.get(dim, 0)) for dim, size in self.sizes.items()}
        fields = dict(self.fields)
        for name, each in fields.items():
            if each.dtype.kind != "f" and each.cells < math.prod(sizes[dim] for dim in each.dims):
                fields[name] = replace(each, dtype=np.dtype("float64"))
        short = {
            d: (0, sizes[str(d)] - n) for d, n in summary.sizes.items() if n < sizes.get(str(d), 0)
        }
        return Layout(sizes, fields), summary.pad(short, keep_attrs=True) if short else summary

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of a variable."""
        return tuple(self.sizes[dim] for dim in self.fields[name].dims)

    def padded(self, name: str, rows: int, values: np.ndarray | None) -> np.ndarray:
        """Bring some rows of a variable, or the lack of them, to its full width and type."""
        shape, dtype = (rows, *self.shape(name)[1:]), self.fields[name].dtype
        if values is not None and values.shape == shape:
            return values.astype(dtype, copy=False)
        block = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
        if values is not None:
            common = tuple(slice(min(pair)) for pair in zip(shape, values.shape, strict=True))
            block[common] = values[common]
        return block

    def dataset(self, arrays: Mapping[str, Any], summary: xr.Dataset, status: str) -> xr.Dataset:
        """Label the joined arrays, and add the summary."""
        log = {name: (f.dims, arrays[name], dict(f.attrs)) for name, f in self.fields.items()}
        rest = {name: variable.copy() for name, variable in summary.variables.items()}
        attrs = stamped(summary.attrs, "run") | {"status": status}
        return xr.Dataset({**log, **rest}, attrs=attrs).set_coords(list(summary.coords))


def in_log(dims: Sequence[object], dtype: Any) -> bool:
    """Say whether a variable has the form that a segment allows."""
    along_time = bool(dims) and is_time(dims[0]) and not any(map(is_time, dims[1:]))
    return along_time and np.dtype(dtype).kind in "fiu"


def join(segments: Iterable[xr.Dataset], summary: xr.Dataset) -> xr.Dataset:
    """Join segments and a summary in memory, into what `open_run` gives for a finished run."""
    segments, layout = list(segments), Layout()
    for segment in segments:
        layout = layout.then(Layout.of(segment))
    layout, summary = layout.beside(summary)
    arrays = {}
    for name, each in layout.fields.items():
        blocks = [layout.padded(name, 0, None)]
        for segment in segments:
            values = segment.variables[name].values if name in segment.variables else None
            blocks.append(layout.padded(name, segment.sizes.get(each.dims[0], 0), values))
        arrays[name] = np.concatenate(blocks)
    return layout.dataset(arrays, summary, "finished")
