"""The cells of a sweep, each with its checked settings."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from logz.diagnostics import InputError, option, worded
from logz.io.migrations import LATER_SETTINGS
from logz.models.families import family_named
from logz.settings import Settings

MOST_RUNS = 10_000
_RENAMED = {"hidden": "hidden_units"}  # the winner's weights have a dimension of that name


class Grid:
    """Every combination of some values, in the order of a C array.

    Attributes
    ----------
    axes : dict
        The values of each varied setting, as `Settings` holds them.
    cells : list of Settings
    named : tuple of str
        The settings that were given. A cell with `tune` chooses the others.
    """

    def __init__(self, grid: Any, fixed: dict[str, Any]) -> None:
        if not isinstance(grid, Mapping) or not grid:
            raise InputError(
                "grid must map settings to lists of values, such as "
                f"{{'learning_rate': [0.01, 0.1], 'seed': [0, 1]}}; got {grid!r:.60}."
            )
        given = {str(name): _values(name, values) for name, values in grid.items()}
        for name in given.keys() & {"visible", "sequence_weights"}:
            raise InputError(f"{option(name)} says what the rows are, so it cannot be varied.")
        if both := sorted(given.keys() & fixed.keys()):
            raise InputError(f"{both[0]} is both in the grid and fixed. Give it once.")
        self.shape = tuple(map(len, given.values()))
        if (count := math.prod(self.shape)) > MOST_RUNS:
            raise InputError(f"The grid has {count:,} runs; the limit is {MOST_RUNS:,}.")
        points = itertools.product(*given.values())
        self.cells = [_cell(dict(zip(given, point, strict=True)), fixed) for point in points]
        self.named = (*fixed, *given)
        self.axes = {
            name: list(dict.fromkeys(getattr(cell, name) for cell in self.cells)) for name in given
        }
        for name, values in given.items():
            if len(self.axes[name]) < len(values):
                raise InputError(f"The grid repeats a value of {option(name)}: {values}.")

    @property
    def dimensions(self) -> dict[str, list[Any]]:
        """The axes, under their names in the result."""
        return {_RENAMED.get(name, name): values for name, values in self.axes.items()}

    @property
    def fixed(self) -> dict[str, Any]:
        """The settings that all cells share, with the defaults unless some cell is tuned."""
        shared = asdict(self.cells[0]).items()
        if any(cell.tune for cell in self.cells):
            shared = {name: getattr(self.cells[0], name) for name in self.named}.items()
        return {name: value for name, value in shared if name not in self.axes}

    @property
    def plan(self) -> dict[str, Any]:
        """What a later call must not change: `fixed`, and which settings are left to the tuning."""
        left = Settings.__dataclass_fields__.keys() - self.axes.keys()
        return dict.fromkeys(sorted(left), "not given") | self.fixed

    def given(self, cell: int) -> dict[str, Any]:
        """Return the settings that a cell was given, and whether it tunes the others."""
        settings = self.cells[cell]
        named = {name: getattr(settings, name) for name in self.named}
        return named | {"tune": bool(settings.tune)}

    def identity(self, cell: int) -> dict[str, Any]:
        """Return what decides a cell's run."""
        if (settings := self.cells[cell]).tune:
            return self.given(cell)
        unset = {
            name for name in LATER_SETTINGS if getattr(settings, name) == getattr(Settings, name)
        }
        return {name: value for name, value in asdict(settings).items() if name not in unset}

    def point(self, cell: int) -> dict[str, Any]:
        """Return the varied settings of a cell."""
        return {name: getattr(self.cells[cell], name) for name in self.axes}

    def coordinates(self) -> dict[str, tuple[str, np.ndarray, dict[str, str]]]:
        """Return the axes as netCDF can hold them: None is NaN among numbers, or else text."""
        coordinates = {}
        for name, values in self.axes.items():
            about = Settings.__dataclass_fields__[name].metadata
            kind = about["type"]
            if None in values:
                kind = float if kind in (int, float) else str
            elif any(isinstance(each, str) for each in values):  # the layers of a deep model
                kind = str
            dimension = _RENAMED.get(name, name)
            coordinates[dimension] = dimension, np.array(values, kind), {"long_name": about["help"]}
        return coordinates


def label(point: Mapping[str, Any]) -> str:
    """Name a cell by its varied settings."""
    return ", ".join(f"{name}={value}" for name, value in point.items())


def _values(name: Any, values: Any) -> list[Any]:
    # A set has no order, so the coordinates would change from one process to the next.
    if isinstance(values, str | bytes | set | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"The grid needs a list of values for {name}, not {values!r:.60}.")
    if isinstance(values, np.ndarray):
        values = np.atleast_1d(values).tolist()
    if not (listed := list(itertools.islice(values, MOST_RUNS + 1))):
        raise InputError(f"The grid has no values for {name}.")
    return listed


def _cell(point: dict[str, Any], fixed: dict[str, Any]) -> Settings:
    try:
        settings = Settings.of(fixed | point)
    except InputError as error:
        flags = " ".join(f"{option(name)} {value}" for name, value in point.items())
        raise InputError(f"{error} (In the run with {worded(label(point), flags)}.)") from None
    if settings.tracking is None:
        remedy = worded("Turn tracking on", "Leave out --tracking none")
        raise InputError(f"A sweep ranks runs by their tracked likelihood. {remedy}.")
    needed = settings.tracking == "default" and family_named(settings.model).needs_tuning
    return replace(settings, tune=True) if needed and settings.tune is None else settings
