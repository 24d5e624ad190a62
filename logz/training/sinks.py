"""Where a run's segments go: to a folder with a checkpoint each, or else to a list."""

import xarray as xr

from logz.io.models import load_model, save_model
from logz.io.models.datasets import from_dataset
from logz.io.store import RunWriter, join, open_run
from logz.io.store.folder import MODELS
from logz.training import summary
from logz.training.run import Run


class Sink:
    """Takes a run's log in segments. Without a writer, it keeps them in memory."""

    def __init__(self, writer: RunWriter | None) -> None:
        self.writer, self.segments = writer, list[xr.Dataset]()

    def commit(self, run: Run) -> None:
        """Take the steps since the last commit, and in a folder all that resuming needs."""
        run.monitor.settle()
        segment = run.monitor.log.flush()
        if self.writer:
            self.writer.commit(segment, summary.so_far(run), run.state())
        else:
            self.segments.append(segment)

    def finish(self, summarised: xr.Dataset) -> xr.Dataset:
        """Return the whole run. A folder first gets its models and ``run.nc``."""
        if not self.writer:
            return join(self.segments, summarised)
        for name, prefix in MODELS.items():
            model = from_dataset(summarised, prefix) if prefix else load_model(summarised)
            save_model(model, self.writer.folder / name, overwrite=True)
        self.writer.finish(summarised)
        return open_run(self.writer.folder)
