"""The folder of a sweep: what it was started with, and what has finished.

A run's name ends in a digest of its data and of every setting, so a result can only ever be found
by the run that made it.
"""

import hashlib
import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import xarray as xr

from logz.diagnostics import InputError, StoreError, option
from logz.io.files import PathLike, read_dataset, write_dataset
from logz.io.locks import taking
from logz.io.models import load_model, save_model
from logz.io.models.audits import is_stale
from logz.io.models.datasets import model_variables
from logz.io.paths import resolved
from logz.io.store.folder import CHECKPOINT, MODEL, PLAN, RUN, SWEEP
from logz.sweeping.grid import Grid, label
from logz.training.resuming import ABSENT

RESULTS, RUNS = "results", "runs"
GRAPH = "the graph"  # among the fingerprints of the data, if there is one


class SweepFolder:
    """The one writer of a sweep's folder. Workers write only inside ``runs``."""

    def __init__(self, path: PathLike, grid: Grid, data: dict[str, str]) -> None:
        self.path, self.grid, self.data = resolved(path), grid, data
        self.marker = self.path / f".client-{secrets.token_hex(8)}"

    def __enter__(self) -> Self:
        with taking(self.path, "sweep", self._check) as self._lock:
            plan = {"data": json.dumps(self.data), "settings": json.dumps(self.grid.plan)}
            write_dataset(xr.Dataset(attrs=plan), self.path / PLAN, "sweep-plan", overwrite=True)
            for stale in self.path.glob(".client-*"):
                stale.unlink()
            self.marker.touch()
            found = [*(self.path / RUNS).glob("*"), *(self.path / RESULTS).glob("*.nc")]
        names = [each.name.removesuffix(".nc") for each in found]
        self._known = {name.rpartition("-")[2]: name for name in names}
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self.marker.unlink()
        self._lock.close()

    def run_folder(self, cell: int) -> Path:
        """Return where a cell trains. It keeps its name when the grid gains an axis."""
        identity = json.dumps([self.data, self.grid.identity(cell)], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
        words = label(self.grid.point(cell)).replace(" ", "")[:100]
        return self.path / RUNS / self._known.get(digest, f"{words}-{digest}")

    def load(self, cell: int) -> xr.Dataset | None:
        """Return a cell's result, unless it has to be made again."""
        if (path := self._result(cell)).exists():
            with suppress(StoreError):
                result = read_dataset(path, "sweep-result")
                return None if is_stale(result) else result
        return None

    def store(self, cell: int, result: xr.Dataset) -> None:
        """Keep a cell's result."""
        write_dataset(result, self._result(cell), "sweep-result", overwrite=True)

    def finish(self, ranking: xr.Dataset) -> None:
        """Write the winner's model and the ranking."""
        folder = self._lock.folder()
        if model_variables(ranking):
            save_model(load_model(ranking), folder / MODEL, overwrite=True)
        else:  # an earlier grid's winner must not pass for this one's
            (folder / MODEL).unlink(missing_ok=True)
        write_dataset(ranking, folder / SWEEP, "sweep", overwrite=True)

    def _result(self, cell: int) -> Path:
        return self._lock.folder() / RESULTS / f"{self.run_folder(cell).name}.nc"

    def _check(self) -> None:
        """Refuse a folder that holds something else, or another sweep."""
        if not (self.path / PLAN).exists():
            for name in (SWEEP, MODEL, CHECKPOINT, RUN):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds {name}, but no {PLAN} of a sweep to go on with. "
                        "Choose another folder."
                    )
            return
        plan = read_dataset(self.path / PLAN, "sweep-plan").attrs
        old: dict[str, Any] = json.loads(plan["data"]) | json.loads(plan["settings"])
        old.setdefault(GRAPH, ABSENT)
        new = {GRAPH: ABSENT} | self.data | self.grid.plan
        differences = [
            f"{option(name)} was {old[name]}, and is now {value}"
            for name, value in new.items()
            if old.get(name, value) != value
        ]
        if differences:
            raise InputError(
                f"{self.path} holds another sweep: {'; '.join(differences)}. Only the grid and the "
                "test rows may change. Choose another folder."
            )
