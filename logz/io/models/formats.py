"""Save a model, and load one from the formats that people have."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from logz.checks import one_of, whole
from logz.diagnostics import InputError, StoreError, option, worded
from logz.io.disk import HDF5_SIGNATURE, damaged, is_sealed
from logz.io.files import PathLike, checked, is_logz_file, open_hdf5, read_dataset, write_dataset
from logz.io.models import audits
from logz.io.models.archives import HDF5_ERRORS, is_archive, read_archive
from logz.io.models.datasets import FAMILY, as_dataset, from_dataset
from logz.io.models.foreign import from_foreign_dataset
from logz.io.models.nets import NET, net_as_dataset, net_from_dataset
from logz.io.models.pairwise.common import NAME_ARRAYS
from logz.io.models.pairwise.coo import SIGNS
from logz.io.models.pairwise.files import find_pairwise, is_edge_list, read_pairwise, write_pairwise
from logz.io.models.parameters import find_model, with_units
from logz.io.parsing.arrays import open_arrays
from logz.io.parsing.contents import open_contents
from logz.io.parsing.hdf5 import is_netcdf, list_hdf5
from logz.io.parsing.stored import Arrays, DamagedError
from logz.io.paths import expanded, output_file
from logz.io.store import open_run, unfinished_run
from logz.io.store.folder import CHECKPOINT, MODEL
from logz.models.base import Model
from logz.models.families import family_of
from logz.models.family import Known


def save_model(
    rbm: Any, path: PathLike, *, format: str = "netcdf", overwrite: bool = False
) -> None:
    """Save a model as a netCDF file, in the precision that it has, or for another program.

    Parameters
    ----------
    rbm : RBM, Pairwise, DBM, DBN or Estimate
        The model. An RBM's file holds ``weights(visible, hidden)``, ``visible_bias`` and
        ``hidden_bias``; a pairwise model's ``pairs``, ``pair_couplings`` and ``fields``; and either
        whatever else the model has. With an estimate, or a model that came from a run, it holds
        log Z too, which `score` and `compare` then use.
    path : str or path-like
        The file to write. Missing folders are made.
    format : {"netcdf", "adabmdca", "plmc"}
        The last two hold a pairwise Potts model, without log Z, and are gzipped if `path` ends in
        ``.gz``. The frequencies in a plmc file are those of a short Gibbs run on the model.
    overwrite : bool, default False
        Whether to replace a file that exists.

    Raises
    ------
    InputError
        If the file exists and `overwrite` is false, or the format cannot hold the model.
    StoreError
        If the file cannot be written. Whatever was at `path` is then unchanged.
    """
    model = getattr(rbm, "model", rbm) if hasattr(rbm, "sd") else rbm
    if not (family := family_of(model)).name:
        raise InputError(
            "save_model takes a logz.RBM, Pairwise, DBM or DBN, then a path; got "
            f"{type(model).__name__}."
        )
    if one_of(format, "format", ("netcdf", "adabmdca", "plmc")) != "netcdf":
        if (path := output_file(path)).exists() and not overwrite:
            raise InputError(f"{path} already exists. Remove it, or choose another name.")
        return write_pairwise(model, path, format)
    if model is not rbm:
        model = family.knowing(model, Known(rbm.log_z, rbm.sd, rbm.warnings))
    if not isinstance(model, Model):  # a net, which is made of several
        return write_dataset(net_as_dataset(model), path, NET, overwrite)
    stored = as_dataset(model).assign(audits.variables(model))
    return write_dataset(stored, path, "model", overwrite)


def load_model(
    path: PathLike | xr.Dataset,
    *,
    step: int | None = None,
    ignore_arrays: str | Sequence[str] = (),
    units: str | None = None,
    sign: str | None = None,
) -> Any:
    """Load an RBM, a pairwise model or a deep model. Nothing is ever unpickled.

    Parameters
    ----------
    path : str, path-like or xarray.Dataset
        A netCDF, HDF5, npz, safetensors or MATLAB file, an archive of the `rbms` package (which
        may still be training), or a run, for the model that it recommends: if it is unfinished,
        the best so far, with a warning. Or a pairwise model as adabmDCA, bmDCA or plmc write it,
        a UAI file, or lines ``i j value`` such as dimod's COO text. The format is recognised from
        the contents.
    step : int, optional
        The checkpoint to take from an `rbms` archive, where the default is the last that is
        complete. From a run, the live model of that evaluation, if it was kept.
    ignore_arrays : str or sequence of str, optional
        Arrays or groups of the file that play no part in the model; in a string, with commas.
    units : {"binary", "spin", "spin,binary", "binary,spin"}, optional
        Those of a model whose file does not state them: of both layers, or of the visible and the
        hidden. Without this an RBM's are taken to be binary, and ±1 data are refused; a
        two-valued pairwise model is refused.
    sign : {"physics", "dimod"}, optional
        That of lines ``i j value``: the energy is ``−Σ value s_i s_j``, or ``+Σ value s_i s_j``.
        They are refused without it, unless dimod's line ``# vartype=`` stands among them.

    Returns
    -------
    RBM, Pairwise, DBM or DBN
        The model, in the precision of the file.

    Raises
    ------
    InputError
        If the file holds no model, could be read as more than one, or has arrays that are
        neither understood nor ignored.
    StoreError
        If a netCDF file is damaged.
    """
    step = None if step is None else whole(step, "step", least=0)
    _check_sign(path, sign)
    return with_units(_one_model(path, step, ignore_arrays, units, sign), units)


def _check_sign(path: PathLike | xr.Dataset, sign: str | None) -> None:
    """Refuse a sign that would have no effect, since its user expects one."""
    if sign is None:
        return
    one_of(sign, "sign", tuple(SIGNS))
    if not (isinstance(path, str | os.PathLike) and is_edge_list(expanded(path))):
        raise InputError(
            f"{worded('sign', '--model-sign')} is for a text file of lines `i j value`, and this "
            "does not start with one. Such a file has three columns, and no title but # comments. "
            "For any other format, whose sign is fixed, leave it out."
        )


def _one_model(
    path: PathLike | xr.Dataset,
    step: int | None,
    ignore_arrays: str | Sequence[str],
    units: str | None,
    sign: str | None,
) -> Any:
    if isinstance(path, xr.Dataset):
        return _from_run(path, step, ignore_arrays)
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_model needs a path or a run, not {type(path).__name__}.")
    path = expanded(path)
    if step is None and (run := unfinished_run(path)) is not None:
        return _from_run(run, None)
    if is_logz_file(path) == "run" or _is_run_folder(path, step):
        return _from_run(open_run(path), step)
    ((found, rbm),) = _load(path, step, False, ignore_arrays, units, sign).items()
    if step not in (None, found):
        remedy = worded("Leave out the step", "Leave out --step")
        raise InputError(f"{path} holds one model, not checkpoints. {remedy}.")
    return rbm


def load_checkpoints(
    path: PathLike,
    ignore_arrays: str | Sequence[str] = (),
    units: str | None = None,
    sign: str | None = None,
) -> dict[int, Any]:
    """Load all the models in a file, in step order. A single model has step 0."""
    _check_sign(path, sign)
    models = _load(expanded(path), None, True, ignore_arrays, units, sign)
    return {step: with_units(model, units) for step, model in models.items()}


def _is_run_folder(path: Path, step: int | None) -> bool:
    """Say whether the model must come from a folder's run, and not from its model file."""
    return path.is_dir() and (
        step is not None or ((path / CHECKPOINT).exists() and not (path / MODEL).exists())
    )


