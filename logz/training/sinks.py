"""Where a run's segments go: to a folder, or to a list."""

from typing import Any, Self

import xarray as xr

from logz.io.files import PathLike
from logz.io.models import load_model, save_model
from logz.io.models.datasets import from_dataset
from logz.io.store import RunWriter, join, open_run
from logz.io.store.folder import MODEL
from logz.training import summary
from logz.training.run import Run


class Memory:
    """Keeps the segments, and nothing to resume from."""

    state = None

    def __init__(self) -> None:
        self.segments: list[xr.Dataset] = []

    def commit(self, run: Run) -> None:
        """Take the steps since the last commit."""
        self.segments.append(run.monitor.log.flush())

    def finish(self, summarised: xr.Dataset) -> xr.Dataset:
        """Return the whole run."""
        return join(self.segments, summarised)


class Folder:
    """Writes each segment with a checkpoint."""

    def __init__(self, folder: PathLike, resume: bool) -> None:
        self.writer = RunWriter(folder, resume)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.writer.close()

    @property
    def state(self) -> dict[str, Any] | None:
        """The last checkpoint, if there is one."""
        return self.writer.state

    def commit(self, run: Run) -> None:
        """Store the steps since the last commit, and all that resuming needs."""
        self.writer.commit(run.monitor.log.flush(), summary.so_far(run), run.state())

    def finish(self, summarised: xr.Dataset) -> xr.Dataset:
        """Write the models and ``run.nc``; return the run."""
        for name, prefix in ((MODEL, ""), ("final.nc", "final_"), ("averaged.nc", "averaged_")):
            model = from_dataset(summarised, prefix) if prefix else load_model(summarised)
            save_model(model, self.writer.folder / name, overwrite=True)
        self.writer.finish(summarised)
        return open_run(self.writer.folder)
