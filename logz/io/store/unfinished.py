"""Which model a run stands for while it is running, or after it was killed."""

import warnings

import xarray as xr

from logz.diagnostics import worded
from logz.io.files import is_logz_file
from logz.io.paths import PathLike, resolved
from logz.io.store.folder import CHECKPOINT, RUN, segment_files
from logz.io.store.reader import open_run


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