def _from_run(run: xr.Dataset, step: int | None, ignored: str | Sequence[str] = ()) -> Any:
    if step is not None:
        if "model_step" not in run.coords or step not in run.model_step:
            remedy = worded(
                "See its model_step", "With --keep-models, it keeps one every --eval-every updates"
            )
            raise InputError(f"The run kept no model at step {step}. {remedy}.")
        return from_dataset(run.sel(model_step=step), "model_")
    if "logz_kind" in run.attrs or {"best_step", FAMILY} & {*run}:  # xarray drops attributes easily
        return audits.with_stored(from_dataset(run), run)
    return from_foreign_dataset(run, _listed(ignored))


def _listed(names: str | Sequence[str]) -> list[str]:
    names = names.split(",") if isinstance(names, str) else names or ()
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{option('ignore_arrays')} must be names of arrays, not {names!r:.60}.")
    return [name.strip() for name in names]


def _load(
    path: Path,
    step: int | None,
    everything: bool,
    ignored: str | Sequence[str],
    units: str | None,
    sign: str | None,
) -> dict[int, Any]:
    """Read a file, and name it in whatever goes wrong."""
    if path.is_dir():
        if not (path / MODEL).exists():
            raise InputError(f"{path} has no {MODEL}. Give a model file, or a finished run.")
        path = path / MODEL
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        return _read(path, step, everything, _listed(ignored), units, sign)
    except (StoreError, InputError, Warning):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # on a damaged file, the parsers raise errors of every type
        raise InputError(
            f"Cannot load a model from {path}: it is damaged or unreadable ({error})."
        ) from error


