"""One run of a sweep, as a worker sees it."""

import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import xarray as xr

from logz.diagnostics import InputError, command_line, option
from logz.io.locks import LOCK, FolderLock
from logz.rows.columns import Names
from logz.settings import Settings
from logz.version import __version__

_LOCK_SECONDS = 60.0


def _flags() -> dict[str, str]:
    """Return the client's flags, if it is a command, so that a worker words its messages alike."""
    names = [each.name for each in fields(Settings)]
    return {name: option(name) for name in names if option(name) != name}


@dataclass(frozen=True)
class Job:
    """All that a worker needs. It uses `folder` only if it can see the client's file `marker`.

    Every job carries its own rows, so they are packed as those of a saved tracker are.
    """

    data: dict[str, Any] | Callable
    valid: dict[str, Any]
    columns: Names | None
    settings: dict[str, Any]
    folder: str | None
    marker: str | None
    version: str = __version__
    flags: dict[str, str] = field(default_factory=_flags)

    def run(self) -> xr.Dataset:
        """Train, or resume; return the recommended model with its audited figures."""
        with command_line(self.flags) if self.flags else nullcontext():
            return self._train()

    def _train(self) -> xr.Dataset:
        from logz.io.models.datasets import model_variables
        from logz.tracking.held_rows import unpacked
        from logz.training.loop import train  # slow, and neither client nor scheduler needs it

        if self.version != __version__:
            raise InputError(f"The worker has logz {__version__}, and the client {self.version}.")
        settings, out = self.settings.copy(), None
        if self.folder and self.marker and Path(self.marker).exists():
            out = Path(self.folder)
            _await_lock(out)
        else:  # nobody could read the records
            settings |= {"chain_log": False, "keep_models": False}
        data: Any = self.data if callable(self.data) else unpacked(self.data, self.columns)
        settings |= {"out": out, "resume": bool(out), "threads": 1, "progress": False}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the run's note is in its attributes
            run = train(data, unpacked(self.valid, None), **settings)
        names = model_variables(run) + [name for name in map(str, run) if name.startswith("best_")]
        # Fresh variables, since a lazy run's refer to the worker's files.
        summary = {name: (run[name].dims, run[name].values, run[name].attrs) for name in names}
        return xr.Dataset(summary, attrs=run.attrs)


def _await_lock(folder: Path) -> None:
    """Give a worker that the scheduler has written off the time to die, and free the folder."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while (folder / LOCK).exists() and time.monotonic() < deadline:
        try:
            return FolderLock(folder).close()
        except InputError:
            time.sleep(0.2)
