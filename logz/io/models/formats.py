"""Save an RBM, and load one from the formats that people have."""

import os
import time
from pathlib import Path

import h5py
import xarray as xr

from logz.checks import whole
from logz.diagnostics import InputError, StoreError
from logz.io.disk import HDF5_SIGNATURE, is_sealed
from logz.io.files import PathLike, checked, is_logz_file, open_hdf5, open_netcdf, write_dataset
from logz.io.models.archives import HDF5_ERRORS, is_archive, read_archive
from logz.io.models.parameters import find_model
from logz.io.parsing.arrays import Stored, open_arrays
from logz.io.parsing.contents import read_bytes
from logz.io.store import open_run
from logz.io.store.folder import CHECKPOINT, MODEL
from logz.models.rbm.model import RBM


def save_model(rbm: RBM, path: PathLike, *, overwrite: bool = False) -> None:
    """Save a model as a netCDF file, in the precision that it has.

    Parameters
    ----------
    rbm : RBM
        The model. The file holds ``weights(visible, hidden)``, ``visible_bias`` and
        ``hidden_bias``.
    path : str or path-like
        The file to write. Missing folders are made.
    overwrite : bool, default False
        Whether to replace a file that exists.

    Raises
    ------
    InputError
        If the file exists and `overwrite` is false.
    StoreError
        If the file cannot be written. Whatever was at `path` is then unchanged.
    """
    if not isinstance(rbm, RBM):
        raise InputError(f"save_model takes a logz.RBM, then a path; got {type(rbm).__name__}.")
    variables = {
        "weights": (("visible", "hidden"), rbm.weights, {"long_name": "weights"}),
        "visible_bias": ("visible", rbm.visible_bias, {"long_name": "visible bias"}),
        "hidden_bias": ("hidden", rbm.hidden_bias, {"long_name": "hidden bias"}),
    }
    write_dataset(xr.Dataset(variables), path, "model", overwrite)


def load_model(path: PathLike | xr.Dataset, *, step: int | None = None) -> RBM:
    """Load a binary 0/1 RBM. Nothing is ever unpickled.

    Parameters
    ----------
    path : str, path-like or xarray.Dataset
        A netCDF, npz or MATLAB file, an archive of the `rbms` package (which may still be
        training), or a run, for the model that it recommends. The format is recognised from the
        contents.
    step : int, optional
        The checkpoint to take from an `rbms` archive, where the default is the last that is
        complete. From a run, the live model of that evaluation, if it was kept.

    Returns
    -------
    RBM
        The model, in the precision of the file.

    Raises
    ------
    InputError
        If the file holds no binary RBM, or could be read as more than one.
    StoreError
        If a netCDF file is damaged.
    """
    step = None if step is None else whole(step, "step", least=0)
    if isinstance(path, xr.Dataset):
        return _from_run(path, step)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_model needs a path or a run, not {type(path).__name__}.")
    if is_logz_file(path) == "run" or _is_run_folder(Path(path), step):
        return _from_run(open_run(path), step)
    ((found, rbm),) = _load(Path(path), step, everything=False).items()
    if step not in (None, found):
        raise InputError(f"{path} holds one model, not checkpoints. Leave out the step.")
    return rbm


def load_checkpoints(path: PathLike) -> dict[int, RBM]:
    """Load all the models in a file, in step order. A single model has step 0."""
    return _load(Path(path), None, everything=True)


def _is_run_folder(path: Path, step: int | None) -> bool:
    """Say whether the model must come from a folder's run, and not from its model file."""
    return path.is_dir() and (
        step is not None or ((path / CHECKPOINT).exists() and not (path / MODEL).exists())
    )


def _from_run(run: xr.Dataset, step: int | None) -> RBM:
    names = ["weights", "visible_bias", "hidden_bias"]
    if step is not None:
        if "model_step" not in run.coords or step not in run.model_step:
            raise InputError(f"The run kept no model at step {step}. See its model_step.")
        run, names = run.sel(model_step=step), [f"model_{name}" for name in names]
    if missing := [name for name in names if name not in run]:
        raise InputError(f"The Dataset holds no model: it has no {missing[0]}.")
    if set(run[names[0]].dims) != {"visible", "hidden"}:
        raise InputError("The weights must have the dimensions visible and hidden.")
    return RBM(
        *(run[name].transpose(..., "hidden", missing_dims="ignore").values for name in names)
    )


def _load(path: Path, step: int | None, everything: bool) -> dict[int, RBM]:
    """Read a file, and name it in whatever goes wrong."""
    if path.is_dir():
        if not (path / MODEL).exists():
            raise InputError(f"{path} has no {MODEL}. Give a model file, or a finished run.")
        path = path / MODEL
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        return _read(path, step, everything)
    except StoreError:
        raise
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"Cannot load a model from {path}: {error}") from error
    except Exception as error:  # on a damaged file, the parsers raise errors of every type
        raise InputError(
            f"Cannot load a model from {path}: it is damaged or unreadable ({error})."
        ) from error


def _read(path: Path, step: int | None, everything: bool) -> dict[int, RBM]:
    """Choose the reader from the file's first bytes."""
    with open(path, "rb") as file:
        head = file.read(len(HDF5_SIGNATURE))
    if head.startswith(b"CDF") or is_sealed(path):
        return {0: _read_netcdf(path)}
    if head.startswith(HDF5_SIGNATURE):
        return _read_hdf5(path, step, everything)
    with open_arrays(read_bytes(path), str(path)) as arrays:
        if arrays is None or "" in arrays:
            raise InputError(
                "it is not a netCDF, npz, MATLAB or rbms file. Save the model with "
                "numpy.savez(path, weights=..., visible_bias=..., hidden_bias=...)."
            )
        return {0: find_model(arrays)}


def _read_netcdf(path: Path) -> RBM:
    """Read our own format, with or without its version."""
    with (
        checked(path, "model", foreign=True) as file,
        open_netcdf(path, file.dimensions) as dataset,
    ):
        arrays = {
            str(name): Stored(v.shape, v.dtype, v.to_numpy, tuple(map(str, v.dims)))
            for name, v in dataset.variables.items()
        }
        return find_model(arrays)


def _read_hdf5(path: Path, step: int | None, everything: bool, tries: int = 20) -> dict[int, RBM]:
    """Read without the HDF5 lock, which would kill a trainer when it next saves."""
    try:
        with open_hdf5(path) as file:
            if is_archive(file):
                return read_archive(file, step, everything)
            arrays = {name: each for name, each in file.items() if isinstance(each, h5py.Dataset)}
            if not any(each.is_scale for each in arrays.values()):  # else it is netCDF
                return {0: find_model({name: Stored.in_hdf5(arrays[name]) for name in arrays})}
    except HDF5_ERRORS:
        # With no lock, we may have caught a trainer in the middle of a save.
        if tries and abs(time.time() - path.stat().st_mtime) < 1:
            time.sleep(0.05)
            return _read_hdf5(path, step, everything, tries - 1)
        raise
    return {0: _read_netcdf(path)}