def _read(
    path: Path,
    step: int | None,
    everything: bool,
    ignored: Collection[str],
    units: str | None,
    sign: str | None,
) -> dict[int, Any]:
    """Choose the reader from the file's first bytes."""
    with open(path, "rb") as file:
        head = file.read(len(HDF5_SIGNATURE))
    if not head:
        raise InputError(f"Cannot load a model from {path}: it is empty.")
    if (kind := is_logz_file(path)) == NET:
        return {0: net_from_dataset(read_dataset(path, NET))}
    if kind == "model" and FAMILY in (stored := read_dataset(path, kind)):
        return {0: audits.with_stored(from_dataset(stored), stored)}
    if kind or is_sealed(path):
        with checked(path, "model", foreign=True):
            pass
    elif head == HDF5_SIGNATURE and (models := _read_hdf5(path, step, everything, ignored, units)):
        return models
    try:
        with open_contents(path) as content:
            with _naming(path):
                model = read_pairwise(content, units, sign)
            if model is None:
                with open_arrays(content, str(path)) as arrays, _naming(path):
                    model = _among(arrays, ignored, units)
        return {0: audits.with_stored(model, stored) if kind == "model" else model}
    except DamagedError as error:
        if head.startswith(b"CDF"):
            raise damaged(path, "it is truncated, or is not classic netCDF") from error
        raise


def _among(arrays: Arrays | None, ignored: Collection[str], units: str | None) -> Any:
    if arrays is None:
        raise InputError(
            "it is not a netCDF, HDF5, npz, safetensors or MATLAB file, nor one of adabmDCA, "
            "bmDCA, plmc or UAI, nor UTF-8 lines `i j value`. A bare matrix does not say which "
            f"model it is part of. {NAME_ARRAYS}"
        )
    if "" in arrays:
        raise InputError(
            f"it holds one array, of shape {arrays[''].shape}, with no name to say which model it "
            f"is part of. {NAME_ARRAYS}"
        )
    return find_pairwise(arrays, ignored, units) or find_model(arrays, ignored)


def _read_hdf5(
    path: Path,
    step: int | None,
    everything: bool,
    ignored: Collection[str],
    units: str | None,
    tries: int = 20,
) -> dict[int, Any] | None:
    """Read all but netCDF. The HDF5 lock is not taken: it would kill a trainer at its next save."""
    try:
        with open_hdf5(path) as file, _naming(path):
            if is_archive(file):
                return read_archive(file, step, everything, ignored)
            return None if is_netcdf(file) else {0: _among(list_hdf5(file), ignored, units)}
    except HDF5_ERRORS:
        # With no lock, we may have caught a trainer in the middle of a save.
        if tries and abs(time.time() - path.stat().st_mtime) < 1:
            time.sleep(0.05)
            return _read_hdf5(path, step, everything, ignored, units, tries - 1)
        raise


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name the file in the errors of code that knows only its arrays."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load a model from {path}: {error}") from error
