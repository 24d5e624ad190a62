"""The HDF5 archives of the `rbms` package, which its trainer may be writing as we read."""

import re
import warnings
from collections.abc import Collection

import h5py

from logz.checks import fits
from logz.diagnostics import InputError
from logz.io.models.parameters import find_model
from logz.io.parsing.hdf5 import in_hdf5
from logz.io.parsing.stored import Arrays
from logz.models.rbm.model import RBM, kinds_in_rbms, lettered
from logz.rows.columns import ALPHABETS

# What h5py raises for an object that is missing, or that lies past the end of the file.
HDF5_ERRORS = (OSError, KeyError, RuntimeError)
_PARAMETERS = ("weight_matrix", "vbias", "hbias")


def is_archive(file: h5py.File) -> bool:
    """Say whether a file has the layout of an archive."""
    marks = {"model_type", "hyperparameters"} & set(file)
    # Before its first checkpoint, an archive has no matrix but that of its chains.
    matrices = {name for name in file if getattr(file.get(name), "ndim", 0) > 1}
    return bool(_steps(file)) or (bool(marks) and matrices <= {"parallel_chains"})


def read_archive(
    file: h5py.File, step: int | None, everything: bool, ignored: Collection[str]
) -> dict[int, RBM]:
    """Read every checkpoint, or that at `step`, or the last that is whole."""
    steps = _steps(file)
    if not steps:
        raise InputError("this rbms archive has no checkpoint yet.")
    if "model_type" not in file:
        raise InputError("this rbms archive has no model_type, so its units are not known.")
    kinds_in_rbms(file["model_type"].asstr()[()])
    if step is not None:
        if step not in steps:
            nearest = sorted(sorted(steps, key=lambda other: abs(other - step))[:3])
            raise InputError(f"it has no checkpoint at step {step}. The nearest are {nearest}.")
        return {step: _checkpoint(file, step, ignored)}
    try:
        last = _checkpoint(file, steps[-1], ignored)
    except HDF5_ERRORS:
        if len(steps) == 1:
            raise
        partial = steps.pop()
        last = _checkpoint(file, steps[-1], ignored)
        message = (
            f"The archive's last checkpoint, at step {partial}, is incomplete and is left out."
        )
        warnings.warn(message, stacklevel=2)
    earlier = steps[:-1] if everything else []
    fits(len(earlier) * last.weights.nbytes, f"its {len(steps):,} checkpoints")
    return {each: _checkpoint(file, each, ignored) for each in earlier} | {steps[-1]: last}


def _steps(file: h5py.File) -> list[int]:
    """List the updates at which checkpoints were begun."""
    return sorted(int(name[7:]) for name in file if re.fullmatch(r"update_(0|[1-9]\d*)", name))


def _checkpoint(file: h5py.File, step: int, ignored: Collection[str]) -> RBM:
    """Read one checkpoint."""
    try:
        group = file[f"update_{step}/params"]
        arrays = {name: in_hdf5(group[name]) for name in sorted({*_PARAMETERS, *group})}
        kinds = kinds_in_rbms(file["model_type"].asstr()[()])
        units = dict(zip(("visible_type", "hidden_type"), kinds, strict=True))
        rbm = find_model(Arrays("rbms", arrays, units), ignored, visible_first=True)
        return lettered(rbm, _alphabet(file, rbm))
    except InputError as error:
        raise InputError(f"at step {step}, {error}") from error
    except HDF5_ERRORS as error:
        raise OSError(f"the checkpoint at step {step} is incomplete") from error


def _alphabet(file: h5py.File, rbm: RBM) -> str | None:
    """Return the letters of a Potts model, which only newer archives state."""
    if rbm.visible != "potts" or (stored := file.get("dataset_args/alphabet")) is None:
        return None
    letters = ALPHABETS.get(name := stored.asstr()[()], name)
    return letters if len(letters) == rbm.levels else None  # its default is there for any data
